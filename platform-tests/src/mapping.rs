//! Reserving, opening, releasing and closing memory.

use std::time::{Duration, Instant};

use super::*;

/// Whether the system would let this process write there.
#[cfg(windows)]
fn is_open(address: usize) -> bool {
    const MEM_COMMIT: u32 = 0x1000;
    unsafe extern "system" {
        fn VirtualQuery(address: usize, information: &mut [u64; 6], size: usize) -> usize;
    }
    let mut information = [0; 6];
    // SAFETY: that is the size of a `MEMORY_BASIC_INFORMATION`, whose fifth word starts with the state.
    assert_ne!(unsafe { VirtualQuery(address, &mut information, 48) }, 0);
    information[4] as u32 == MEM_COMMIT
}

#[cfg(not(windows))]
fn is_open(address: usize) -> bool {
    use std::io::Write;
    // SAFETY: only the kernel reads it, and that refuses what is not readable.
    let byte = unsafe { std::slice::from_raw_parts(std::ptr::with_exposed_provenance(address), 1) };
    let (_reader, mut writer) = std::io::pipe().unwrap();
    writer.write(byte).is_ok()
}

#[test]
fn the_heap_opens_as_it_grows_and_closes_as_it_shrinks() {
    for region in [32 << 10, 256 << 10] {
        let heap = RawHeap::new(config().max_heap(1024 * MIB).region_size(region).concurrent(false)).unwrap();
        let (bytes, nodes) = (heap.define(TypeDescriptor::array("Bytes", 0, 1).unwrap()), node_type(&heap));
        // SAFETY: the descriptors are the heap's, and each array is fixed for as long as it is used.
        heap.enter(|m| unsafe {
            let kept = Vec::from_iter((0..2000).map(|value| {
                let new = node(m, nodes, value);
                m.root(new)
            }));
            assert!(!is_open(kept[0].get(m).to_word() + 64 * MIB));
            // The second time, pages that were released or closed must read as zero again.
            for _ in 0..2 {
                m.blocking(|| heap.set_soft_max_heap(1024 * MIB));
                let arrays = Vec::from_iter((0..100).map(|_| m.alloc_fixed(bytes, MIB).unwrap()));
                for array in &arrays {
                    let contents = std::slice::from_raw_parts_mut(array.as_ptr(16), MIB);
                    assert!(contents.iter().step_by(1000).all(|&byte| byte == 0));
                    contents.fill(0xff);
                }
                let highest = arrays.iter().map(|array| array.to_word()).max().unwrap();
                assert!(is_open(highest));
                arrays.into_iter().for_each(|array| assert!(m.free_fixed(array)));
                m.blocking(|| heap.set_soft_max_heap(4 * MIB));
                m.collect(CollectionKind::Full);
                while m.idle(Instant::now() + Duration::from_secs(1)) {}
                collect_every_way(m);
                assert!(heap.stats().committed < 16 * MIB && !is_open(highest));
                assert!(kept.iter().enumerate().all(|(value, root)| value_of(root.get(m)) == value));
            }
        });
    }
}

#[test]
fn default_heaps_come_and_go() {
    for _ in 0..50 {
        let heap = RawHeap::new(config()).unwrap();
        heap.enter(|m| node(m, node_type(&heap), 1));
        assert!(
            heap.stats().limit >= 4 * MIB
                && heap.stats().limit < 33 << 30
                && heap.stats().committed < 4 * MIB
        );
    }
}

#[test]
fn a_full_heap_says_so_and_goes_on() {
    let heap = RawHeap::new(config().max_heap(16 * MIB).pretouch(true)).unwrap();
    let bytes = heap.define(TypeDescriptor::array("Bytes", 0, 1).unwrap());
    for _ in 0..2 {
        let roots = heap.enter(|m| {
            // SAFETY: the descriptor is the heap's.
            Vec::from_iter((0..).map_while(|_| unsafe { m.alloc(bytes, 4000).map(|it| m.root(it)).ok() }))
        });
        assert!(roots.len() * 4000 > 14 * MIB);
    }
}
