//! Checking what C passes in, and handing things out.

use std::ffi::{CStr, CString, c_char, c_void};
use std::mem::MaybeUninit;
use std::ptr::null_mut;

use coppice_gc::raw::{ObjectRef, RawMutator, Slot};

use crate::status::*;

/// The embedder's pointer, which it may pass to any thread.
#[derive(Clone, Copy)]
pub(crate) struct UserData(*mut c_void);

// SAFETY: the library only hands it back, and the header says on which threads.
unsafe impl Send for UserData {}
// SAFETY: as above.
unsafe impl Sync for UserData {}

impl UserData {
    pub fn new(pointer: *mut c_void) -> Self {
        Self(pointer)
    }

    pub fn get(self) -> *mut c_void {
        self.0
    }
}

pub(crate) fn required<T>(argument: Option<T>, name: &str) -> Result<T> {
    argument.ok_or_else(|| COPPICE_BAD_ARGUMENT.because(format_args!("`{name}` is null")))
}

pub(crate) fn demand(holds: bool, complaint: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(COPPICE_BAD_ARGUMENT.because(complaint)) }
}

/// Something that belongs to one heap.
pub(crate) struct OfHeap<T>(u64, T);

impl<T> OfHeap<T> {
    pub fn new(heap_id: u64, value: T) -> Self {
        Self(heap_id, value)
    }

    pub fn get(&self, m: &RawMutator) -> Result<&T> {
        self.get_in(m.heap_id())
    }

    pub fn get_in(&self, heap_id: u64) -> Result<&T> {
        demand(self.0 == heap_id, "an argument belongs to another heap").map(|()| &self.1)
    }

    /// For uses that need no mutator.
    pub fn anywhere(&self) -> &T {
        &self.1
    }

    pub fn into_inner(self) -> T {
        self.1
    }
}

/// The entry of `values` for one of the header's enums, whose value C is free to get wrong.
pub(crate) fn choose<E, T: Copy>(choice: MaybeUninit<E>, values: &[T], name: &str) -> Result<T> {
    const { assert!(size_of::<E>() == size_of::<u32>()) };
    // SAFETY: C passed an integer of this size.
    let index = unsafe { choice.as_ptr().cast::<u32>().read() };
    let unknown = || COPPICE_BAD_ARGUMENT.because(format_args!("{index} is not a known `{name}`"));
    values.get(index as usize).copied().ok_or_else(unknown)
}

/// # Safety
/// `pointer` is null or a string that lives for `'a`.
pub(crate) unsafe fn optional_text<'a>(pointer: *const c_char, name: &str) -> Result<Option<&'a str>> {
    // SAFETY: the caller's promise.
    let text = (!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) }.to_str()).transpose();
    text.map_err(|_| COPPICE_BAD_ARGUMENT.because(format_args!("`{name}` is not UTF-8")))
}

/// # Safety
/// As for [`optional_text`].
pub(crate) unsafe fn text<'a>(pointer: *const c_char, name: &str) -> Result<&'a str> {
    // SAFETY: the caller's promise.
    required(unsafe { optional_text(pointer, name) }?, name)
}

/// # Safety
/// `first` is null or points to `count` values that live for `'a`.
pub(crate) unsafe fn list<'a, T>(first: *const T, count: usize, name: &str) -> Result<&'a [T]> {
    if count == 0 {
        return Ok(&[]);
    }
    required(Some(first).filter(|first| !first.is_null()), name)?;
    demand(count <= isize::MAX as usize / size_of::<T>(), "a count is absurd")?;
    // SAFETY: the caller's promise.
    Ok(unsafe { std::slice::from_raw_parts(first, count) })
}

/// Stores as many of `objects` as fit, and returns how many there are.
///
/// # Safety
/// `out` is null or has room for `capacity`.
pub(crate) unsafe fn copy_out(
    objects: impl ExactSizeIterator<Item = ObjectRef>,
    out: *mut *mut c_void,
    capacity: usize,
) -> Result<usize> {
    demand(capacity == 0 || !out.is_null(), "a buffer is null, but its capacity is not zero")?;
    let count = objects.len();
    // SAFETY: the caller's promise.
    objects.take(capacity).enumerate().for_each(|(at, it)| unsafe { out.add(at).write(address(Some(it))) });
    Ok(count)
}

