//! A linked list, whose object count and size are known exactly.

use coppice_gc::{Field, Gc, Mutator, Root, Trace};

#[derive(Trace)]
pub struct Cell {
    pub next: Field<Cell>,
    pub value: u64,
}

/// A cell's bytes, header included.
pub const CELL: u64 = 24;

/// Its values count down from `len - 1` to zero.
pub struct List {
    pub head: Root<Cell>,
    pub len: u64,
}

impl List {
    /// Passes no safepoint, so all of it is young.
    pub fn young(m: &Mutator, len: u64) -> Self {
        let list = Self::at_most(m, len);
        assert_eq!(list.len, len, "the heap is full");
        list
    }

    /// Takes every free region, and passes no safepoint.
    pub fn filling_the_heap(m: &Mutator) -> Self {
        Self::at_most(m, u64::MAX)
    }

    fn at_most(m: &Mutator, most: u64) -> Self {
        let (mut next, mut len) = (None, 0);
        while len < most
            && let Ok(cell) = m.alloc(CellInit { next, value: len })
        {
            (next, len) = (Some(cell), len + 1);
        }
        Self { head: m.root(next.expect("one cell fits")), len }
    }

    /// Passes safepoints as it grows.
    pub fn grown(m: &mut Mutator, len: u64) -> Self {
        let mut head = Self::young(m, 1).head;
        for start in (1..len).step_by(1000) {
            let extend = |m: &Mutator| {
                let push = |next, value| m.alloc(CellInit { next: Some(next), value });
                Ok(m.root((start..len.min(start + 1000)).try_fold(head.get(m), push)?))
            };
            head = m.retry(extend).unwrap();
            m.safepoint();
        }
        Self { head, len }
    }

    #[track_caller]
    pub fn check(&self, m: &Mutator) {
        Self::check_from(m, Some(self.head.get(m)), self.len);
    }

    #[track_caller]
    pub fn check_from(m: &Mutator, head: Option<Gc<'_, Cell>>, len: u64) {
        let values = std::iter::successors(head, |cell| cell.next.get(m)).map(|cell| cell.value);
        assert!(values.eq((0..len).rev()), "a list of {len} has changed");
    }
}
