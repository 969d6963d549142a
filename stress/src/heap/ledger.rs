//! What finalizers and drops have done, on whichever thread they ran.

use std::panic::resume_unwind;
use std::sync::Mutex;

use coppice_gc::raw::{RawMutator, Slot};
use coppice_gc::{CollectionKind, Gc, Local, Mutator};
use fastrand::Rng;

use super::{Cx, Hold, Obj, safe};
use crate::id::Id;
use crate::plan::one_in;

/// It is leaked, so that a value that is dropped twice is reported and corrupts nothing.
#[derive(Default)]
pub struct Ledger {
    dropped: Mutex<Vec<Id>>,
    /// With a root, if the finalizer resurrected its object. Only a check hands those back to the actors,
    /// so that within a round a dead object stays out of reach.
    finalized: Mutex<Vec<(Id, Option<Hold>)>>,
}

impl Ledger {
    pub fn take_dropped(&self) -> Vec<Id> {
        std::mem::take(&mut self.dropped.lock().unwrap())
    }

    pub fn take_finalized(&self) -> Vec<(Id, Option<Hold>)> {
        std::mem::take(&mut self.finalized.lock().unwrap())
    }
}

pub struct Guard {
    pub id: Id,
    pub ledger: &'static Ledger,
}

impl Drop for Guard {
    fn drop(&mut self) {
        self.ledger.dropped.lock().unwrap().push(self.id);
    }
}

impl Obj<'_> {
    pub fn add_finalizer(self, ledger: &'static Ledger) {
        match self.cx.safe {
            Some(m) => m.add_finalizer(self.gc(), move |m, this| finalize_safely(m, this, ledger)),
            // SAFETY: see `Obj`, and the slot is the finalizer's.
            None => unsafe { self.cx.raw.add_finalizer(self.raw, move |m, root| finalize(m, root, ledger)) },
        }
    }
}

pub fn finalize_safely<T: ?Sized>(m: &mut Mutator, this: Local<'_, T>, ledger: &Ledger) {
    act(m.as_raw_mut(), ledger, &|cx| cx.checked(Gc::erase(this.get(cx.m()))));
}

/// # Safety
/// `root` is the slot that a finalizer was given, and its object has an id.
pub unsafe fn finalize(m: &mut RawMutator, root: Slot, ledger: &Ledger) {
    // SAFETY: the caller's promise.
    act(m, ledger, &|cx| unsafe {
        cx.object(cx.raw.tagging().decode(root.read_word()).expect("a finalizer has its object"))
    });
}

/// A check that fails here leaves no entry, so it is noticed although the heap survives the panic.
fn act(m: &mut RawMutator, ledger: &Ledger, this: &dyn Fn(Cx<'_>) -> Obj<'_>) {
    let id = this(Cx::new(m)).id;
    let rng = &mut Rng::with_seed(id.bits());
    if one_in(rng, 500) {
        m.collect(CollectionKind::Scavenge);
    } else if let Some(m) = safe(m) {
        _ = m.alloc_filled(rng.usize(..200), 0xEE_u8);
        m.safepoint();
    }
    let this = this(Cx::new(m)).expect(id);
    this.check_data();
    for child in (0..this.slot_count().min(8)).filter_map(|index| this.get(index).object()) {
        child.check_data();
    }
    let root = one_in(rng, 8).then(|| Hold::new(this, rng));
    ledger.finalized.lock().unwrap().push((id, root));
    if one_in(rng, 200) {
        // Unlike `panic!`, this runs no hook, and so is not taken for a failure.
        resume_unwind(Box::new(()));
    }
}
