//! The `tracing` spans.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::thread::{self, ThreadId};

use coppice_gc::CollectionKind::{Full, Scavenge};
use coppice_gc::Mutator;
use tracing::{Id, Subscriber};
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry::LookupSpan;

use crate::common::{KINDS, List, passes_in_subprocess, serial, with_heap};

/// Each span entered, as `pause/copy/work`, with its thread.
#[derive(Clone, Default)]
struct Entered(Arc<Mutex<Vec<(String, ThreadId)>>>);

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Entered {
    fn on_enter(&self, id: &Id, context: Context<'_, S>) {
        let path: Vec<_> = context.span_scope(id).unwrap().from_root().map(|span| span.name()).collect();
        self.0.lock().unwrap().push((path.join("/"), thread::current().id()));
    }
}

impl Entered {
    fn paths(&self, on: impl Fn(ThreadId) -> bool) -> BTreeSet<String> {
        self.0
            .lock()
            .unwrap()
            .iter()
            .filter(|(_, thread)| on(*thread))
            .map(|(path, _)| path.clone())
            .collect()
    }
}

/// A subscriber that reaches the workers is global, so this needs a process to itself.
#[test]
fn each_phase_has_a_span_and_each_worker_one_within_it() {
    passes_in_subprocess("spans::each_phase_has_a_span_and_each_worker_one_within_it", || {
        let (entered, leader) = (Entered::default(), thread::current().id());
        tracing::subscriber::set_global_default(tracing_subscriber::registry().with(entered.clone()))
            .unwrap();
        with_heap(serial().threads(2).verify(false), |_, m| {
            let lists = |m: &Mutator| [(); 32].map(|()| List::young(m, 4000));
            let _lists = lists(m);
            KINDS.into_iter().for_each(|kind| m.collect(kind));
            let paths = entered.paths(|thread| thread == leader);
            let phases = ["roots", "copy", "mark", "references", "compact", "finish"];
            assert!(phases.iter().all(|phase| paths.contains(&format!("pause/{phase}"))), "{paths:?}");
            assert!(paths.contains("safepoint") && paths.contains("slice"), "{paths:?}");

            // A helper takes part only if it wakes in time.
            let helped = |path: &str| entered.paths(|thread| thread != leader).contains(path);
            while !["pause/copy/work", "pause/mark/work", "pause/compact/work"].into_iter().all(helped) {
                let _lists = lists(m);
                m.collect(Scavenge);
                let _unmovable = [(); 64].map(|()| m.alloc_fixed_array::<u8>(20_000).unwrap());
                m.collect(Full);
            }
        });
    });
}
