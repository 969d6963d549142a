//! Sets `cfg(hosted)`, which chooses the object model of the files that this crate shares with `coppice-gc`.

fn main() {
    println!("cargo::rustc-cfg=hosted");
    println!("cargo::rerun-if-changed=build.rs");
}
