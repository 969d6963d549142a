//! A mutator reads a weak slot while the mark ends. Either the object lives and the slot keeps it, or no read
//! ever gives it out.

use crate::harness::{Plain, check, spawn_with};
use crate::heap::{Heap, slot};
use crate::object::ObjectRef;
use crate::shipped::progress::{CyclePhase, Progress, ReferenceStage};
use crate::shipped::safepoint::{Thread, World};
use crate::space::State;
use crate::sync::{Arc, AtomicUsize};

/// Whether the thread has greyed the object since the last pause.
type Mutator = Thread<Plain<bool>>;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Read {
    Greyed,
    Black,
    /// The slot still held the object.
    Condemned,
    Cleared,
}

struct Shared {
    heap: Heap,
    world: World<Plain<bool>>,
    progress: Progress,
    weak: AtomicUsize,
    /// White, and held by nothing but `weak`.
    object: ObjectRef,
}

impl Shared {
    fn read(&self, me: &Mutator) -> Read {
        let memory = &self.heap.memory;
        let mut read = Read::Cleared;
        self.world.enter(me, || {});
        if let Some(object) = memory.regions.decode(slot(&self.weak).load()) {
            read = Read::Black;
            let grey = || {
                me.replace(true);
                read = Read::Greyed;
            };
            match self.progress.revive(memory, object, grey) {
                Some(object) => assert_eq!(self.heap.contents(object.address()).get(), 0),
                None => read = Read::Condemned,
            }
        }
        self.world.leave(me);
        read
    }
}

/// The mark's own work, on its one object.
struct Marker<'a> {
    shared: &'a Shared,
    finalizable: bool,
    grey: bool,
    /// The weak slot has been kept or cleared.
    decided: bool,
    /// Found dead, with a finalizer that has yet to be given the object.
    doomed: bool,
}

impl Marker<'_> {
    fn has_work(&self, stage: ReferenceStage) -> bool {
        self.grey
            || (stage == ReferenceStage::Clear && !self.decided)
            || (stage == ReferenceStage::Revive && self.doomed)
    }

    fn work(&mut self, stage: ReferenceStage) {
        let Shared { heap, weak, object, .. } = self.shared;
        let marks = heap.memory.next_marks();
        if std::mem::take(&mut self.grey) {
            assert!(!stage.is_clearing(), "an object was greyed too late");
            marks.set(object.address());
        } else if stage == ReferenceStage::Clear {
            self.decided = true;
            if !marks.get(object.address()) {
                slot(weak).store(0);
                self.doomed = self.finalizable;
            }
        } else {
            self.doomed = false;
            marks.set(object.address());
        }
    }

    /// One closing pause. Unless it is `patient`, it leaves any work to a slice. Returns whether the mark ended.
    fn close(&mut self, me: &Mutator, patient: bool) -> bool {
        let Shared { heap, world, progress, .. } = self.shared;
        let stopped = world.try_stop(me, |_| {}).unwrap();
        stopped.threads().for_each(|thread| self.grey |= thread.replace(false));
        let finish = |stage| {
            while patient && self.has_work(stage) {
                self.work(stage);
            }
            !self.has_work(stage)
        };
        let ended =
            progress.run_stages(finish, || ReferenceStage::ALL.get(progress.stage() as usize + 1).copied());
        if ended {
            heap.memory.swap_sides();
            progress.set_stage(ReferenceStage::Trace);
            progress.set_phase(CyclePhase::Sweeping);
        }
        ended
    }
}

fn race(preemptions: usize, patient: bool, finalizable: bool, expected: &[[Read; 2]]) {
    check(Some(preemptions), expected.to_vec(), move || {
        let heap = Heap::new(1);
        let object = heap.object(State::OLD);
        let (weak, progress) = (AtomicUsize::new(object.to_word()), Progress::default());
        progress.set_phase(CyclePhase::Marking);
        let shared = Arc::new(Shared { heap, world: World::new(), progress, weak, object });
        let [me, other] = [(); 2].map(|()| shared.world.register(String::new(), Plain::default));
        assert!(me.try_enter());
        let reader = spawn_with(&shared, move |shared| [shared.read(&other), shared.read(&other)]);

        let mut marker = Marker { shared: &shared, finalizable, grey: false, decided: false, doomed: false };
        while !marker.close(&me, patient) {
            marker.work(shared.progress.stage());
        }
        let kept = slot(&shared.weak).load() != 0;
        assert_eq!(shared.heap.memory.finished_marks().get(object.address()), kept || finalizable);
        if !kept {
            // The sweep, or the finalizer.
            shared.heap.contents(object.address()).bump();
        }
        let reads = reader.join().unwrap();
        for read in reads {
            assert_eq!(matches!(read, Read::Greyed | Read::Black), kept, "{read:?}");
        }
        reads
    });
}

const ANY: &[[Read; 2]] = &[
    [Read::Greyed, Read::Greyed],
    [Read::Greyed, Read::Black],
    [Read::Cleared, Read::Cleared],
    [Read::Condemned, Read::Condemned],
    [Read::Condemned, Read::Cleared],
];

#[test]
fn against_one_closing_pause() {
    // No read comes between the verdict and the clearing.
    let expected: Vec<_> = ANY.iter().copied().filter(|reads| !reads.contains(&Read::Condemned)).collect();
    race(4, true, false, &expected);
}

#[test]
fn against_clearing_in_slices() {
    race(3, false, false, ANY);
}

#[test]
fn against_revival_for_a_finalizer() {
    race(3, false, true, ANY);
}
