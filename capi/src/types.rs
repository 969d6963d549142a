//! Types of object.

use std::ffi::{c_char, c_void};
use std::sync::{Arc, OnceLock};

use coppice_gc::raw::fast_paths::OBJECT_ALIGNMENT;
use coppice_gc::raw::{ObjectRef, RawMutator, Slot, Tracer, TypeDescriptor};

use crate::args::*;
use crate::finalizers::{coppice_finalizer_fn, finalize};
use crate::heap::{coppice_heap, usable};
use crate::status::*;

/// A type flag: any aligned word of such an object that points into another keeps it alive and in place. These
/// objects never move. Declared slots are ignored, and each store of what may be a pointer needs the barrier.
pub const COPPICE_CONSERVATIVE_TYPE: u64 = 1;

/// A type flag: its trace callback may report other slots each time, and slots outside the heap, as for a table from
/// `malloc` or a union with a tag. Every change, the first included, needs `coppice_begin_change` in place of the
/// barrier. No two objects may report the same slot. The callback must accept a new object, which is all zero. It
/// still runs after a finalizer, so one that frees the table makes that a change too, and leaves nothing to report.
pub const COPPICE_CONTAINER_TYPE: u64 = 4;

/// A type flag: each object starts at a multiple of 16 bytes, as a struct with a `long double` or a vector needs. Others
/// start at a multiple of 8. These objects never move, as with `COPPICE_UNMOVABLE`.
pub const COPPICE_ALIGNED_TYPE: u64 = 8;

/// The first member of a record's struct. It belongs to the collector.
#[repr(C)]
pub struct coppice_header {
    pub word: usize,
}

/// The first member of an array's struct. Only read it.
#[repr(C)]
pub struct coppice_array_header {
    pub word: usize,
    /// The number of elements.
    pub length: usize,
}

/// Receives slots, through `coppice_visit`.
pub struct coppice_tracer {
    _a_tracer: (),
}

/// Reports the slots of an object, or of a root source, each once. It must not use the heap.
///
/// It runs on any thread. For an object, mutators may be running too, so what it reads to find the slots must not
/// change once the object has passed a safepoint, unless its type is a `COPPICE_CONTAINER_TYPE`. Only such a type may
/// report slots that lie outside the object, such as in memory from `malloc`.
pub type coppice_trace_fn = Option<unsafe extern "C" fn(traced: *mut c_void, tracer: *mut coppice_tracer)>;

/// Describes a type to `coppice_define`. Zero is the default of each member but the first two.
#[repr(C)]
pub struct coppice_type_spec {
    /// What diagnostics call it.
    pub name: *const c_char,
    /// The `sizeof` of a record's struct, or the `offsetof` of an array's elements. A multiple of 8.
    pub size: usize,
    /// The `offsetof` of each member that may hold a reference.
    pub slots: *const usize,
    pub slot_count: usize,
    /// The size of an element, which makes the type an array.
    pub element_size: usize,
    /// The slots within each element. A single zero makes an array of references.
    pub element_slots: *const usize,
    pub element_slot_count: usize,
    /// What diagnostics call each of `slots`, and then each of `element_slots`.
    pub slot_names: *const *const c_char,
    /// What a walk reports as their `field_number`, in the same order.
    pub slot_numbers: *const usize,
    /// Reports any further slots.
    pub trace: coppice_trace_fn,
    /// Runs for every object of the type, with `data`.
    pub finalizer: coppice_finalizer_fn,
    /// Yours, such as a class. `coppice_type_of` leads to it.
    pub data: *mut c_void,
    /// Type flags, or-ed together.
    pub flags: u64,
}

/// A type, which lives as long as its heap or until it is released. Only the library makes one, and it has more members than these.
#[repr(C)]
pub struct coppice_type {
    /// A new object's header word.
    pub header: usize,
    /// A record's size, if it may be allocated inline, and otherwise `SIZE_MAX`.
    pub inline_size: usize,
    /// An array of fewer elements than this may be allocated inline.
    pub inline_lengths: usize,
    /// As in the spec.
    pub size: usize,
    /// As in the spec.
    pub element_size: usize,
    /// As in the spec.
    pub data: *mut c_void,
}

/// No TLH is larger, and sizes below it cannot overflow.
const MAX_INLINE: usize = 32 << 20;

/// The whole of a `coppice_type`. Its descriptor owns it.
#[repr(C)]
struct Type {
    public: coppice_type,
    descriptor: OfHeap<*const TypeDescriptor>,
    trace: coppice_trace_fn,
    finalizer: coppice_finalizer_fn,
    /// Set when the type is released.
    unloaded: OnceLock<coppice_unloaded_fn>,
}

