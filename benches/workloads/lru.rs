//! A server's cache with random replacement: a chained hash table in one large array of references.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use coppice_gc::{Field, Mutator, Trace};

use crate::runner::{Outcome, Runner, Size};

#[derive(Trace)]
struct Entry {
    next: Field<Entry>,
    value: Field<[u8]>,
    key: u64,
}

#[derive(Trace)]
struct Request {
    header: Field<[u8]>,
    response: Field<[u8]>,
    key: u64,
}

/// The table's length is a power of two.
fn bucket(table: &[Field<Entry>], key: u64) -> &Field<Entry> {
    &table[key as usize & (table.len() - 1)]
}

fn insert(r: &mut Runner, m: &Mutator, table: &[Field<Entry>], slot: &AtomicU64) -> Outcome<()> {
    let (key, bits) = (r.next(), r.next());
    slot.store(key, Relaxed);
    let base = 16 << (bits & 7).min(bits >> 3 & 7);
    let value = m.alloc_filled(base + ((bits >> 8) as usize & (base - 1)), (bits >> 56) as u8)?;
    let bucket = bucket(table, key);
    bucket.set(m, Some(m.alloc(EntryInit { next: bucket.get(m), value: Some(value), key })?));
    Ok(())
}

pub fn run(m: &mut Mutator, size: Size) -> Outcome<Runner> {
    let slots = size.scaled(1 << 22, 1 << 18).next_power_of_two();
    let (entries, requests) = (size.scaled(1_500_000, 100_000), size.scaled(4_000_000, 200_000));
    m.scope(|m, scope| {
        m.reserve(slots * size_of::<Field<Entry>>())?;
        let table = scope.root(m.alloc_array::<Field<Entry>>(slots)?);
        m.reserve(entries * size_of::<u64>())?;
        let keys = scope.root(m.alloc_array::<AtomicU64>(entries)?);
        let sink = scope.var(m);
        let mut r = Runner::new(3);
        r.repeat(m, entries, 500, |r, m, index| insert(r, m, &table.get(m), &keys.get(m)[index]))?;
        r.repeat(m, requests, 500, |r, m, n| {
            let (table, slot) = (table.get(m), &keys.get(m)[r.below(entries)]);
            let (key, header) = (slot.load(Relaxed), m.alloc_filled(64, n as u8)?);
            let request = m.alloc(RequestInit { header: Some(header), response: None, key })?;
            sink.set(m, Some(request));

            let (mut previous, mut entry) = (None, bucket(&table, key).get(m).unwrap());
            while entry.key != key {
                (previous, entry) = (Some(entry), entry.next.get(m).unwrap());
            }
            if n % 2 == 0 {
                let response = m.alloc_slice(&entry.value.get(m).unwrap())?;
                request.response.set(m, Some(response));
                let (first, last) = (u64::from(response[0]), u64::from(response[response.len() - 1]));
                r.fold(((response.len() as u64) << 16) + (first << 8) + last);
            } else {
                previous
                    .as_ref()
                    .map_or(bucket(&table, key), |previous| &previous.next)
                    .set(m, entry.next.get(m));
                insert(r, m, &table, slot)?;
            }
            r.fold(request.key.wrapping_add(request.header.get(m).unwrap()[n % 64].into()));
            Ok(())
        })?;
        Ok(r)
    })
}
