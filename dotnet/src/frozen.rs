//! Frozen segments: the runtime's own memory for objects that live for ever and refer to nothing in the heap.

use std::collections::BTreeMap;

use coppice_host::Mutex;

/// The end of each, by its start.
#[derive(Default)]
pub struct Frozen(Mutex<BTreeMap<usize, usize>>);

impl Frozen {
    pub fn add(&self, start: usize, bytes: usize) {
        self.0.lock().insert(start, start + bytes);
    }

    pub fn remove(&self, start: usize) {
        self.0.lock().remove(&start);
    }

    pub fn contains(&self, address: usize) -> bool {
        self.0.lock().range(..=address).next_back().is_some_and(|(_, &end)| address < end)
    }
}
