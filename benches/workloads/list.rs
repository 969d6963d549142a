//! One long list, which cannot be traced in parallel, kept alive while short lists come and go.

use coppice_gc::{Field, Mutator, Trace};

use crate::runner::{Outcome, Runner, Size};

const BATCH: usize = 10_000;

#[derive(Trace)]
struct Cell {
    next: Field<Cell>,
    val: u64,
}

pub fn run(m: &mut Mutator, size: Size) -> Outcome<Runner> {
    let (length, rounds) = size.pick((10_000_000, 2_500_000), (500_000, 150_000));
    m.scope(|m, scope| {
        let (head, sink) = (scope.var(m), scope.var(m));
        let mut r = Runner::new(4);
        r.repeat(m, length / BATCH, 1, |r, m, _| {
            let mut next = head.get(m);
            for _ in 0..BATCH {
                next = Some(m.alloc(CellInit { next, val: r.next() })?);
            }
            head.set(m, next);
            Ok(())
        })?;
        r.repeat(m, rounds, 500, |r, m, _| {
            let (first, mut next) = (r.next(), None);
            for index in 0..100 {
                next = Some(m.alloc(CellInit { next, val: first.wrapping_add(index) })?);
            }
            sink.set(m, next);
            r.fold(
                std::iter::successors(next, |cell| cell.next.get(m))
                    .fold(0, |sum, cell| cell.val.wrapping_add(sum)),
            );
            Ok(())
        })?;
        r.repeat(m, length / BATCH, 1, |r, m, _| {
            let mut next = head.get(m);
            for _ in 0..BATCH {
                let cell = next.unwrap();
                r.fold(cell.val);
                next = cell.next.get(m);
            }
            head.set(m, next);
            Ok(())
        })?;
        Ok(r)
    })
}
