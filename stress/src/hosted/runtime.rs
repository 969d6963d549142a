//! The small host's threads and roots, and its side of a pause.

use std::cell::Cell;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};

use coppice_host::stats::{CollectionKind, CollectionStats};
use coppice_host::{Host, Layout, Reference, Roots, Scope, Tlh, Trace, forget_type};

use super::objects::{Object, Type, type_at, word_of};

/// A root, which may point into its object, and may pin it.
#[derive(Clone, Copy)]
pub struct Root {
    pub object: Object,
    pub interior: Option<usize>,
    pub is_pinned: bool,
}

/// What one thread keeps outside the heap.
#[derive(Default)]
pub struct Held {
    pub tlh: Range<usize>,
    pub roots: Vec<Option<Root>>,
    /// Cleared before finalizers revive anything.
    pub weak: Vec<Option<Object>>,
    pub ephemerons: Vec<Option<[Object; 2]>>,
    pub finalizable: Vec<Object>,
    pub due: Vec<Object>,
    /// A type that can unload, and the object that each of its own keeps alive.
    pub loader: Option<(Type, Object)>,
}

#[derive(Default)]
pub struct Thread(Mutex<Held>);

impl Thread {
    pub fn held(&self) -> MutexGuard<'_, Held> {
        self.0.lock().unwrap()
    }
}

impl Tlh for Thread {
    fn take(&self) -> Range<usize> {
        std::mem::take(&mut self.held().tlh)
    }

    fn set(&self, free: Range<usize>) {
        self.held().tlh = free;
    }
}

/// Its atomics change under the lock of `running`, or in pauses, so they are relaxed.
#[derive(Default)]
pub struct Runtime {
    pub threads: Vec<Thread>,
    pub is_watching: AtomicBool,
    pub pauses: AtomicUsize,
    is_suspended: AtomicBool,
    running: Mutex<usize>,
    changed: Condvar,
}

thread_local! {
    static IS_RUNNING: Cell<bool> = const { Cell::new(false) };
}

impl Runtime {
    pub fn new(threads: usize) -> Arc<Self> {
        Arc::new(Self { threads: (0..threads).map(|_| Thread::default()).collect(), ..Self::default() })
    }

    pub fn start_running(&self) {
        let is_suspended = |_: &mut usize| self.is_suspended.load(Relaxed);
        *self.changed.wait_while(self.running.lock().unwrap(), is_suspended).unwrap() += 1;
        IS_RUNNING.set(true);
    }

    /// Returns whether it was running.
    pub fn stop_running(&self) -> bool {
        if IS_RUNNING.get() {
            *self.running.lock().unwrap() -= 1;
            self.changed.notify_all();
        }
        IS_RUNNING.replace(false)
    }

    pub fn poll(&self) {
        if self.is_suspended.load(Relaxed) {
            self.stop_running();
            self.start_running();
        }
    }

    fn all(&self) -> impl Iterator<Item = MutexGuard<'_, Held>> {
        self.threads.iter().map(Thread::held)
    }
}

pub struct SmallHost(pub Arc<Runtime>);

// SAFETY: `objects` follows the layout and the barrier, and `Held` has every reference outside the heap.
unsafe impl Host for SmallHost {
    unsafe fn describe(type_word: usize) -> Layout {
        // SAFETY: the caller's promise.
        unsafe { type_at(type_word) }.clone()
    }

    fn unloadable_types(&self) -> Vec<usize> {
        self.0.all().filter_map(|held| held.loader).map(|(of, _)| word_of(of)).collect()
    }

    fn begin_wait(&self) -> bool {
        self.0.stop_running()
    }

    fn end_wait(&self, begun: bool) {
        if begun {
            self.0.start_running();
        }
    }

    fn suspend(&self, _: CollectionKind, retire: &mut dyn FnMut(Range<usize>)) {
        let running = self.0.running.lock().unwrap();
        assert!(!self.0.is_suspended.swap(true, Relaxed), "two pauses at once");
        drop(self.0.changed.wait_while(running, |running| *running != 0));
        self.0.threads.iter().for_each(|thread| retire(thread.take()));
    }

    fn resume(&self, _: &CollectionStats) {
        let _running = self.0.running.lock().unwrap();
        self.0.pauses.fetch_add(1, Relaxed);
        self.0.is_suspended.store(false, Relaxed);
        self.0.changed.notify_all();
    }

    fn set_write_watch(&self, on: bool) {
        assert!(self.0.is_watching.swap(on, Relaxed) != on);
    }

    fn scan_roots(&self, scope: Scope, roots: &mut dyn Roots) {
        for held in self.0.all() {
            for &Root { object, interior, is_pinned } in held.roots.iter().flatten() {
                let found =
                    interior.map_or(Some(object.0), |offset| roots.object_around(object.start() + offset));
                assert!(
                    found == Some(object.0) || (found.is_none() && scope == Scope::Young),
                    "{object:?}: {found:?}"
                );
                found.into_iter().for_each(|it| if is_pinned { roots.pin(it) } else { roots.keep(it) });
            }
            held.due.iter().for_each(|object| roots.keep(object.0));
        }
    }

    fn keep_dependents(&self, _: Scope, trace: &mut dyn Trace) {
        for held in self.0.all() {
            for [key, value] in held.ephemerons.iter().flatten() {
                if trace.survivor(key.0).is_some() {
                    trace.keep(value.0);
                }
            }
            if let Some((_, loader)) = held.loader.filter(|&(of, _)| trace.has_reached_type(word_of(of))) {
                trace.keep(loader.0);
            }
        }
    }

    fn revive(&self, _: Scope, trace: &mut dyn Trace) {
        for mut held in self.0.all() {
            held.weak.iter_mut().for_each(|weak| _ = weak.take_if(|it| trace.survivor(it.0).is_none()));
            let dead = Vec::from_iter(held.finalizable.extract_if(.., |it| trace.survivor(it.0).is_none()));
            dead.iter().for_each(|object| trace.keep(object.0));
            held.due.extend(dead);
        }
    }

    fn update(&self, _: Scope, survivor: &mut dyn FnMut(Reference) -> Option<Reference>) {
        let mut follow = |object: Object| survivor(object.0).map(Object);
        for mut held in self.0.all() {
            let Held { roots, weak, ephemerons, finalizable, due, loader, .. } = &mut *held;
            for root in roots.iter_mut().flatten() {
                let moved = follow(root.object).expect("a root keeps its object");
                assert!(!root.is_pinned || moved == root.object, "pinned {:?} has moved", root.object);
                root.object = moved;
            }
            for object in weak.iter_mut().flatten().chain(finalizable).chain(due) {
                *object = follow(*object).expect("`revive` has dealt with the dead");
            }
            for entry in ephemerons {
                *entry = entry
                    .and_then(|[key, value]| Some([follow(key)?, follow(value).expect("its key keeps it")]));
            }
            if let Some((of, object)) = *loader {
                *loader = follow(object).map(|moved| (of, moved));
                // SAFETY: an object of the type would have kept the loader.
                loader.is_none().then(|| unsafe { forget_type(word_of(of)) });
            }
        }
    }
}
