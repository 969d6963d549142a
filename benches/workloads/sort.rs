//! Merge sorts of a large array of records, a tenth of which are replaced in between.

use coppice_gc::{Field, Mutator};

use crate::record::{Rec, rec};
use crate::runner::{Outcome, Runner, large_array};

pub fn run(m: &mut Mutator, r: &mut Runner, scale: usize) -> Outcome<()> {
    let len = 50_000 * scale;
    let mut from = large_array::<Field<Rec>>(m, len)?;
    r.repeat(m, len, 5000, |r, m, i| {
        from.get(m)[i].set(m, Some(rec(m, None, None, r.next() >> 1)?));
        Ok(())
    })?;
    for _ in 0..8 {
        r.repeat(m, len / 10, 2000, |r, m, _| {
            let i = r.below(len);
            from.get(m)[i].set(m, Some(rec(m, None, None, r.next() >> 1)?));
            Ok(())
        })?;
        let (mut to, mut width) = (large_array::<Field<Rec>>(m, len)?, 1);
        while width < len {
            let (mut i, mut j, mut middle, mut end) = (0, 0, 0, 0);
            r.repeat(m, len.div_ceil(1000), 5, |_, m, chunk| {
                let (from, to) = (from.get(m), to.get(m));
                for k in chunk * 1000..len.min(chunk * 1000 + 1000) {
                    if k == end {
                        (middle, end) = (len.min(k + width), len.min(k + 2 * width));
                        (i, j) = (k, middle);
                    }
                    let key = |at: usize| from[at].get(m).unwrap().key;
                    let source = if i < middle && (j == end || key(i) <= key(j)) { &mut i } else { &mut j };
                    to[k].set(m, from[*source].get(m));
                    *source += 1;
                }
                Ok(())
            })?;
            std::mem::swap(&mut from, &mut to);
            width *= 2;
        }
        r.fold(from.get(m)[len / 3].get(m).unwrap().key);
    }
    Ok(())
}
