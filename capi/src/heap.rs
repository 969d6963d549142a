//! Versions, and the making and ending of heaps.

use std::ffi::{c_char, c_void};

use coppice_gc::Config;
use coppice_gc::raw::fast_paths::LATEST_FAST_PATH_VERSION;
use coppice_gc::raw::{RawHeap, Tagging};

use crate::args::*;
use crate::nesting::check_allowed;
use crate::status::*;

/// Rises when the library gains a function, or a struct a member. A library serves its own version and all before it.
pub const COPPICE_API_VERSION: u32 = 2;

/// A heap flag: each thread's registers and whole stack are conservative roots, from `coppice_enter` on. So a
/// local variable keeps its object alive and in place. It needs x86-64 or AArch64.
pub const COPPICE_SCAN_STACKS: u64 = 1;
/// A heap flag: finalizers run only in `coppice_run_finalizers`.
pub const COPPICE_MANUAL_FINALIZERS: u64 = 2;
/// A heap flag: the `COPPICE_` variables of the environment are ignored.
pub const COPPICE_IGNORE_ENV: u64 = 4;
/// A heap flag, for a `tag` in the high bits: a plain pointer is a reference too, in any slot. So a type can have NaN-boxed
/// values beside pointer fields. A subnormal double may look like one, so set the lowest bit of each that is not zero
/// before you store it.
pub const COPPICE_PLAIN_POINTERS: u64 = 8;

/// A heap that any number of threads share.
pub struct coppice_heap {
    raw: RawHeap,
    pub(crate) scans_stacks: bool,
}

/// How to make a heap. Zero is the default of each member.
#[repr(C)]
pub struct coppice_options {
    /// Heap flags, or-ed together.
    pub flags: u64,
    /// Settings such as "max_heap=64M", ended by a null pointer. The `COPPICE_` variables override them.
    pub settings: *const *const c_char,
    /// The bits, among the low 3 and the high 16, that a reference in a slot has set beside its address. The
    /// collector leaves a word with other bits there alone, so it can be an integer or a float.
    pub tag: usize,
    /// The bits among those that are yours to use in a reference. They survive a move.
    pub ignored_bits: usize,
}

pub(crate) fn usable(heap: Option<&coppice_heap>) -> Result<&RawHeap> {
    check_allowed()?;
    required(heap, "heap").map(|heap| &heap.raw)
}

fn check_version(api_version: u32, fast_path_version: u32) -> Result<()> {
    if (1..=COPPICE_API_VERSION).contains(&api_version)
        && (1..=LATEST_FAST_PATH_VERSION).contains(&fast_path_version)
    {
        return Ok(());
    }
    Err(COPPICE_BAD_VERSION.because(format_args!(
        "the program was compiled for API version {api_version} and fast-path version {fast_path_version}, but \
         the library has {COPPICE_API_VERSION} and {LATEST_FAST_PATH_VERSION}"
    )))
}

/// The library's release, such as "0.1.0".
#[unsafe(no_mangle)]
pub extern "C" fn coppice_version() -> *const c_char {
    value(|| Ok(concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()))
}

/// Whether the library serves code that was made for this `COPPICE_API_VERSION` and version of the fast paths.
/// `coppice_heap_new` checks its caller. A plug-in, or a cache of compiled code, can check itself with this.
#[unsafe(no_mangle)]
pub extern "C" fn coppice_check_version(api_version: u32, fast_path_version: u32) -> coppice_status {
    status(|| check_version(api_version, fast_path_version))
}

/// # Safety
/// `settings` is null, or a list of strings that a null pointer ends.
unsafe fn configure(flags: u64, mut settings: *const *const c_char) -> Result<Config> {
    let known = COPPICE_SCAN_STACKS | COPPICE_MANUAL_FINALIZERS | COPPICE_IGNORE_ENV | COPPICE_PLAIN_POINTERS;
    demand(flags & !known == 0, "`flags` has a bit that is not a heap flag")?;
    let mut config = Config::default();
    if flags & COPPICE_MANUAL_FINALIZERS != 0 {
        config = config.manual_finalizers();
    }
    if flags & COPPICE_IGNORE_ENV != 0 {
        config = config.ignore_env();
    }
    // SAFETY: the caller's promise.
    let read = |at: *const *const c_char| unsafe {
        optional_text(at.as_ref().copied().unwrap_or_default(), "settings")
    };
    while let Some(setting) = read(settings)? {
        let malformed =
            || COPPICE_BAD_SETTING.because(format_args!("{setting:?} is not of the form name=value"));
        let (name, text) = setting.split_once('=').ok_or_else(malformed)?;
        (config, settings) = (config.setting(name.trim(), text)?, settings.wrapping_add(1));
    }
    Ok(config)
}

/// What `coppice_heap_new` calls, with the size of the struct and the two versions that the caller knows.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn coppice_heap_new_sized(
    options: *const coppice_options,
    size: usize,
    api_version: u32,
    fast_path_version: u32,
) -> *mut coppice_heap {
    // SAFETY: the header's contract.
    value(|| unsafe {
        check_version(api_version, fast_path_version)?;
        let options = read_growable(options, if options.is_null() { 0 } else { size })?;
        let tagging = Tagging::new(options.tag, options.ignored_bits).ok_or_else(|| {
            COPPICE_BAD_ARGUMENT
                .because("`tag` and `ignored_bits` must be distinct bits of a word's low 3 and high 16")
        })?;
        let tagging =
            if options.flags & COPPICE_PLAIN_POINTERS == 0 { Some(tagging) } else { tagging.or_plain() };
        let tagging = tagging.ok_or_else(|| {
            COPPICE_BAD_ARGUMENT.because(
                "COPPICE_PLAIN_POINTERS needs a `tag` of high bits alone, and the lowest bit not ignored",
            )
        })?;
        let raw = RawHeap::with_tagging(configure(options.flags, options.settings)?, tagging)?;
        Ok(hand_out(coppice_heap { raw, scans_stacks: options.flags & COPPICE_SCAN_STACKS != 0 }))
    })
}

/// Gives up the heap. Once no thread is in it, its own threads end, and its objects and types are gone. That waits
/// for a finalizer that is running, and starts no other. Handles can still be freed afterwards.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn coppice_heap_free(heap: *mut coppice_heap) -> coppice_status {
    status(|| {
        check_allowed()?;
        // SAFETY: the header's contract.
        drop((!heap.is_null()).then(|| unsafe { Box::from_raw(heap) }));
        Ok(())
    })
}

/// Whether `address` lies in a part of the heap that is in use, as each byte of an object does. Static data, stacks and
/// memory from `malloc` never do. Any thread may ask, even in a callback.
#[unsafe(no_mangle)]
pub extern "C" fn coppice_contains(heap: Option<&coppice_heap>, address: *const c_void) -> bool {
    value(|| Ok(required(heap, "heap")?.raw.contains(address.addr())))
}

/// Changes the size that the heap tries to stay under. That never makes an allocation fail.
#[unsafe(no_mangle)]
pub extern "C" fn coppice_set_soft_max_heap(heap: Option<&coppice_heap>, bytes: usize) -> coppice_status {
    status(|| usable(heap).map(|heap| heap.set_soft_max_heap(bytes)))
}
