//! The kinds of root, as diagnostics name them.

use std::fmt;

/// What refers to an object from outside the heap. The last four kinds are [weak](Self::is_weak).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum RootKind {
    /// A [`Local`](crate::Local) or a [`Var`](crate::Var). Its label names the thread.
    Scope,
    /// An entry of a [`RootStack`](crate::RootStack).
    RootStack,
    /// A [`Root`](crate::Root).
    Root,
    /// A [`Pinned`](crate::Pinned) or a [`RawPin`](crate::raw::RawPin).
    Pin,
    /// An object from [`RawMutator::alloc_fixed`](crate::raw::RawMutator::alloc_fixed) that is not yet freed.
    Fixed,
    /// An object from [`Mutator::alloc_permanent`](crate::Mutator::alloc_permanent) or its raw form.
    Permanent,
    /// A slot that a [`RootSource`](crate::raw::RootSource) or a [`PartedRootSource`](crate::raw::PartedRootSource)
    /// reports.
    RootSource,
    /// A word of an [`AttachedRange`](crate::raw::AttachedRange) or a [`TrackedRange`](crate::raw::TrackedRange).
    AttachedRange,
    /// A register, or a word of a native stack that is scanned conservatively. Its label names the thread.
    NativeStack,
    /// An object that was found dead, and whose finalizer is due or running.
    PendingFinalizer,
    /// An object with a finalizer that is not yet due.
    Unfinalized,
    /// A [`WeakRoot`](crate::WeakRoot), or an entry of an [`InternTable`](crate::InternTable).
    WeakRoot,
    /// An object that has a [`Monitor`](crate::Monitor).
    Monitor,
    /// An object given to [`Mutator::register_synchronizer`](crate::Mutator::register_synchronizer).
    Synchronizer,
}

impl RootKind {
    /// Whether such a root lets its object die.
    pub fn is_weak(self) -> bool {
        matches!(self, Self::Unfinalized | Self::WeakRoot | Self::Monitor | Self::Synchronizer)
    }
}

impl fmt::Display for RootKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Scope => "scope",
            Self::RootStack => "root stack",
            Self::Root => "root",
            Self::Pin => "pin",
            Self::Fixed => "fixed object",
            Self::Permanent => "permanent object",
            Self::RootSource => "root source",
            Self::AttachedRange => "attached range",
            Self::NativeStack => "native stack",
            Self::PendingFinalizer => "pending finalizer",
            Self::Unfinalized => "unfinalized object",
            Self::WeakRoot => "weak root",
            Self::Monitor => "monitor",
            Self::Synchronizer => "synchronizer",
        })
    }
}
