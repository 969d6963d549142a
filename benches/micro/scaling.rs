//! The same program at one size and at ten times that, in a heap with room for three times its live data.

use coppice_gc::{CollectionKind, Config, Heap, Mutator, Root};
use divan::Bencher;

use crate::tree::{Node, build};

/// Trees of 1 KiB.
const DEPTH: u32 = 4;
const TREES_PER_MIB: usize = 1024;

fn run(bencher: Bencher, live_mib: usize, program: impl Fn(&mut Mutator)) {
    let config = Config::default().ignore_env().max_heap((3 * live_mib) << 20).pretouch(true);
    let heap = Heap::new(config).unwrap();
    bencher.with_inputs(|| heap.collect(CollectionKind::Full)).bench_local_values(|()| heap.enter(&program));
}

fn churn(m: &mut Mutator, mib: usize) {
    for _ in 0..mib * TREES_PER_MIB {
        divan::black_box(build(m, DEPTH));
        m.safepoint();
    }
}

#[divan::bench(args = [256, 2560], sample_count = 9, sample_size = 1)]
fn allocated_mib(bencher: Bencher, mib: usize) {
    run(bencher, 64, |m| churn(m, mib));
}

/// Builds a list of trees, and marks it.
#[divan::bench(args = [64, 640], sample_count = 9, sample_size = 1)]
fn live_mib(bencher: Bencher, mib: usize) {
    run(bencher, mib, |m| {
        m.scope(|m, scope| {
            let head = scope.var(m);
            for _ in 0..mib * TREES_PER_MIB {
                let link = build(m, 0);
                link.left.set(m, head.get(m));
                link.right.set(m, Some(build(m, DEPTH)));
                head.set(m, Some(link));
                m.safepoint();
            }
            m.collect(CollectionKind::Mark);
        });
    });
}

/// Makes persistent roots, and keeps them through scavenges and a mark.
#[divan::bench(args = [200_000, 2_000_000], sample_count = 9, sample_size = 1)]
fn roots(bencher: Bencher, count: usize) {
    run(bencher, 64, |m| {
        let root = |_| {
            m.safepoint();
            m.root(build(m, 0))
        };
        let _roots: Vec<Root<Node>> = (0..count).map(root).collect();
        churn(m, count / 2000);
        m.collect(CollectionKind::Mark);
    });
}
