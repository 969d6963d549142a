//! Finalizers and drops: where they run, how often, and what they may do.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, mpsc};
use std::thread;

use coppice_gc::CollectionKind::{Full, Scavenge};
use coppice_gc::raw::{RawMutator, Slot, TypeDescriptor};
use coppice_gc::{Field, Finalize, Heap, Local, Mutator, Phantom, Plain, Trace, Weak};

use crate::common::*;
use crate::ways::*;

type Log = Arc<Mutex<Vec<String>>>;

struct Farewell(Log);

impl Drop for Farewell {
    fn drop(&mut self) {
        self.0.lock().unwrap().push("dropped".to_owned());
    }
}

#[derive(Trace)]
#[trace(finalize)]
struct File {
    name: Field<str>,
    farewell: Plain<Farewell>,
}

impl Finalize for File {
    fn finalize(m: &mut Mutator, this: Local<'_, Self>) {
        m.collect(Scavenge);
        let this = this.get(m);
        this.farewell.0.0.lock().unwrap().push(this.name.get(m).unwrap().to_string());
    }
}

fn file(m: &Mutator, log: &Log) -> coppice_gc::Root<File> {
    let init = FileInit { name: m.alloc_str("closed").ok(), farewell: Plain(Farewell(log.clone())) };
    m.root(m.alloc(init).unwrap())
}

#[test]
fn a_types_finalizer_runs_once_and_before_its_drop() {
    each_way(|lab, m| {
        let log = Log::default();
        let (_kept, dead) = (file(m, &log), file(m, &log));
        lab.settle(m);
        drop(dead);
        assert_eq!(lab.collect(m).unfinalized_enqueued, 1);
        // A finalizer that is due is a root.
        KINDS.into_iter().for_each(|kind| m.collect(kind));
        m.run_finalizers();
        assert_eq!(*log.lock().unwrap(), ["closed"]);
        for _ in 0..2 {
            m.collect(Full);
            m.run_finalizers();
            assert_eq!(*log.lock().unwrap(), ["closed", "dropped"]);
        }
    });
}

#[test]
fn a_value_is_dropped_once_after_the_collection_that_finds_it_dead() {
    each_way(|lab, m| {
        let log = Log::default();
        let [_kept, dead] = [(); 2].map(|()| m.root(m.alloc(Plain(Farewell(log.clone()))).unwrap()));
        lab.settle(m);
        drop(dead);
        lab.collect(m);
        assert!(log.lock().unwrap().is_empty());
        for _ in 0..2 {
            m.run_finalizers();
            assert_eq!(*log.lock().unwrap(), ["dropped"]);
            m.collect(Full);
        }
    });
}

#[test]
fn a_raw_types_finalizer_runs_for_movable_and_unmovable_objects() {
    static SUM: AtomicU64 = AtomicU64::new(0);
    fn add(_: &mut RawMutator, root: Slot) {
        // SAFETY: the slot holds an object with one number.
        SUM.fetch_add(unsafe { root.read().unwrap().as_ptr(8).cast::<u64>().read() }, Relaxed);
    }
    // SAFETY: the heap keeps the descriptor, and each object is rooted before the next safepoint.
    each_way(|lab, m| unsafe {
        let counted =
            lab.heap.as_raw().define(TypeDescriptor::record("Counted", 8).unwrap().with_finalizer(add));
        let movable = m.as_raw_mut().alloc(counted, 0).unwrap();
        movable.as_ptr(8).cast::<u64>().write(1);
        let movable = root_raw(m, movable);
        let fixed = m.as_raw_mut().alloc_fixed(counted, 0).unwrap();
        fixed.as_ptr(8).cast::<u64>().write(10);
        lab.settle(m);
        drop(movable);
        lab.collect(m);
        m.run_finalizers();
        assert_eq!(SUM.swap(0, Relaxed), 1);
        m.as_raw().free_fixed(fixed);
        m.collect(Full);
        m.run_finalizers();
        assert_eq!(SUM.swap(0, Relaxed), 10);
    });
}

#[test]
fn a_resurrected_object_is_whole_and_is_finalized_again_only_on_request() {
    each_way(|lab, m| {
        let (list, (revived, report)) = (List::young(m, 50).head, mpsc::channel());
        let weak = m.root(Weak::new(m, list.get(m)).unwrap());
        let phantom = m.root(Phantom::new(m, list.get(m)).unwrap());
        let resurrect = |m: &Mutator, object: &coppice_gc::Root<Cell>| {
            let revived = revived.clone();
            m.add_finalizer(object.get(m), move |m, this| revived.send(m.root(this.get(m))).unwrap());
        };
        resurrect(m, &list);
        lab.settle(m);
        drop(list);
        lab.collect(m);
        for again in [true, false] {
            m.run_finalizers();
            let list = report.try_recv().unwrap();
            KINDS.into_iter().for_each(|kind| m.collect(kind));
            List::check_from(m, Some(list.get(m)), 50);
            assert!(weak.get(m).is_cleared(m) && !phantom.get(m).is_cleared(m));
            if again {
                resurrect(m, &list);
            }
            drop(list);
            m.collect(Full);
        }
        m.run_finalizers();
        assert!(report.try_recv().is_err() && phantom.get(m).is_cleared(m));
    });
}

