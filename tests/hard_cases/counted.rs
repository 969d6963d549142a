//! A field that reports its scans, so that the measure of work does not come from the collector.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;

use coppice_gc::__private::Slots;
use coppice_gc::raw::Tracer;
use coppice_gc::{Field, Init, Trace, Zeroed};

thread_local! {
    static SCANNED: Cell<usize> = const { Cell::new(0) };
    static WATCHING: Cell<bool> = const { Cell::new(false) };
    static SEEN: RefCell<HashSet<*const Counted>> = RefCell::default();
}

/// How many such fields this thread has scanned.
pub fn scanned() -> usize {
    SCANNED.get()
}

/// The fields that this thread scans in `body`.
pub fn scanned_in(body: impl FnOnce()) -> HashSet<*const Counted> {
    WATCHING.set(true);
    body();
    WATCHING.set(false);
    SEEN.take()
}

#[repr(transparent)]
pub struct Counted(pub Field<u64>);

pub fn fields(array: &[Counted]) -> &[Field<u64>] {
    // SAFETY: the wrapper is transparent.
    unsafe { std::slice::from_raw_parts(array.as_ptr().cast(), array.len()) }
}

/// Such fields are only made as zeros.
pub enum Never {}

// SAFETY: it is never called.
unsafe impl Init for Never {
    type Target = Counted;

    unsafe fn into_target(self) -> Counted {
        match self {}
    }
}

// SAFETY: it reports its one field, by the callback, as an `Option` of one would.
unsafe impl Trace for Counted {
    type Init<'m> = Never;
    const SLOTS: Slots = <Option<Field<u64>>>::SLOTS;

    fn trace(&self, tracer: &mut Tracer<'_>) {
        SCANNED.set(SCANNED.get() + 1);
        if WATCHING.get() {
            SEEN.with_borrow_mut(|seen| seen.insert(self));
        }
        self.0.trace(tracer);
    }
}

// SAFETY: zero is a null field.
unsafe impl Zeroed for Counted {
    unsafe fn copy_to(&self, to: *mut Self) {
        // SAFETY: the caller's promise, and the wrapper is transparent.
        unsafe { self.0.copy_to(to.cast()) };
    }
}
