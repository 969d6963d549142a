//! Sets `cfg(loom)`, which leaves out the unit tests of the files that the models include.

fn main() {
    println!("cargo::rustc-cfg=loom");
}
