//! Sampling, and the pprof file. `scripts/check-profile` opens one with pprof itself.

use std::io::Read;

use coppice_gc::Heap;
use coppice_gc::raw::TypeDescriptor;
use prost::Message;

use crate::common::{KIB, MIB, serial, with_heap};

#[derive(Message)]
struct Profile {
    #[prost(message, repeated, tag = "2")]
    samples: Vec<Sample>,
    #[prost(string, repeated, tag = "6")]
    strings: Vec<String>,
    #[prost(int64, tag = "12")]
    period: i64,
}

#[derive(Message)]
struct Sample {
    #[prost(uint64, repeated, tag = "1")]
    locations: Vec<u64>,
    #[prost(int64, repeated, tag = "2")]
    values: Vec<i64>,
}

fn decode(gzipped: &[u8]) -> Profile {
    let mut bytes = Vec::new();
    flate2::read::GzDecoder::new(gzipped).read_to_end(&mut bytes).unwrap();
    Profile::decode(&bytes[..]).unwrap()
}

/// The round is 8 KiB, which divides the TLH, so a sampler that kept in step with refills would see one site.
/// Samples are drawn from a fixed seed, so the outcome does not vary.
#[test]
fn estimates_are_unbiased_whatever_the_sizes() {
    with_heap(serial().verify(false).sample_interval(16 * KIB), |heap, m| {
        let planted = [(16, 64), (1024, 1), (6 * KIB, 1)];
        let sites = planted.map(|(size, _)| heap.site("small", "", size as u32));
        let (large, rounds) = (heap.site("large", "", 64 << 10), 32_000);
        for round in 0..rounds {
            for (site, (size, count)) in sites.into_iter().zip(planted) {
                m.set_site(Some(site));
                (0..count).for_each(|_| _ = m.alloc_array::<u8>(size - 16).unwrap());
            }
            if round % 32 == 0 {
                m.set_site(Some(large));
                m.alloc_array::<u8>(64 * KIB - 16).unwrap();
            }
            m.safepoint();
        }
        let found = heap.allocation_sites();
        for (size, count) in [(16, 64 * rounds), (1024, rounds), (6 << 10, rounds), (64 << 10, rounds / 32)] {
            let site = found.iter().find(|site| site.line == size).unwrap();
            // With 2,000 samples, that is three standard deviations.
            let is_near = |estimate: u64, exact: u32| (estimate as f64 / f64::from(exact) - 1.0).abs() < 0.07;
            assert!(is_near(site.count, count) && is_near(site.bytes, count * size), "{site:?} of {count}");
        }
    });
}

#[test]
fn the_profile_has_stacks_and_names_as_they_were_given() {
    with_heap(serial().count_allocations(true), |heap, m| {
        let name = "Map<\"k\", é>\n";
        let descriptor = heap.as_raw().define(TypeDescriptor::record(name, 16).unwrap());
        let recursive = heap.site("again", "deep.lox", 1);
        m.set_site(Some(heap.site("leaf", "deep.lox", 2)));
        for depth in [2, 2, 1000] {
            let stack = |frames: &mut Vec<_>| frames.extend(vec![recursive; depth]);
            // SAFETY: the heap keeps the descriptor, which has no slots.
            m.as_raw_mut().with_stack(stack, |m| unsafe { m.alloc(descriptor, 0) }).unwrap();
        }
        let mut bytes = Vec::new();
        heap.write_profile(&mut bytes).unwrap();
        let Profile { samples, strings, period } = decode(&bytes);
        assert_eq!((&*strings[0], period), ("", 1));
        assert!([name, "again", "leaf", "deep.lox"].iter().all(|text| strings.contains(&text.to_string())));
        assert_eq!((&samples[0].locations[..], &samples[0].values[..]), (&[1, 2, 3, 3][..], &[2, 48][..]));
        assert_eq!((samples.len(), samples[1].locations.len()), (2, 1 + 128));
        assert_eq!(heap.allocation_sites().iter().map(|site| site.count).collect::<Vec<_>>(), [3]);
        assert!(heap.write_profile(&mut [0; 16][..]).is_err());
    });
}

#[test]
fn the_last_handle_writes_the_profile() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("heap.pb.gz");
    let heap = Heap::new(serial().tlh_size(4 * KIB).profile(&path)).unwrap();
    heap.enter(|m| m.alloc_array::<u8>(MIB - 16).map(drop)).unwrap();
    drop(heap.clone());
    assert_eq!(path.metadata().unwrap().len(), 0);
    drop(heap);
    let profile = decode(&std::fs::read(path).unwrap());
    assert_eq!((profile.period, &profile.samples[0].values[..]), (4096, &[1, MIB as i64][..]));
}
