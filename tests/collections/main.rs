//! The collections, through the public API: what they preserve, and what their counters say.

#[path = "../common/mod.rs"]
mod common;

mod ages;
mod barrier;
mod counters;
mod graphs;
mod large_arrays;
mod meeting;
mod no_room;
mod out_of_memory;
mod pacing;
mod raw;
mod room;
mod sizing;
mod tagging;
mod threads;
