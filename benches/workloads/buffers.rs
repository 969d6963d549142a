//! Buffers of 1 KiB to 2 MiB that grow by doubling. A few are kept for a while.

use coppice_gc::{Field, Mutator};

use crate::runner::{Outcome, Runner, large_array};

pub fn run(m: &mut Mutator, r: &mut Runner, scale: usize) -> Outcome<()> {
    let kept = large_array::<Field<[u8]>>(m, 40 * scale)?;
    r.repeat(m, 2000 * scale, 1, |r, m, n| {
        let size = 1024 << r.below(11);
        let size = size + r.below(size);
        m.reserve(3 * size)?;
        let mut buffer = m.alloc_filled(256, n as u8)?;
        while buffer.len() < size {
            buffer = m.alloc_array_with::<u8>(size.min(2 * buffer.len()), |to| {
                let (front, back) = to.split_at_mut(buffer.len());
                front.copy_from_slice(&buffer);
                back.copy_from_slice(&buffer[..back.len()]);
            })?;
        }
        r.fold(buffer.len() as u64 + u64::from(buffer[size - 1]));
        if n % 4 == 0 {
            kept.get(m)[r.below(40 * scale)].set(m, Some(buffer));
        }
        Ok(())
    })
}
