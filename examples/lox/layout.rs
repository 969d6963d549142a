//! Where the instances of one class declaration keep their fields.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU8, AtomicUsize, Ordering::Relaxed};

use crate::code::Name;

/// One instance with many fields must not make all the others wide.
const MAX_WIDTH: usize = 32;
const NO_FIELD: u8 = u8::MAX;

/// Gives a name an index when it is first a field. No index ever changes.
///
/// An instance's array has the width that the layout had when the instance was made. So a field is in the array
/// for good or never, and threads can share an instance without a lock.
pub struct Layout {
    /// By name. Relaxed: a thread that can see a field's value got it after the index was set.
    indexes: Box<[AtomicU8]>,
    fields: Mutex<Vec<Name>>,
    width: AtomicUsize,
}

impl Layout {
    /// An empty layout for a program with this many names.
    pub fn new(names: usize) -> Self {
        let indexes = (0..names).map(|_| AtomicU8::new(NO_FIELD)).collect();
        Self { indexes, fields: Mutex::default(), width: AtomicUsize::new(0) }
    }

    /// `None` if no instance has such a field.
    #[inline]
    pub fn index(&self, name: Name) -> Option<usize> {
        let index = self.indexes[name as usize].load(Relaxed);
        (index != NO_FIELD).then_some(index.into())
    }

    #[inline]
    pub fn width(&self) -> usize {
        self.width.load(Relaxed)
    }

    /// The name's index, which it is given if it has none.
    pub fn learn(&self, name: Name) -> usize {
        self.index(name).unwrap_or_else(|| {
            let mut fields = self.fields.lock().unwrap();
            self.index(name).unwrap_or_else(|| {
                let index = fields.len().min(MAX_WIDTH);
                self.indexes[name as usize].store(index as u8, Relaxed);
                fields.push(name);
                self.width.store(fields.len().min(MAX_WIDTH), Relaxed);
                index
            })
        })
    }

    pub fn inherit(&self, parent: &Self) {
        let inherited = parent.fields.lock().unwrap().clone();
        inherited.into_iter().for_each(|name| _ = self.learn(name));
    }
}