impl Drop for Type {
    fn drop(&mut self) {
        if let Some(Some(unloaded)) = self.unloaded.get() {
            // SAFETY: the header's contract covers the callback.
            unsafe { unloaded(self.public.data) };
        }
    }
}

// SAFETY: only its `OnceLock` changes, and the header says on which threads the embedder's data is used.
unsafe impl Send for Type {}
// SAFETY: as above.
unsafe impl Sync for Type {}

impl Type {
    /// # Safety
    /// The object is valid.
    unsafe fn of<'a>(object: ObjectRef) -> Option<&'a Self> {
        // SAFETY: the caller's promise.
        unsafe { object.type_descriptor() }.data::<OnceLock<Self>>()?.get()
    }
}

/// # Safety
/// `given` is null or came from `coppice_define`, and its heap lives.
pub(crate) unsafe fn descriptor_of<'a>(
    m: &RawMutator,
    given: *const coppice_type,
) -> Result<&'a TypeDescriptor> {
    // SAFETY: the caller's promise.
    unsafe { Ok(&**required(given.cast::<Type>().as_ref(), "type")?.descriptor.get(m)?) }
}

pub(crate) fn pointer_to_tracer(tracer: &mut Tracer<'_>) -> *mut coppice_tracer {
    std::ptr::from_mut(tracer).cast()
}

/// The collector passes the address of the fields, which is `HEADER` bytes into the object.
unsafe fn trace_object<const HEADER: usize>(fields: *mut u8, tracer: &mut Tracer<'_>) {
    // SAFETY: the collector traces only valid objects, and the header's contract covers the callback.
    unsafe {
        let object = ObjectRef::from_word(fields.addr() - HEADER);
        if let Some(trace) = object.and_then(|object| Type::of(object)?.trace) {
            trace(address(object), pointer_to_tracer(tracer));
        }
    }
}

fn finalize_object(m: &mut RawMutator, root: Slot) {
    // SAFETY: the root holds a valid object.
    if let Some(found) = unsafe { root.read().and_then(|object| Type::of(object)) } {
        finalize(m, root, found.finalizer, UserData::new(found.public.data));
    }
}

/// # Safety
/// The spec's pointers are as the header describes.
unsafe fn describe(spec: &coppice_type_spec) -> Result<TypeDescriptor> {
    const RECORD: usize = size_of::<coppice_header>();
    const ARRAY: usize = size_of::<coppice_array_header>();
    // SAFETY: the caller's promise.
    let (name, slots, element_slots) = unsafe {
        (
            text(spec.name, "name")?,
            list(spec.slots, spec.slot_count, "slots")?,
            list(spec.element_slots, spec.element_slot_count, "element_slots")?,
        )
    };
    let header = if spec.element_size == 0 { RECORD } else { ARRAY };
    const KINDS: u64 = COPPICE_CONSERVATIVE_TYPE | COPPICE_CONTAINER_TYPE;
    demand(spec.flags & !(KINDS | COPPICE_ALIGNED_TYPE) == 0, "`flags` has a bit that is not a type flag")?;
    demand(spec.flags & KINDS != KINDS, "a type cannot be both conservative and a container")?;
    demand(
        spec.size >= header && spec.size.is_multiple_of(OBJECT_ALIGNMENT),
        "`size` must be a multiple of 8 that covers the header",
    )?;
    let mut descriptor = match spec.element_size {
        0 => TypeDescriptor::record(name, spec.size - header),
        element_size => TypeDescriptor::array(name, spec.size - header, element_size),
    }?
    .with_slots(slots)?
    .with_element_slots(element_slots)?;
    let offsets = slots.iter().copied().chain(element_slots.iter().map(|offset| spec.size + offset));
    for (index, offset) in offsets.enumerate() {
        // SAFETY: each list, unless it is null, has an entry for each offset.
        unsafe {
            if !spec.slot_names.is_null() {
                let name = text(*spec.slot_names.add(index), "slot_names")?;
                descriptor = descriptor.with_slot_names(&[(offset, name)])?;
            }
            if !spec.slot_numbers.is_null() {
                descriptor = descriptor.with_slot_numbers(&[(offset, *spec.slot_numbers.add(index))])?;
            }
        }
    }
    if spec.trace.is_some() {
        descriptor = descriptor.with_trace(if header == RECORD {
            trace_object::<RECORD>
        } else {
            trace_object::<ARRAY>
        });
    }
    if spec.finalizer.is_some() {
        descriptor = descriptor.with_finalizer(finalize_object);
    }
    if spec.flags & COPPICE_ALIGNED_TYPE != 0 {
        descriptor = descriptor.aligned();
    }
    Ok(match spec.flags & KINDS {
        COPPICE_CONSERVATIVE_TYPE => descriptor.conservative(),
        COPPICE_CONTAINER_TYPE => descriptor.container(),
        _ => descriptor,
    })
}

