//! Charging allocations to places in the interpreted program.

use std::ffi::{c_char, c_void};
use std::io::Write;

use coppice_gc::Site;
use coppice_gc::raw::RawMutator;

use crate::args::*;
use crate::heap::{coppice_heap, usable};
use crate::inspect::write_file;
use crate::nesting::*;
use crate::status::*;

/// As many as a profile keeps.
const MAX_FRAMES: usize = 128;

/// A place in the interpreted program. Allocations are recorded only under the settings `profile`,
/// `sample_interval` and `count_allocations`.
pub struct coppice_site(OfHeap<Site>);

/// Stores up to `capacity` sites of the interpreter's stack, innermost first, and returns how many. It runs within
/// an allocation, and must not use the heap. Null entries, and sites of another heap, are left out.
pub type coppice_stack_fn = Option<
    unsafe extern "C" fn(frames: *mut *const coppice_site, capacity: usize, data: *mut c_void) -> usize,
>;

/// Code that runs in the heap.
pub type coppice_body_fn = Option<unsafe extern "C" fn(m: *mut coppice_mutator, data: *mut c_void)>;

/// What one site has allocated of one type, dead or alive.
#[repr(C)]
pub struct coppice_site_count {
    pub name: *const c_char,
    pub file: *const c_char,
    pub type_name: *const c_char,
    pub count: u64,
    pub bytes: u64,
    pub line: u32,
}

/// Sees one row.
pub type coppice_site_count_fn =
    Option<unsafe extern "C" fn(row: *const coppice_site_count, data: *mut c_void)>;

/// Names a site. Equal arguments give the same site.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn coppice_site_new(
    heap: Option<&coppice_heap>,
    name: *const c_char,
    file: *const c_char,
    line: u32,
) -> *mut coppice_site {
    // SAFETY: the header's contract.
    value(|| unsafe {
        let heap = usable(heap)?;
        let site = heap.site(text(name, "name")?, text(file, "file")?, line);
        Ok(hand_out(coppice_site(OfHeap::new(heap.id(), site))))
    })
}

/// Frees the handle. What was charged to the site stays.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn coppice_site_free(site: *mut coppice_site) {
    // SAFETY: the header's contract.
    unsafe { take_back(site) }
}

/// Charges this thread's allocations to `site` from now on, or with null to none.
#[unsafe(no_mangle)]
pub extern "C" fn coppice_set_site(m: *mut coppice_mutator, site: Option<&coppice_site>) -> coppice_status {
    status(|| {
        let m = mutator(m)?;
        m.set_site(site.map(|site| site.0.get(&m)).transpose()?.copied());
        Ok(())
    })
}

/// Runs `body`, and asks `stack` for the callers of each allocation that is recorded meanwhile. Both get `data`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn coppice_with_stack(
    m: *mut coppice_mutator,
    stack: coppice_stack_fn,
    body: coppice_body_fn,
    data: *mut c_void,
) -> coppice_status {
    // SAFETY: the header's contract.
    status(|| unsafe {
        let (stack, body) = (frame_lister(mutator(m)?, stack, data)?, required(body, "body")?);
        mutator(m)?.with_stack(stack, |_| call_back(|| body(m, data)));
        Ok(())
    })
}

/// The same with no callback around your interpreter, so that `longjmp` and exceptions can cross it. It lasts until
/// `coppice_pop_stack` gets the result, which is not zero, or until the thread leaves the heap.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn coppice_push_stack(
    m: *mut coppice_mutator,
    stack: coppice_stack_fn,
    data: *mut c_void,
) -> usize {
    // SAFETY: the header's contract, and frames end in reverse order.
    value(|| unsafe {
        begin(Frame::Stack(mutator(m)?.push_stack(frame_lister(mutator(m)?, stack, data)?)));
        Ok(depth())
    })
}

/// Undoes the `coppice_push_stack` that gave `pushed`, and any later ones, such as those that a `longjmp` has skipped.
#[unsafe(no_mangle)]
pub extern "C" fn coppice_pop_stack(m: *mut coppice_mutator, pushed: usize) -> coppice_status {
    status(|| {
        mutator(m)?;
        demand(pop_stacks_from(pushed), "`pushed` has been popped, or is from outside this callback or stay")
    })
}

/// # Safety
/// The result is called only while `m` is the thread's mutator, and `stack` is as the header describes.
unsafe fn frame_lister(
    m: RawMutator,
    stack: coppice_stack_fn,
    data: *mut c_void,
) -> Result<impl Fn(&mut Vec<Site>)> {
    let stack = required(stack, "stack")?;
    // SAFETY: the caller's promise.
    Ok(move |sites: &mut Vec<Site>| unsafe {
        let mut frames = [std::ptr::null(); MAX_FRAMES];
        let count = forbidding("while listing frames", || stack(frames.as_mut_ptr(), MAX_FRAMES, data));
        sites.extend(frames.iter().take(count).filter_map(|frame| frame.as_ref()?.0.get(&m).ok()));
    })
}

/// Shows `callback` what each site has allocated of each type, most bytes first.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn coppice_allocation_sites(
    heap: Option<&coppice_heap>,
    callback: coppice_site_count_fn,
    data: *mut c_void,
) -> coppice_status {
    status(|| {
        let callback = required(callback, "callback")?;
        for site in usable(heap)?.allocation_sites() {
            let texts = [site.name, site.file, site.type_name].map(c_string);
            let [name, file, type_name] = texts.each_ref().map(|text| text.as_ptr());
            let row = coppice_site_count {
                name,
                file,
                type_name,
                count: site.count,
                bytes: site.bytes,
                line: site.line,
            };
            // SAFETY: the header's contract.
            call_back(|| unsafe { callback(&row, data) });
        }
        Ok(())
    })
}

/// Writes what has been recorded so far as a pprof profile.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn coppice_write_profile(
    heap: Option<&coppice_heap>,
    path: *const c_char,
) -> coppice_status {
    status(|| {
        // In memory first, so that a heap that records nothing leaves the file alone.
        let mut profile = Vec::new();
        usable(heap)?.write_profile(&mut profile).map_err(|error| COPPICE_BAD_STATE.because(error))?;
        // SAFETY: the header's contract.
        unsafe { write_file(path, |mut file| file.write_all(&profile)) }
    })
}