/// Reads a struct of the `size` that the caller's header gave it. Members that it lacks are zero.
///
/// # Safety
/// `given` has `size` bytes, and any bits are a valid `T`.
pub(crate) unsafe fn read_growable<T>(given: *const T, size: usize) -> Result<T> {
    demand(size.is_multiple_of(align_of::<T>()), "`size` is not that of the struct")?;
    // SAFETY: the caller's promise.
    let bytes = unsafe { list(given.cast::<u8>(), size, "the struct") }?;
    let (known, unknown) = bytes.split_at(size.min(size_of::<T>()));
    if unknown.iter().any(|&byte| byte != 0) {
        return Err(COPPICE_BAD_VERSION.because("the struct sets a member that this library does not know"));
    }
    let mut read = MaybeUninit::<T>::zeroed();
    // SAFETY: `known` fits, and the caller vouches for the bits.
    unsafe {
        read.as_mut_ptr().cast::<u8>().copy_from(known.as_ptr(), known.len());
        Ok(read.assume_init())
    }
}

/// # Safety
/// If `pointer` lies in `m`'s heap, it is a valid object.
pub(crate) unsafe fn optional_object(
    m: &RawMutator,
    pointer: *const c_void,
    name: &str,
) -> Result<Option<ObjectRef>> {
    if !pointer.is_null() && !m.contains(pointer.addr()) {
        let complaint = format_args!("`{name}` ({pointer:p}) is not an object of this heap");
        return Err(COPPICE_BAD_ARGUMENT.because(complaint));
    }
    // SAFETY: the caller's promise.
    Ok(unsafe { ObjectRef::from_word(pointer.expose_provenance()) })
}

/// # Safety
/// As for [`optional_object`].
pub(crate) unsafe fn valid_object(m: &RawMutator, pointer: *const c_void, name: &str) -> Result<ObjectRef> {
    // SAFETY: the caller's promise.
    required(unsafe { optional_object(m, pointer, name) }?, name)
}

/// The first of `count` slots, which is at least one.
///
/// # Safety
/// If they lie in `m`'s heap, they are slots of one valid object.
#[inline]
pub(crate) unsafe fn slots(m: &RawMutator, first: *const c_void, count: usize, name: &str) -> Result<Slot> {
    let last = (count - 1).checked_mul(size_of::<usize>()).and_then(|bytes| first.addr().checked_add(bytes));
    if !m.contains(first.addr()) || !last.is_some_and(|last| count == 1 || m.contains(last)) {
        let complaint = format_args!("`{name}` ({first:p}) does not start {count} slots of this heap");
        return Err(COPPICE_BAD_ARGUMENT.because(complaint));
    }
    // SAFETY: the caller's promise.
    Ok(unsafe { Slot::from_ptr(first.cast_mut().cast()) })
}

pub(crate) fn address(object: Option<ObjectRef>) -> *mut c_void {
    object.map_or(null_mut(), |object| object.as_ptr(0).cast())
}

pub(crate) fn hand_out<T>(handle: T) -> *mut T {
    Box::into_raw(Box::new(handle))
}

/// # Safety
/// `handle` is null, or came from [`hand_out`] and is not used again.
pub(crate) unsafe fn take_back<T>(handle: *mut T) {
    value(|| {
        // SAFETY: the caller's promise.
        drop((!handle.is_null()).then(|| unsafe { Box::from_raw(handle) }));
        Ok(())
    });
}

/// No name that came from C has a zero in it, and the library's own have none.
pub(crate) fn c_string(text: impl Into<Vec<u8>>) -> CString {
    CString::new(text).unwrap_or_default()
}

/// Frees a string that the library returned as `char *`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn coppice_string_free(string: *mut c_char) {
    value(|| {
        // SAFETY: the header's contract.
        drop((!string.is_null()).then(|| unsafe { CString::from_raw(string) }));
        Ok(())
    });
}