/// What `coppice_define` calls, with the size of the struct that the caller knows.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn coppice_define_sized(
    heap: Option<&coppice_heap>,
    spec: *const coppice_type_spec,
    size: usize,
) -> *const coppice_type {
    value(|| {
        let (heap, cell) = (usable(heap)?, Arc::new(OnceLock::new()));
        // SAFETY: the header's contract.
        let spec = unsafe { read_growable(spec, size) }?;
        // SAFETY: as above.
        let descriptor = heap.define(unsafe { describe(&spec) }?.with_data(cell.clone()));
        let coppice_type_spec { size, element_size, data, trace, finalizer, .. } = spec;
        let inline = descriptor.inline_header().is_some();
        let public = coppice_type {
            header: std::ptr::from_ref(descriptor).expose_provenance(),
            inline_size: if inline && element_size == 0 { size } else { usize::MAX },
            inline_lengths: MAX_INLINE.checked_div(element_size).filter(|_| inline).unwrap_or(0),
            size,
            element_size,
            data,
        };
        let descriptor = OfHeap::new(heap.id(), std::ptr::from_ref(descriptor));
        Ok(std::ptr::from_ref(cell.get_or_init(|| Type {
            public,
            descriptor,
            trace,
            finalizer,
            unloaded: OnceLock::new(),
        }))
        .cast())
    })
}

/// Gets the `data` of a type that is gone. It runs on any thread, and must not use the heap.
pub type coppice_unloaded_fn = Option<unsafe extern "C" fn(data: *mut c_void)>;

/// Lets a type go once no object has it, which a later mark or full collection finds out, or with its heap. Then
/// `unloaded` runs, unless it is null. Nothing more may be allocated with the type, and it may be used only through an
/// object that has it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn coppice_type_release(
    heap: Option<&coppice_heap>,
    r#type: *const coppice_type,
    unloaded: coppice_unloaded_fn,
) -> coppice_status {
    // SAFETY: the header's contract.
    status(|| unsafe {
        let (heap, given) = (usable(heap)?, required(r#type.cast::<Type>().as_ref(), "type")?);
        let descriptor = *given.descriptor.get_in(heap.id())?;
        demand(given.unloaded.set(unloaded).is_ok() && heap.release(descriptor), "the type has been released")
    })
}

/// The type that `object` was allocated with, or null if it is one of the library's own. Callbacks may call this.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn coppice_type_of(object: *const c_void) -> *const coppice_type {
    // SAFETY: the header's contract.
    value(|| unsafe {
        let object = required(ObjectRef::from_word(object.expose_provenance()), "object")?;
        Ok(Type::of(object).map(std::ptr::from_ref).unwrap_or_default().cast())
    })
}

/// Reports one slot from a `coppice_trace_fn`. The collector may read and rewrite it after the callback has returned, so
/// it cannot be a temporary. It holds the start of an object, and no pointer into one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn coppice_visit(tracer: *mut coppice_tracer, slot: *mut c_void) -> coppice_status {
    // SAFETY: the header's contract.
    unsafe {
        let checked = value(|| {
            demand(!slot.is_null() && slot.cast::<usize>().is_aligned(), "`slot` is null or misaligned")?;
            required(tracer.cast::<Tracer<'_>>().as_mut(), "tracer").map(Some)
        });
        // Not within `value`: a panic here is in the middle of a collection, and must abort.
        checked.into_iter().for_each(|tracer| tracer.visit(Slot::from_ptr(slot.cast())));
    }
    coppice_last_status()
}

/// From a root source's callback: keeps the object that `pointer` lies in alive and in place, if it lies in one. So an
/// interior pointer needs no update. For a derived pointer that may lie outside its object, or a compressed reference,
/// pass the base. It fails in the callback of an object or of a parted source.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn coppice_visit_interior(
    tracer: *mut coppice_tracer,
    pointer: *const c_void,
) -> coppice_status {
    status(|| {
        // SAFETY: the header's contract.
        let tracer = required(unsafe { tracer.cast::<Tracer<'_>>().as_mut() }, "tracer")?;
        let refusal = || COPPICE_BAD_STATE.because("only a root source can report an interior pointer");
        tracer.visit_interior(pointer.addr()).then_some(()).ok_or_else(refusal)
    })
}