/// Lets an object die, and returns where its finalizer reports the thread that it runs on.
fn doom(m: &mut Mutator) -> mpsc::Receiver<thread::Thread> {
    let (ran, report) = mpsc::channel();
    m.add_finalizer(m.alloc(0_u64).unwrap(), move |_, _| ran.send(thread::current()).unwrap());
    m.collect(Scavenge);
    report
}

#[test]
fn finalizers_run_unasked_on_their_own_thread() {
    with_heap(unhurried(), |_, m| {
        let report = doom(m);
        assert_eq!(m.blocking(move || report.recv()).unwrap().name(), Some("coppice-finalizer"));
    });
}

#[test]
fn with_no_thread_finalizers_run_at_the_next_safepoint() {
    with_heap(serial(), |_, m| {
        let report = doom(m);
        m.safepoint();
        assert_eq!(report.try_recv().unwrap().id(), thread::current().id());
    });
}

/// The other thread finds this one running finalizers, so it leaves its own to it.
#[test]
fn with_no_thread_a_finalizer_that_comes_due_meanwhile_runs_at_the_runners_next_safepoint() {
    with_heap(serial(), |heap, m| {
        let (other, (found, reports)) = (heap.clone(), mpsc::channel());
        m.add_finalizer(m.alloc(0_u64).unwrap(), move |m, _| {
            let report = m.blocking(|| thread::spawn(move || other.enter(doom)).join().unwrap());
            found.send(report).unwrap();
        });
        // On a thread of its own, so that this one has no poll pending.
        let collect = || heap.enter(|m| m.collect(Scavenge));
        m.blocking(|| thread::scope(|scope| scope.spawn(collect).join().unwrap()));
        m.run_finalizers();
        m.safepoint();
        assert_eq!(reports.try_recv().unwrap().try_recv().unwrap().id(), thread::current().id());
    });
}

#[test]
fn manual_finalizers_wait_to_be_asked() {
    for concurrent in [false, true] {
        with_heap(unhurried().concurrent(concurrent).manual_finalizers(), |_, m| {
            let report = doom(m);
            churn(m, 4 * MIB);
            finish_cycle(m);
            assert!(report.try_recv().is_err());
            m.run_finalizers();
            assert_eq!(report.try_recv().unwrap().id(), thread::current().id());
        });
    }
}

#[test]
fn a_panic_stops_neither_the_other_finalizers_nor_the_heap() {
    each_config(config(), |config, seed| {
        with_heap(config, |_, m| {
            let ran = Arc::new(AtomicU64::new(0));
            for value in 0..9_u64 {
                let ran = ran.clone();
                m.add_finalizer(m.alloc(value).unwrap(), move |m, this| {
                    ran.fetch_add(1, Relaxed);
                    match *this.get(m) % 3 {
                        0 => std::panic::resume_unwind(Box::new("inside the heap")),
                        1 => m.blocking(|| std::panic::resume_unwind(Box::new("outside it"))),
                        _ => m.run_finalizers(),
                    }
                });
            }
            m.collect(KINDS[seed as usize % 4]);
            m.run_finalizers();
            m.collect(Full);
            assert_eq!(ran.load(Relaxed), 9);
        });
    });
}

#[test]
fn dropping_the_heap_drops_values_and_runs_no_finalizer() {
    let log = Log::default();
    with_heap(serial().manual_finalizers(), |_, m| {
        let _kept = file(m, &log);
        drop(file(m, &log));
        m.collect(Scavenge);
        drop(file(m, &log));
    });
    assert_eq!(*log.lock().unwrap(), ["dropped"; 3]);
}

#[test]
fn a_finalizer_may_drop_the_heaps_last_handle() {
    let (heap, log) = (Heap::new(unhurried()).unwrap(), Log::default());
    let (give, take) = mpsc::channel::<Heap>();
    let _kept = heap.enter(|m| {
        let seen = log.clone();
        m.add_finalizer(m.alloc_str("still here").unwrap(), move |m, this| {
            drop(m.blocking(move || take.recv()));
            KINDS.into_iter().for_each(|kind| m.collect(kind));
            seen.lock().unwrap().push(this.get(m).to_string());
        });
        let kept = file(m, &log);
        m.collect(Scavenge);
        kept
    });
    give.send(heap).unwrap();
    wait_until(|| log.lock().unwrap().len() == 2);
    assert_eq!(*log.lock().unwrap(), ["still here", "dropped"]);
}
