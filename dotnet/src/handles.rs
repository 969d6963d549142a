//! Handles: the references that the runtime holds outside the heap and the stacks.
//!
//! Only a thread that a pause must wait for stores an object in one, so a pause sees them at rest. Any thread may destroy
//! one, at any time, which the table's lock keeps apart from each pass of a pause. Their atomics are therefore relaxed,
//! but for those that publish an object to other managed threads.

use std::sync::atomic::{AtomicBool, AtomicU8, AtomicUsize, Ordering};

use coppice_host::{Heap, Mutex, Reference, Roots, Scope, Trace};

use crate::runtime::Suspended;

const HANDLES_PER_BLOCK: usize = 1024;

/// `HandleType`. Those that are not named here are strong.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub struct Kind(pub u32);

impl Kind {
    /// Cleared before finalizers revive anything.
    const WEAK_SHORT: Self = Self(0);
    /// Cleared after that.
    const WEAK_LONG: Self = Self(1);
    const PINNED: Self = Self(3);
    /// Strong while native code counts references to the object, and otherwise long and weak.
    const COUNTED: Self = Self(5);
    /// An ephemeron, whose value is the extra word.
    pub const DEPENDENT: Self = Self(6);
    /// Long and weak. The extra word is the address of a pointer into the object.
    const WEAK_INTERIOR: Self = Self(10);

    fn is_weak(self) -> bool {
        matches!(self, Self::WEAK_SHORT | Self::WEAK_LONG | Self::DEPENDENT | Self::WEAK_INTERIOR)
    }
}

/// The runtime knows one by its address, and reads the first word with no call.
#[derive(Default)]
#[repr(C)]
pub struct Handle {
    object: AtomicUsize,
    extra: AtomicUsize,
    kind: AtomicU8,
    /// Whether it is in the list of the young.
    is_listed: AtomicBool,
}

impl Handle {
    pub fn object(&self) -> Option<Reference> {
        // Acquire: pairs with the stores of `Handles`.
        Reference::new(self.object.load(Ordering::Acquire))
    }

    pub fn extra(&self) -> usize {
        // Acquire: pairs with `Handles::set_extra`.
        self.extra.load(Ordering::Acquire)
    }

    pub fn kind(&self) -> Kind {
        Kind(self.kind.load(Ordering::Relaxed).into())
    }

    fn value(&self) -> Option<Reference> {
        Reference::new(self.extra()).filter(|_| self.kind() == Kind::DEPENDENT)
    }

    fn is_young(&self, heap: &Heap) -> bool {
        self.object().into_iter().chain(self.value()).any(|object| heap.is_young(object))
    }
}

#[derive(Default)]
struct Table {
    /// They are never freed, since the runtime may read a handle that another thread has just destroyed.
    blocks: Vec<&'static [Handle]>,
    free: Vec<&'static Handle>,
    /// Each that refers to a young object, and some that did.
    young: Vec<&'static Handle>,
}

#[derive(Default)]
pub struct Handles(Mutex<Table>);

fn word(object: Option<Reference>) -> usize {
    object.map_or(0, Reference::word)
}

