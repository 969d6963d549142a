//! The runtime's callbacks: `IGCToCLR`, in its `src/coreclr/gc/gcinterface.ee.h`.

use std::ffi::{CStr, CString, c_char, c_void};
use std::sync::OnceLock;

use coppice_host::{Barrier, Reference};

/// The generation of everything old.
pub const OLDEST: i32 = 2;

/// The address of the runtime's object, which lasts as long as the process.
#[derive(Clone, Copy)]
pub struct Runtime(usize);

static RUNTIME: OnceLock<Runtime> = OnceLock::new();

pub fn runtime() -> Runtime {
    *RUNTIME.get().expect("the runtime has initialized the collector")
}

/// Calls the method at an index. It needs an `unsafe` block, whose promise includes the signature.
macro_rules! call {
    ($runtime:expr, $index:literal($($argument:expr => $type:ty),*) $(-> $result:ty)?) => {{
        type Method = unsafe extern "C" fn(usize $(, $type)*) $(-> $result)?;
        let table = *std::ptr::with_exposed_provenance::<*const Method>($runtime.0);
        (*table.add($index))($runtime.0 $(, $argument)*)
    }};
}

/// `WriteBarrierParameters`.
#[repr(C)]
struct BarrierChange {
    operation: BarrierOperation,
    is_suspended: bool,
    checks_upper_bound: bool,
    cards: usize,
    bundles: usize,
    heap: [usize; 2],
    young: [usize; 2],
    pages: usize,
    ranks: usize,
    region_shift: u8,
    marks_bits: bool,
}

#[derive(Clone, Copy)]
#[repr(i32)]
pub enum BarrierOperation {
    Initialize = 2,
    StartWriteWatch = 3,
    StopWriteWatch = 4,
}

/// `ScanContext`, and then what our callback needs.
#[repr(C)]
struct Scan<'a> {
    thread: [usize; 3],
    is_promoting: bool,
    is_concurrent: bool,
    rest: [usize; 4],
    each: &'a mut dyn FnMut(*mut usize, u32),
}

impl Runtime {
    /// # Safety
    /// `object` is an `IGCToCLR` of the version that this file describes.
    pub unsafe fn connect(object: *const c_void) -> Self {
        *RUNTIME.get_or_init(|| Self(object.expose_provenance()))
    }

    /// Lets the runtime be suspended without the calling thread. Returns whether that was not so before.
    pub fn enable_preemption(self) -> bool {
        // SAFETY: `EnablePreemptiveGC`, for any thread.
        unsafe { call!(self, 13() -> bool) }
    }

    /// Undoes that, given its result.
    pub fn restore_preemption(self, was_disabled: bool) {
        if was_disabled {
            // SAFETY: `DisablePreemptiveGC`, for a thread that the runtime knows.
            unsafe { call!(self, 14()) }
        }
    }

    /// The calling thread's allocation context, or null.
    pub fn own_context(self) -> *mut c_void {
        // SAFETY: `GetAllocContext`, for any thread.
        unsafe { call!(self, 16() -> *mut c_void) }
    }

    /// The runtime wakes it anyway if it has work of its own there.
    pub fn wake_finalizer_thread(self, has_work: bool) {
        // SAFETY: `EnableFinalization`, for any thread.
        unsafe { call!(self, 28(has_work => bool)) }
    }

    /// A number from `DOTNET_<name>`, which is hexadecimal, or from `key` in `runtimeconfig.json`.
    pub fn setting(self, name: &CStr, key: &CStr) -> Option<usize> {
        let mut value = 0;
        // SAFETY: `GetIntConfigValue`.
        let is_set = unsafe {
            call!(self, 33(name.as_ptr() => *const c_char, key.as_ptr() => *const c_char, &mut value => &mut usize) -> bool)
        };
        (is_set && value != 0).then_some(value)
    }

    /// Whether a setting of that kind is true.
    pub fn flag_setting(self, name: &CStr, key: &CStr) -> bool {
        let mut value = false;
        // SAFETY: `GetBooleanConfigValue`.
        let is_set = unsafe {
            call!(self, 32(name.as_ptr() => *const c_char, key.as_ptr() => *const c_char, &mut value => &mut bool) -> bool)
        };
        is_set && value
    }

    /// The text of a setting, which is empty if it is not set.
    pub fn text_setting(self, name: &CStr, key: &CStr) -> CString {
        let mut value = std::ptr::null();
        // SAFETY: `GetStringConfigValue`, whose string lasts until `FreeStringConfigValue`.
        unsafe {
            let is_set = call!(self, 34(name.as_ptr() => *const c_char, key.as_ptr() => *const c_char, &mut value => &mut *const c_char) -> bool);
            if !is_set || value.is_null() {
                return CString::default();
            }
            let text = CStr::from_ptr(value).to_owned();
            call!(self, 35(value => *const c_char));
            text
        }
    }

