//! Weak maps and intern tables.

use std::ffi::c_void;

use coppice_gc::raw::{Builtin, ObjectRef, RawInternTable};

use crate::args::*;
use crate::nesting::*;
use crate::references::{allocating, builtin};
use crate::status::*;

/// A set of canonical objects that keeps none of them alive. Threads may share it.
pub struct coppice_intern_table(OfHeap<RawInternTable>);

/// Whether `object` has the contents that `key` stands for. It may read objects, and must not use the heap.
pub type coppice_equal_fn = Option<unsafe extern "C" fn(object: *const c_void, key: *const c_void) -> bool>;

fn is_map(kind: Builtin) -> bool {
    kind == Builtin::WeakMap
}

/// Allocates an empty weak map: ephemerons keyed by identity. Each operation on it is atomic. A safepoint.
#[unsafe(no_mangle)]
pub extern "C" fn coppice_weak_map_new(m: *mut coppice_mutator) -> *mut c_void {
    // SAFETY: there are no objects to be valid.
    value(|| unsafe { allocating(&mut mutator(m)?, [], |m, []| m.alloc_weak_map().map(Some)).map(address) })
}

/// What the map holds for `key`, or null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn coppice_weak_map_get(
    m: *mut coppice_mutator,
    map: *mut c_void,
    key: *mut c_void,
) -> *mut c_void {
    // SAFETY: the header's contract.
    value(|| unsafe {
        let m = mutator(m)?;
        Ok(address(m.weak_map_get(builtin(&m, map, "map", is_map)?, valid_object(&m, key, "key")?)))
    })
}

/// Has the map hold `held` for `key`. Returns what it held before, or null. A safepoint.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn coppice_weak_map_insert(
    m: *mut coppice_mutator,
    map: *mut c_void,
    key: *mut c_void,
    held: *mut c_void,
) -> *mut c_void {
    // SAFETY: the header's contract.
    value(|| unsafe {
        let mut m = mutator(m)?;
        let objects = [
            builtin(&m, map, "map", is_map)?,
            valid_object(&m, key, "key")?,
            valid_object(&m, held, "held")?,
        ];
        allocating(&mut m, objects.map(Some), |m, objects| {
            let [map, key, held] = objects.map(|object| object.expect("all three were given"));
            m.weak_map_insert(map, key, held)
        })
        .map(address)
    })
}

/// Removes the entry for `key`. Returns what it held, or null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn coppice_weak_map_remove(
    m: *mut coppice_mutator,
    map: *mut c_void,
    key: *mut c_void,
) -> *mut c_void {
    // SAFETY: the header's contract.
    value(|| unsafe {
        let m = mutator(m)?;
        Ok(address(m.weak_map_remove(builtin(&m, map, "map", is_map)?, valid_object(&m, key, "key")?)))
    })
}

/// Counts the entries that have not been cleared, and stores up to `capacity` of them in the two buffers. With a
/// capacity of zero this keeps none alive.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn coppice_weak_map_entries(
    m: *mut coppice_mutator,
    map: *mut c_void,
    keys: *mut *mut c_void,
    held: *mut *mut c_void,
    capacity: usize,
) -> usize {
    // SAFETY: the header's contract.
    value(|| unsafe {
        let m = mutator(m)?;
        let map = builtin(&m, map, "map", is_map)?;
        if capacity == 0 {
            return Ok(m.weak_map_len(map));
        }
        let entries = m.weak_map_entries(map);
        copy_out(entries.iter().map(|entry| entry.0), keys, capacity)?;
        copy_out(entries.iter().map(|entry| entry.1), held, capacity)
    })
}

/// Makes an empty intern table for this heap.
#[unsafe(no_mangle)]
pub extern "C" fn coppice_intern_table_new(m: *mut coppice_mutator) -> *mut coppice_intern_table {
    value(|| Ok(hand_out(coppice_intern_table(OfHeap::new(mutator(m)?.heap_id(), Default::default())))))
}

/// The live object of this `hash` that is `equal` to `key`. If there is none, `candidate` is added and returned,
/// or may be null only to look. Of threads that race to add equal objects, all get the same one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn coppice_intern(
    m: *mut coppice_mutator,
    table: Option<&coppice_intern_table>,
    hash: u64,
    equal: coppice_equal_fn,
    key: *const c_void,
    candidate: *mut c_void,
) -> *mut c_void {
    // SAFETY: the header's contract.
    value(|| unsafe {
        let m = mutator(m)?;
        let (table, equal) = (required(table, "table")?.0.get(&m)?, required(equal, "equal")?);
        let equal = |object: ObjectRef| forbidding("in a comparison", || equal(address(Some(object)), key));
        Ok(address(match optional_object(&m, candidate, "candidate")? {
            Some(candidate) => Some(table.insert(&m, hash, equal, candidate)),
            None => table.find(&m, hash, equal),
        }))
    })
}

/// Counts the entries that no collection has cleared.
#[unsafe(no_mangle)]
pub extern "C" fn coppice_intern_table_count(
    m: *mut coppice_mutator,
    table: Option<&coppice_intern_table>,
) -> usize {
    value(|| Ok(required(table, "table")?.0.get(&mutator(m)?)?.len()))
}

/// Frees the table.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn coppice_intern_table_free(table: *mut coppice_intern_table) {
    // SAFETY: the header's contract.
    unsafe { take_back(table) }
}
