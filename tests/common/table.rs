//! An array of items of chosen sizes, for laying out old space and punching holes in it.

use coppice_gc::CollectionKind::{Full, Mark};
use coppice_gc::{Field, Gc, Mutator, Root};

pub struct Table {
    pub items: Root<[Field<[u64]>]>,
    /// Each item's length. Its words all hold its index.
    model: Vec<Option<usize>>,
}

impl Table {
    pub fn empty(m: &mut Mutator, len: usize) -> Self {
        Self { items: m.retry(|m| Ok(m.root(m.alloc_array(len)?))).unwrap(), model: vec![None; len] }
    }

    /// `len` items of `bytes` each, packed into old space.
    pub fn old(m: &mut Mutator, len: usize, bytes: usize) -> Self {
        let mut table = Self::empty(m, len);
        for index in 0..len {
            table.put(m, index, bytes);
            m.safepoint();
        }
        m.collect(Full);
        table
    }

    /// 2 MiB of old regions that a finished mark has found a quarter full, ready for a partial collection.
    pub fn sparse(m: &mut Mutator) -> Self {
        let mut table = Self::old(m, 4096, 512);
        table.retain(m, |index| index % 4 == 0);
        m.collect(Mark);
        table
    }

    /// Stores a new item of `bytes`, header included. It is a safepoint only if the heap is full.
    pub fn put(&mut self, m: &mut Mutator, index: usize, bytes: usize) {
        let len = bytes / 8 - 2;
        m.retry(|m| {
            m.alloc_filled(len, index as u64).map(|item| self.items.get(m)[index].set(m, Some(item)))
        })
        .unwrap();
        self.model[index] = Some(len);
    }

    pub fn retain(&mut self, m: &Mutator, mut keep: impl FnMut(usize) -> bool) {
        for index in (0..self.model.len()).filter(|&index| !keep(index)) {
            self.items.get(m)[index].set(m, None);
            self.model[index] = None;
        }
    }

    pub fn get<'m>(&self, m: &'m Mutator, index: usize) -> Option<Gc<'m, [u64]>> {
        self.items.get(m)[index].get(m)
    }

    #[track_caller]
    pub fn check(&self, m: &Mutator) {
        for (index, &len) in self.model.iter().enumerate() {
            let item = self.get(m, index);
            assert_eq!(item.map(|item| item.len()), len, "item {index}");
            assert!(item.is_none_or(|item| item.iter().all(|&word| word == index as u64)), "item {index}");
        }
    }
}