    /// Patches the code of the barrier.
    ///
    /// # Safety
    /// No managed code is running, and the tables last for ever.
    pub unsafe fn change_barrier(self, operation: BarrierOperation, barrier: &Barrier) {
        let heap = [barrier.heap.start, barrier.heap.end];
        let change = BarrierChange {
            operation,
            is_suspended: true,
            checks_upper_bound: false,
            cards: barrier.cards,
            bundles: barrier.bundles,
            heap,
            // The ranks tell what is young.
            young: heap,
            pages: if matches!(operation, BarrierOperation::StartWriteWatch) { barrier.pages } else { 0 },
            ranks: barrier.ranks,
            region_shift: barrier.region_shift as u8,
            marks_bits: true,
        };
        // SAFETY: `StompWriteBarrier`, and the caller's promise.
        unsafe { call!(self, 27(&change => &BarrierChange)) }
    }

    /// Stops all managed code, for a collection of up to this generation.
    pub fn suspend(self, generation: i32) -> Suspended {
        const FOR_COLLECTION: i32 = 1;
        // SAFETY: `SuspendEE`, `GcStartWork` and `BeforeGcScanRoots`, in the order of the runtime's own collector.
        unsafe {
            call!(self, 0(FOR_COLLECTION => i32));
            call!(self, 3(generation => i32, OLDEST => i32));
            call!(self, 4(generation => i32, false => bool, false => bool));
        }
        Suspended { runtime: self, generation }
    }
}

/// Proof that no managed code is running. The thread that got it gives it up.
pub struct Suspended {
    runtime: Runtime,
    generation: i32,
}

impl Suspended {
    pub fn resume(self) {
        // SAFETY: `GcDone` and `RestartEE`, which end what `suspend` began.
        unsafe {
            call!(self.runtime, 6(self.generation => i32));
            call!(self.runtime, 1(true => bool));
        }
    }

    /// Shows each thread's allocation context. Only there may one be changed, since the runtime keeps a copy of its limit.
    pub fn for_each_context(&self, mut each: &mut dyn FnMut(*mut c_void)) {
        type Each<'a> = &'a mut dyn FnMut(*mut c_void);
        extern "C" fn show(context: *mut c_void, each: &mut Each<'_>) {
            each(context);
        }
        // SAFETY: `GcEnumAllocContexts`, which passes its last argument on.
        unsafe { call!(self.runtime, 17(show as *const () => *const (), &mut each => &mut Each<'_>)) }
    }

    /// Shows each slot of the threads' stacks, registers and thread statics, with its flags.
    pub fn for_each_stack_slot(&self, each: &mut dyn FnMut(*mut usize, u32)) {
        extern "C" fn show(slot: *mut usize, scan: &mut Scan<'_>, flags: u32) {
            (scan.each)(slot, flags);
        }
        let mut scan = Scan { thread: [0; 3], is_promoting: true, is_concurrent: false, rest: [0; 4], each };
        // SAFETY: `GcScanRoots`, which passes the context on.
        unsafe {
            call!(self.runtime, 2(show as *const () => *const (), OLDEST => i32, OLDEST => i32, &mut scan => &mut Scan<'_>));
        }
    }

    /// Comes once all that is reachable has been reached.
    pub fn after_trace(&self) {
        let mut scan = Scan {
            thread: [0; 3],
            is_promoting: true,
            is_concurrent: false,
            rest: [0; 4],
            each: &mut |_, _| {},
        };
        // SAFETY: `AfterGcScanRoots`.
        unsafe { call!(self.runtime, 5(self.generation => i32, OLDEST => i32, &mut scan => &mut Scan<'_>)) }
    }

    /// Shows the weak slot of each sync block, or only of those with young objects if the condemned generation is young.
    pub fn for_each_sync_block(&self, mut each: &mut dyn FnMut(&mut usize)) {
        type Each<'a> = &'a mut dyn FnMut(&mut usize);
        extern "C" fn show(slot: &mut usize, _extra: usize, each: &mut Each<'_>, _: usize) {
            each(slot);
        }
        // SAFETY: `SyncBlockCacheWeakPtrScan`, which passes its last two arguments on.
        unsafe {
            call!(self.runtime, 8(show as *const () => *const (), &mut each => &mut Each<'_>, 0 => usize))
        }
    }

    /// Whether native code holds the object of a reference-counted handle.
    ///
    /// # Safety
    /// The reference is valid.
    pub unsafe fn is_counted(&self, object: Reference) -> bool {
        // SAFETY: `RefCountedHandleCallbacks`, and the caller's promise.
        unsafe { call!(self.runtime, 7(object => Reference) -> bool) }
    }

    /// Finalizes a dead object at once, if the runtime can. It does that for a `WeakReference`, whose handle it destroys.
    ///
    /// # Safety
    /// The object's memory has not been freed.
    pub unsafe fn finalize_eagerly(&self, object: Reference) -> bool {
        // SAFETY: `EagerFinalized`, and the caller's promise.
        unsafe { call!(self.runtime, 30(object => Reference) -> bool) }
    }

    /// The object that keeps a collectible type loaded. The runtime reads it from a weak handle.
    ///
    /// # Safety
    /// The type has not been unloaded.
    pub unsafe fn loader_of(&self, type_word: usize) -> Option<Reference> {
        // SAFETY: `GetLoaderAllocatorObjectForGC`, which reads only the type word of the object that it is given.
        unsafe { call!(self.runtime, 18(&type_word => &usize) -> Option<Reference>) }
    }
}
