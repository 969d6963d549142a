//! Hearing which thread did what, from the `tracing` spans.

use std::sync::{Arc, Mutex};
use std::thread::{self, Thread};

use tracing::{Id, Subscriber};
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry::LookupSpan;

#[derive(Debug)]
pub struct Span {
    /// Such as `pause/mark/work`.
    pub path: String,
    pub thread: Thread,
    /// How far the thread's meter advanced within it.
    pub work: usize,
}

impl Span {
    pub fn is_background_slice(&self) -> bool {
        self.path == "slice" && self.thread.name() == Some("coppice-marker")
    }
}

#[derive(Clone)]
pub struct Spans {
    meter: fn() -> usize,
    ended: Arc<Mutex<Vec<Span>>>,
}

impl Spans {
    /// A subscriber that reaches the heap's threads is global, so the test needs a process to itself.
    pub fn record(meter: fn() -> usize) -> Self {
        let spans = Self { meter, ended: Arc::default() };
        tracing::subscriber::set_global_default(tracing_subscriber::registry().with(spans.clone())).unwrap();
        spans
    }

    /// Those that have ended since the last call, in that order.
    pub fn take(&self) -> Vec<Span> {
        std::mem::take(&mut self.ended.lock().unwrap())
    }
}

struct MeterOnEntry(usize);

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Spans {
    fn on_enter(&self, id: &Id, context: Context<'_, S>) {
        context.span(id).unwrap().extensions_mut().replace(MeterOnEntry((self.meter)()));
    }

    fn on_exit(&self, id: &Id, context: Context<'_, S>) {
        let span = context.span(id).unwrap();
        let work = (self.meter)() - span.extensions().get::<MeterOnEntry>().unwrap().0;
        let path = span.scope().from_root().map(|span| span.name()).collect::<Vec<_>>().join("/");
        self.ended.lock().unwrap().push(Span { path, thread: thread::current(), work });
    }
}
