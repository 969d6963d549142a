//! A persistent vector that is updated by path copying, as in a functional language.

use coppice_gc::{Field, Gc, Mutator, Untyped};

use crate::record::{Rec, rec};
use crate::runner::{Outcome, Runner, large_array};

type Branch = [Field<Untyped>];

fn assoc<'m>(
    m: &'m Mutator,
    node: Option<Gc<'m, Untyped>>,
    shift: u32,
    index: usize,
    key: u64,
) -> Outcome<Gc<'m, Untyped>> {
    let old = node.map(|node| Gc::to_ref(node.downcast::<Branch>().unwrap()));
    let at = index >> shift & 15;
    let child = match shift {
        0 => Gc::erase(rec(m, None, None, key)?),
        _ => assoc(m, old.and_then(|old| old[at].get(m)), shift - 4, index, key)?,
    };
    let new = m.alloc_array::<Field<Untyped>>(16)?;
    if let Some(old) = old {
        Field::copy(m, old, &new);
    }
    new[at].set(m, Some(child));
    Ok(Gc::erase(new))
}

pub fn run(m: &mut Mutator, r: &mut Runner, scale: usize) -> Outcome<()> {
    let versions = large_array::<Field<Untyped>>(m, 64)?;
    let size = 100_000 * scale;
    r.repeat(m, size + 200_000 * scale, 500, |r, m, n| {
        let (versions, index) = (versions.get(m), if n < size { n } else { r.below(size) });
        let mut node = assoc(m, versions[(n + 63) % 64].get(m), 16, index, r.next())?;
        versions[n % 64].set(m, Some(node));
        let probe = r.below(size.min(n + 1));
        for shift in [16, 12, 8, 4, 0] {
            node = node.downcast::<Branch>().unwrap()[probe >> shift & 15].get(m).unwrap();
        }
        r.fold(node.downcast::<Rec>().unwrap().key);
        Ok(())
    })
}
