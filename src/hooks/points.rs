//! The places in the collector that have a hook.

macro_rules! points {
    ($(#[$about:meta])* $name:ident { $($point:ident: $meaning:literal,)* }) => {
        $(#[$about])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum $name {
            $(#[doc = $meaning] $point,)*
        }

        impl $name {
            /// Every one.
            pub const ALL: &[Self] = &[$(Self::$point),*];

            /// What happens there.
            pub fn meaning(self) -> &'static str {
                [$($meaning),*][self as usize]
            }
        }
    };
}

points! {
    /// Code that ordinary programs seldom reach.
    RarePath {
        AllocationFailed: "an allocation found no room",
        AllocationRefused: "an allocation was refused after fruitless full collections",
        AllocationOvertaken: "other threads took the room that a full collection had made",
        LargeBornDuringMark: "a large object was born black",
        AllocatedBetweenPins: "a TLH was cut from the space between pinned objects",
        AllocatedInHole: "a movable object was born old, in a hole",
        ObjectPacked: "a medium object was born in packed regions",
        ReservationReleased: "regions reserved for a large object went unused",
        BarrierRaceLost: "two threads raced on a slot's first store",
        LogRebuilt: "an overflowed barrier log was rebuilt from the log bits",
        BulkStoreDuringMark: "a long bulk store kept the snapshot",
        AmbiguousSnapshot: "an overwritten ambiguous word kept its object in the snapshot",
        ForwardingRaceLost: "two workers raced to copy an object",
        CopiedToOtherSpace: "a survivor did not fit the space that it was meant for",
        ScavengeBackedOut: "a young object fitted nowhere, and stayed",
        EvacuationAborted: "an old object fitted nowhere, and stayed",
        PinnedRegionStayedYoung: "a region stayed young for its pinned objects",
        HashAppendedByCopy: "a copy grew by a hash word",
        HashAppendedByCompaction: "a compacted object grew by a hash word",
        RemainderReused: "a TLH remainder became a copy cache",
        HoleFilled: "a hole became a copy cache",
        PartialDuringMark: "old regions were evacuated during a mark",
        StaleRememberedSlot: "a remembered slot's holder had moved",
        RememberedSetOverflowed: "a remembered set was dropped",
        RegionHeld: "an ambiguous word kept a region from evacuation",
        PartsListedAgain: "a partial collection read settled parts of stacks or ranges",
        ShadowGreyed: "part of a stack or a range changed before the running mark had read it",
        ProbeGaveUp: "the probe of the nursery did not finish",
        PromotionFreedRegion: "promotion in place freed a region that the probe found empty",
        PromotedDuringMark: "the nursery was promoted in place during a mark",
        ContainerChangedWhileWhite: "a mutator kept the snapshot of a container that the mark had not reached",
        DirtyContainerSkipped: "a slice left a container that was being changed to the next pause",
        ContainerRemembered: "a partial collection found a container in a remembered set",
        QueueLinksRearmed: "a mark started in a pause that queued references",
        MarkOverran: "a mark's closing pause ran out of time",
        MarkStackOverflowed: "a mark stack spilled into the overflow set",
        ReferencesInSlices: "references were processed between pauses",
        MarkAbandoned: "a full collection overtook a mark",
        MarkAbandonedWhileClearing: "a full collection overtook a mark that was clearing references",
        WeakReadGreyed: "a weak read revived a white object",
        WeakReadWhileClearing: "a weak read met a mark that was clearing references",
        EphemeronWoken: "an ephemeron's key was reached after the ephemeron",
        CompactedAroundPins: "a compaction went around a pinned object",
        CompactedAcrossRegions: "a compaction laid an object across two regions",
        CompactedInLanes: "a compaction ran in several lanes",
        OverMemoryBound: "a mutator collected to keep the heap within the memory bound",
        LastResort: "a full collection cleared all soft references for want of room",
        WaitedForFinalizers: "a mutator let the finalizers catch up",
        PacedByCleanUp: "a mutator slowed to the pace of finalizers and drops",
        PagesReturned: "free pages went back to the system",
        PauseRequestLost: "two threads asked for a pause at once",
        RegisteredDuringPause: "a new thread arrived during a pause",
        RecordReused: "a new thread took over a departed one's record",
        WorkStolen: "a worker stole a task",
    }
}

points! {
    /// What can be made to fail.
    Fault {
        Map: "the system refuses to map memory",
        Commit: "no more regions can be committed",
        StartThread: "the system refuses to start a thread",
        CopySpace: "a worker gets no new copy cache",
        MarkStack: "a mark stack cannot grow",
        RememberedSet: "a remembered set cannot grow",
        BarrierLog: "the barrier's log cannot grow",
    }
}

points! {
    /// Where a thread can be held up, to widen the window of a race.
    Step {
        Enter: "before a thread that was stopped enters again",
        CheckIn: "between leaving the heap and telling the leader",
        Stop: "after the leader has asked the threads to stop",
        Resume: "before the leader resumes the threads",
        TakeSeat: "after a helper has taken a seat",
        WithdrawJob: "before the leader withdraws a job",
        GoIdle: "before a worker counts itself idle",
        Steal: "between a thief's becoming active and its stealing",
        Claim: "between reading a header and claiming it",
        Disarm: "between reading a slot and clearing its log bit",
        Snapshot: "between clearing a log bit and greying the old value",
        Blacken: "between finding an object white and marking it",
        ReturnGrey: "before a slice returns what is still grey",
        WeakRead: "between reading a weak slot and reviving its object",
        Sweep: "after a slice has taken regions to sweep",
        Trim: "while free regions are withdrawn to lose their pages",
        PublishLarge: "between marking a large object and making it valid",
        Finalize: "after a thread has taken the pending finalizers",
    }
}
