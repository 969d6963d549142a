//! One of many threads that answer requests and keep sessions.

use coppice_gc::{Field, Gc, Mutator, Trace};

use crate::runner::{Outcome, Runner, large_array};

#[derive(Trace)]
struct Doc {
    name: Field<[u8]>,
    kids: Field<[Field<Doc>]>,
    value: u64,
}

fn parse<'m>(r: &mut Runner, m: &'m Mutator, depth: u32) -> Outcome<Gc<'m, Doc>> {
    let value = r.next();
    let name = Some(m.alloc_filled(4 + (value & 31) as usize, value as u8)?);
    let mut kids = None;
    if depth > 0 {
        let array = m.alloc_array::<Field<Doc>>(1 + (value >> 8 & 7) as usize)?;
        for kid in array.iter() {
            kid.set(m, Some(parse(r, m, depth - 1)?));
        }
        kids = Some(array);
    }
    m.alloc(DocInit { name, kids, value })
}

fn weigh(m: &Mutator, doc: Gc<'_, Doc>) -> u64 {
    let own = doc.value.wrapping_add(doc.name.get(m).unwrap().len() as u64);
    let Some(kids) = doc.kids.get(m) else { return own };
    kids.iter().fold(own, |sum, kid| sum.wrapping_add(weigh(m, kid.get(m).unwrap())))
}

pub fn run(m: &mut Mutator, r: &mut Runner, scale: usize) -> Outcome<()> {
    let sessions = large_array::<Field<Doc>>(m, 500 * scale)?;
    r.repeat(m, 5000 * scale, 50, |r, m, n| {
        let request = parse(r, m, 2)?;
        r.fold(weigh(m, request));
        if n % 4 == 0 {
            sessions.get(m)[r.below(500 * scale)].set(m, Some(parse(r, m, 1)?));
        }
        Ok(())
    })
}
