//! Micro-benchmarks. Each group has a baseline, and `docs/performance.md` gives the bound on the ratio to it.

mod fast_paths;
mod scaling;
mod tree;
mod workers;

fn main() {
    divan::main();
}
