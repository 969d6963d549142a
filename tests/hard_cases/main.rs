//! Kinds of fault that users of other collectors have run into.

#[path = "../common/mod.rs"]
mod common;

mod bulk_stores;
mod finalizers;
mod panics;
mod pins;
mod scale;
mod space;
mod threads;
mod weak;
