//! Kinds of fault that users of other collectors have run into. `cargo test --test hard_cases case_07` runs one.
//!
//! Each runs under the watchdog, with chosen settings and with the defaults. A heap is verified around every pause
//! and once more at the end, except that some of those with hundreds of MiB in use only have their data checked.
//!
//! | case | fault | in |
//! |---|---|---|
//! | 01 | Runtime lock held across an allocation | `threads` |
//! | 02 | No workers after fork | `tests/fork.rs`, from `both_processes_go_on` |
//! | 03 | Work left by a departed thread blocks shutdown | `threads` |
//! | 04 | Absurd allocation size | `space` |
//! | 05 | Bookkeeping wrong after an abandoned young collection | `space` |
//! | 06 | Free holes in old regions cannot be used | `space` |
//! | 07 | Marking overflows the native stack | `scale` |
//! | 08 | Bulk store skips the barrier | `bulk_stores` |
//! | 09 | Weak upgrade races with the end of marking | `weak` |
//! | 10 | Weak reference found only through resurrection | `finalizers` |
//! | 11 | Weak reference hands out a finalized object | `finalizers` |
//! | 12 | Finalizers run inside one another | `finalizers` |
//! | 13 | Address-hashed weak table damaged by moving | `weak` |
//! | 14 | Young collection ignores a pin | `pins` |
//! | 15 | Panic in the embedder's trace code | `panics` |
//! | 16 | Native memory does not trigger collection | `finalizers` |
//! | 17 | Returning pages uses up kernel mappings | `space` |
//! | 18 | Ephemeron chains take quadratic time | `weak` |
//! | 19 | One huge array is one unit of work | `scale` |
//! | 20 | Many roots make every scavenge slow | `scale` |
//!
//! `limits` goes up to and past the limits of `docs/limits.md`.

#[path = "../common/mod.rs"]
mod common;

mod bulk_stores;
mod counted;
mod finalizers;
mod heaps;
mod limits;
mod panics;
mod pins;
mod scale;
mod space;
mod threads;
mod weak;

use heaps::{in_default_heaps, in_empty_and_large_heaps, in_every_heap, verify, with_heap};
