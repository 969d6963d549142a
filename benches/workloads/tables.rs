//! Short-lived hash tables that grow by doubling, beside some long-lived data.

use coppice_gc::{AllocError, Field, Mutator};

use crate::record::{Rec, rec};
use crate::runner::{Outcome, Runner, large_array};

pub fn run(m: &mut Mutator, r: &mut Runner, scale: usize) -> Outcome<()> {
    let ballast = large_array::<Field<Rec>>(m, 200_000 * scale)?;
    r.repeat(m, 200_000 * scale, 5000, |_, m, i| {
        ballast.get(m)[i].set(m, Some(rec(m, None, None, 1)?));
        Ok(())
    })?;
    for _ in 0..100 * scale {
        let entries = 1000 << r.below(8);
        m.scope(|m, scope| {
            let table = scope.root(m.alloc_array::<Field<Rec>>(16)?);
            r.repeat(m, entries, 2000, |r, m, n| {
                if n == table.get(m).len() {
                    m.reserve(16 * n)?;
                    let grown = m.alloc_array::<Field<Rec>>(2 * n)?;
                    for bucket in table.get(m).iter() {
                        let mut next = bucket.get(m);
                        while let Some(entry) = next {
                            next = entry.a.get(m);
                            let place = &grown[entry.key as usize & (2 * n - 1)];
                            entry.a.set(m, place.get(m));
                            place.set(m, Some(entry));
                        }
                    }
                    table.set(m, grown);
                }
                let (table, key) = (table.get(m), r.next());
                let place = &table[key as usize & (table.len() - 1)];
                place.set(m, Some(rec(m, place.get(m), None, key)?));
                Ok(())
            })?;
            r.fold(table.get(m).iter().take(100).filter_map(|b| b.get(m)).fold(0, |x, entry| x ^ entry.key));
            Ok::<_, AllocError>(())
        })?;
    }
    Ok(())
}
