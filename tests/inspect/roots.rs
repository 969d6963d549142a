//! Telling roots apart.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use coppice_gc::CollectionKind::{Full, Scavenge};
use coppice_gc::inspect::{EdgeKind, RootKind};
use coppice_gc::raw::{RootSource, Scanning, Slot, Tracer, TypeDescriptor};
use coppice_gc::{Gc, Mutator, RootStack};

use crate::common::*;
use crate::support::*;

struct Globals(AtomicUsize);

// SAFETY: the word holds a reference or null, and changes only from inside the heap.
unsafe impl RootSource for Globals {
    fn trace(&self, tracer: &mut Tracer<'_>) {
        // SAFETY: the word lives as long as the source.
        tracer.visit(unsafe { Slot::from_ptr(self.0.as_ptr().cast()) });
    }
}

/// Each root, as its kind, its label, how it holds, and its string or else its type.
fn roots(m: &mut Mutator) -> Vec<String> {
    noted(m, |edge| {
        let (root, target) = (edge.root?, edge.target);
        assert!(edge.source.is_none() && edge.field.is_none() && edge.kind.is_weak() == root.is_weak());
        let text = target.downcast::<str>().unwrap_or(target.type_name());
        Some(format!("{root} [{}] {:?} {text}", edge.label.unwrap_or(""), edge.kind))
    })
}

#[test]
fn every_kind_of_root_is_told_apart() {
    with_heap(serial().manual_finalizers(), |heap, m| {
        m.add_finalizer(m.alloc_str("due").unwrap(), |_, _| {});
        m.collect(Scavenge);
        let fixed = heap.as_raw().define(TypeDescriptor::record("Fixed", 0).unwrap());
        // SAFETY: the heap owns the descriptor.
        unsafe { m.as_raw_mut().alloc_fixed(fixed, 0) }.unwrap();
        m.alloc_permanent(1_u8).unwrap();

        let text = |text| m.alloc_str(text).unwrap();
        let word = |name| Gc::to_raw(text(name)).to_word();
        let (plain, named, _pin) = (m.root(text("plain")), m.root(text("named")), m.pin(text("pinned")));
        named.clone().set_label(m, "cache");
        let mut stack = RootStack::new(m);
        stack.push(m, text("operand"));
        stack.set_label(m, "operands");
        let globals = Arc::new(Globals(AtomicUsize::new(0)));
        globals.0.store(word("global"), Ordering::Relaxed);
        m.as_raw().add_root_source(globals);
        let (mut precise, mut ambiguous) = ([0, word("precise")], [word("ambiguous") + 17, 12345]);
        // SAFETY: both are detached before they go.
        let ranges = unsafe {
            [(&raw mut precise, Scanning::Precise), (&raw mut ambiguous, Scanning::Conservative)]
                .map(|(words, scanning)| m.as_raw().attach_range(words, scanning))
        };
        ranges[1].set_label(m.as_raw(), "fiber");
        let _weak = m.weak_root(plain.get(m));
        m.add_finalizer(plain.get(m), |_, _| {});
        m.register_synchronizer(plain.get(m));
        drop(m.monitor(plain.get(m)));

        let thread = format!("thread {:?}", std::thread::current().name().unwrap());
        let expected = [
            &format!("scope [{thread}] Strong local"),
            "root stack [operands] Strong operand",
            "root [] Strong plain",
            "root [cache] Strong named",
            "pin [] Strong pinned",
            "fixed object [] Strong Fixed",
            "permanent object [] Strong u8",
            "root source [inspect::roots::Globals] Strong global",
            "attached range [] Strong precise",
            "attached range [fiber] Conservative ambiguous",
            "pending finalizer [] Strong due",
            "unfinalized object [] Weak plain",
            "weak root [] Weak plain",
            "monitor [] Weak plain",
            "synchronizer [] Weak plain",
        ];
        m.scope(|m, scope| {
            scope.root(m.alloc_str("local").unwrap());
            // Roots change lists as they are adopted and as they age.
            for kind in [Scavenge, Full, Scavenge] {
                assert_eq!(roots(m), expected, "before {kind:?}");
                m.collect(kind);
            }
        });
        ranges.into_iter().for_each(|range| range.detach(m.as_raw()));
    });
}

#[test]
fn dropped_handles_are_not_roots_and_leave_no_label() {
    with_heap(serial(), |_, m| {
        for collection in [None, Some(Scavenge), Some(Full)] {
            let (text, mut stack) = (m.alloc_str("text").unwrap(), RootStack::new(m));
            stack.push(m, text);
            let handles = (m.root(text), m.pin(text), m.weak_root(text), stack);
            collection.into_iter().for_each(|kind| m.collect(kind));
            assert_eq!(noted(m, |edge| Some(edge.label.is_some())), [false; 4]);
            handles.0.set_label(m, "gone");
            handles.3.set_label(m, "gone");
            drop(handles);
            assert_eq!(roots(m), [""; 0]);
            m.collect(Full);
        }
    });
}

#[test]
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
fn a_native_stack_is_a_conservative_root() {
    with_heap(serial(), |_, m| {
        let body = |raw: &mut _| {
            let m = Mutator::from_raw(raw);
            let object = Gc::to_raw(m.alloc_str("on the stack").unwrap());
            let found = noted(m, |edge| (edge.target.to_raw() == object).then_some((edge.root, edge.kind)));
            std::hint::black_box(object);
            found
        };
        // SAFETY: the body stays on this stack.
        let mut found = unsafe { m.as_raw_mut().with_native_stack(body) };
        found.dedup();
        assert_eq!(found, [(Some(RootKind::NativeStack), EdgeKind::Conservative)]);
    });
}
