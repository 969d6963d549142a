//! All that a *host* supplies: a runtime that has its own objects, barrier, roots and way to stop its threads.
//!
//! This is not public API. It exists only in the build of `host/`, and will change as more runtimes shape it.
//!
//! # Objects
//!
//! | from the start | holds |
//! |---|---|
//! | 0 | 4 bytes that are the collector's, and zero in a new object |
//! | 4 | 4 bytes that are the host's, to change at any time; they move with the object |
//! | 8 | the *type word*, which is not zero and never changes; **references point here** |
//! | 16 | an array's length, in 4 bytes |
//!
//! An object is whole words, at least three. [`Host::describe`] gives its size and its slots. A slot holds a reference, or
//! any word that is not an aligned address in the heap. The host writes the type word and the length of a new object before
//! it can next be suspended, and before it stores a reference to it.
//!
//! # Stores
//!
//! Each store of a reference to a slot, the first included, is followed by the marks that [`Barrier`] describes. Those need
//! no old value, and nothing at all is needed for a store of null or for a load.
//!
//! # Threads
//!
//! A host's thread is in the collector only during a call. It is otherwise stopped by [`Host::suspend`], which comes after
//! every thread in the collector has stopped. So before a thread waits there it calls [`Host::begin_wait`].
//!
//! # A pause
//!
//! ```text
//! suspend
//!     scan_roots, any number of times
//!     if it finds objects dead:   keep_dependents, until it keeps nothing new
//!                                 revive
//!                                 keep_dependents, the same
//!                                 update; a full collection calls it again once the objects have moved
//! resume
//! ```
//!
//! The collector never touches the host's own memory. Roots are given by value, and `update` tells where they went.

use std::num::NonZeroUsize;
use std::ops::Range;

pub use crate::object::model::{Layout, forget_type};
use crate::object::{Address, ObjectRef, REFERENCE_OFFSET};
pub use crate::space::cards::Barrier;
use crate::space::{Regions, State};
use crate::stats::{CollectionKind, CollectionStats};

/// The address of an object's type word. One that lies outside the heap is always alive, and never moves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct Reference(pub NonZeroUsize);

impl Reference {
    /// `None` for null.
    #[inline(always)]
    pub fn new(word: usize) -> Option<Self> {
        NonZeroUsize::new(word).map(Self)
    }

    /// What a slot holds.
    #[inline(always)]
    pub fn word(self) -> usize {
        self.0.get()
    }

    /// That of the object which starts at `start`.
    #[inline(always)]
    pub(crate) fn at(start: Address) -> Self {
        const OFFSET: NonZeroUsize = NonZeroUsize::new(REFERENCE_OFFSET).unwrap();
        Self(OFFSET.saturating_add(start.0))
    }

    #[inline(always)]
    pub(crate) fn of(object: ObjectRef) -> Self {
        Self::at(object.address())
    }

    #[inline]
    pub(crate) fn is_young(self, regions: Regions) -> bool {
        regions.decode(self.word()).is_some_and(|object| regions.state_at(object.address()).any(State::YOUNG))
    }
}

/// Which objects a collection may move or find dead.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    /// Only young ones, so the host may pass over what it knows to refer to old ones.
    Young,
    /// Some old ones too.
    Partial,
    /// All.
    Whole,
}

/// Takes the host's roots.
pub trait Roots {
    /// Keeps an object alive.
    fn keep(&mut self, object: Reference);

    /// The same, and in place.
    fn pin(&mut self, object: Reference);

    /// The object that `address` lies in, if it is one of this heap that the collection could move or find dead.
    fn object_around(&mut self, address: usize) -> Option<Reference>;
}

/// What a collection has found out so far.
pub trait Trace {
    /// Where the object is now, unless it is being collected and has not been reached.
    fn survivor(&mut self, object: Reference) -> Option<Reference>;

    /// Keeps an object alive. What it refers to is reached after the host's method has returned.
    fn keep(&mut self, object: Reference);

    /// Whether an object that survives may have this type, which [can unload](Layout::can_unload).
    fn has_reached_type(&self, type_word: usize) -> bool;
}

/// A runtime. Any thread may call its methods, even one that it has never seen. A panic in one aborts.
///
/// # Safety
/// It keeps the rules at the top of this file, and those of each method. Each reference that it gives is valid.
pub unsafe trait Host: Send + Sync + 'static {
    /// Says what a type word means. It may be called beside the mutators, and must not wait for a pause.
    ///
    /// # Safety
    /// It is that of a valid object.
    unsafe fn describe(type_word: usize) -> Layout
    where
        Self: Sized;

    /// The types that can unload, of those that have been described and not [forgotten](forget_type).
    fn unloadable_types(&self) -> Vec<usize>;

    /// From now on the calling thread counts as stopped, and its roots are where `scan_roots` finds them. The result goes
    /// to `end_wait`.
    fn begin_wait(&self) -> bool;

    /// Undoes that. No pause starts meanwhile.
    fn end_wait(&self, begun: bool);

    /// Stops all threads, takes their TLHs away, and gives `retire` the unused part of each.
    fn suspend(&self, kind: CollectionKind, retire: &mut dyn FnMut(Range<usize>));

    /// Lets them go on after the pause that `stats` describes.
    fn resume(&self, stats: &CollectionStats);

    /// Turns the barrier's write watch on or off, while the threads are stopped. It starts off.
    fn set_write_watch(&self, on: bool);

    /// Reports every root that may refer to an object of the `scope`.
    fn scan_roots(&self, scope: Scope, roots: &mut dyn Roots);

    /// Keeps what is alive because something else is, such as the value of an ephemeron. It clears nothing, since the
    /// pause may yet give up.
    fn keep_dependents(&self, scope: Scope, trace: &mut dyn Trace);

    /// All that is reachable has been reached. Clears what must be cleared before finalizers run, and then keeps the dead
    /// that have one.
    fn revive(&self, scope: Scope, trace: &mut dyn Trace);

    /// Passes each reference that it holds, roots included, through `survivor` exactly once, and keeps the result. It may
    /// skip those that are not to objects of the `scope`. It must not read an object that is dead.
    fn update(&self, scope: Scope, survivor: &mut dyn FnMut(Reference) -> Option<Reference>);
}

/// Where a host keeps one thread's TLH, from which that bump-allocates with no call. The memory is not zero.
pub trait Tlh {
    /// Takes away what is left of it.
    fn take(&self) -> Range<usize>;

    /// Goes on in `free`.
    fn set(&self, free: Range<usize>);
}