impl Handles {
    pub fn create(
        &self,
        heap: &Heap,
        kind: Kind,
        object: Option<Reference>,
        extra: usize,
    ) -> &'static Handle {
        let table = &mut *self.0.lock();
        let handle = table.free.pop().unwrap_or_else(|| {
            let block = Vec::from_iter((0..HANDLES_PER_BLOCK).map(|_| Handle::default())).leak();
            table.blocks.push(block);
            table.free.extend(block[1..].iter().rev());
            &block[0]
        });
        handle.kind.store(kind.0 as u8, Ordering::Relaxed);
        handle.extra.store(extra, Ordering::Relaxed);
        handle.object.store(word(object), Ordering::Relaxed);
        if handle.is_young(heap) && !handle.is_listed.swap(true, Ordering::Relaxed) {
            table.young.push(handle);
        }
        handle
    }

    pub fn destroy(&self, handle: &'static Handle) {
        let mut table = self.0.lock();
        handle.object.store(0, Ordering::Relaxed);
        handle.extra.store(0, Ordering::Relaxed);
        table.free.push(handle);
    }

    pub fn contains(&self, handle: *const Handle) -> bool {
        self.0.lock().blocks.iter().any(|block| block.as_ptr_range().contains(&handle))
    }

    pub fn store(&self, heap: &Heap, handle: &'static Handle, object: Option<Reference>) {
        // Release: pairs with `Handle::object`, and with the runtime's plain loads.
        handle.object.store(word(object), Ordering::Release);
        self.list_if_young(heap, handle);
    }

    /// Returns what it held.
    pub fn compare_exchange(
        &self,
        heap: &Heap,
        handle: &'static Handle,
        expected: Option<Reference>,
        object: Option<Reference>,
    ) -> Option<Reference> {
        // As in `store` and `Handle::object`.
        let (Ok(found) | Err(found)) =
            handle.object.compare_exchange(word(expected), word(object), Ordering::AcqRel, Ordering::Acquire);
        self.list_if_young(heap, handle);
        Reference::new(found)
    }

    pub fn set_extra(&self, heap: &Heap, handle: &'static Handle, extra: usize) {
        // Release: pairs with `Handle::extra`.
        handle.extra.store(extra, Ordering::Release);
        self.list_if_young(heap, handle);
    }

    fn list_if_young(&self, heap: &Heap, handle: &'static Handle) {
        if !handle.is_listed.load(Ordering::Relaxed) && handle.is_young(heap) {
            let mut table = self.0.lock();
            if !handle.is_listed.swap(true, Ordering::Relaxed) {
                table.young.push(handle);
            }
        }
    }

    // The rest is for a pause.

    /// Shows each handle that holds an object, and may matter to a collection of the `scope`.
    #[inline]
    fn for_each(&self, scope: Scope, mut each: impl FnMut(&Handle, Reference)) {
        let table = self.0.lock();
        let mut show = |handle: &Handle| handle.object().into_iter().for_each(|object| each(handle, object));
        match scope {
            Scope::Young => table.young.iter().copied().for_each(&mut show),
            Scope::Partial | Scope::Whole => table.blocks.iter().copied().flatten().for_each(&mut show),
        }
    }

    pub fn scan(&self, suspended: &Suspended, scope: Scope, roots: &mut dyn Roots) {
        self.for_each(scope, |handle, object| match handle.kind() {
            Kind::PINNED => roots.pin(object),
            // SAFETY: the handle holds a valid reference.
            Kind::COUNTED if !unsafe { suspended.is_counted(object) } => {}
            kind if kind.is_weak() => {}
            _ => roots.keep(object),
        });
    }

    pub fn keep_dependents(&self, scope: Scope, trace: &mut dyn Trace) {
        self.for_each(scope, |handle, key| {
            if let Some(value) = handle.value()
                && trace.survivor(key).is_some()
            {
                trace.keep(value);
            }
        });
    }

    pub fn clear_short_weak(&self, scope: Scope, trace: &mut dyn Trace) {
        self.for_each(scope, |handle, object| {
            if handle.kind() == Kind::WEAK_SHORT && trace.survivor(object).is_none() {
                handle.object.store(0, Ordering::Relaxed);
            }
        });
    }

    pub fn update(&self, scope: Scope, survivor: &mut dyn FnMut(Reference) -> Option<Reference>) {
        self.for_each(scope, |handle, object| {
            let moved = survivor(object);
            if let Some(value) = handle.value() {
                handle.extra.store(word(moved.and_then(|_| survivor(value))), Ordering::Relaxed);
            }
            if moved == Some(object) {
                return;
            }
            handle.object.store(word(moved), Ordering::Relaxed);
            if let (Kind::WEAK_INTERIOR, Some(moved)) = (handle.kind(), moved) {
                let pointer = std::ptr::with_exposed_provenance_mut::<usize>(handle.extra());
                // SAFETY: the runtime keeps that word for as long as the handle's object lives.
                unsafe { *pointer = (*pointer).wrapping_add(moved.word()).wrapping_sub(object.word()) };
            }
        });
    }

    /// For the end of a pause.
    pub fn age(&self, heap: &Heap) {
        self.0.lock().young.retain(|handle| {
            let is_young = handle.is_young(heap);
            handle.is_listed.store(is_young, Ordering::Relaxed);
            is_young
        });
    }
}
