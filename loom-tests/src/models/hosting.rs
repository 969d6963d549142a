//! A host stops its own threads, after the collector has stopped those that are in a call. A thread that waits in a call
//! while the host counts it as running is a deadlock. One that runs during a pause is a race.

use crate::harness::{EITHER, Witness, check, check_waits, spawn_with};
use crate::shipped::hold::Hold;
use crate::shipped::safepoint::{Thread, World};
use crate::sync::{Arc, Condvar, Mutex, yield_now};

#[derive(Default)]
struct Suspension {
    is_requested: bool,
    running: usize,
}

struct Heap {
    world: World<()>,
    host: Mutex<Suspension>,
    changed: Condvar,
    /// Read by the host's threads and written by pauses, as an object is.
    pauses: Witness,
}

type Record = Arc<Thread<()>>;

impl Heap {
    fn new(running: usize) -> Arc<Self> {
        let host = Mutex::new(Suspension { is_requested: false, running });
        Arc::new(Self { world: World::new(), host, changed: Condvar::default(), pauses: Witness::default() })
    }

    fn change_host(&self, waits: impl Fn(&Suspension) -> bool, change: impl FnOnce(&mut Suspension)) {
        let mut host = self.host.lock();
        while waits(&host) {
            host = self.changed.wait(host);
        }
        change(&mut host);
        self.changed.notify_all();
    }

    fn begin_wait(&self) {
        self.change_host(|_| false, |host| host.running -= 1);
    }

    fn enter(&self, me: &Record) {
        if !me.try_enter() {
            self.world.enter(me, || {});
        }
    }

    /// The steps of `Collector::call`.
    fn call<R>(&self, me: &Record, body: impl FnOnce() -> R) -> R {
        self.begin_wait();
        self.enter(me);
        let result = body();
        self.change_host(|host| host.is_requested, |host| host.running += 1);
        self.world.leave(me);
        result
    }

    /// The steps of `Collector::allocate`. Returns the pauses so far. One more before it is used would free the object.
    fn allocate(&self, me: &Record) -> usize {
        if !me.try_enter() {
            return self.call(me, || self.pauses.get());
        }
        let pauses = self.pauses.get();
        self.world.leave(me);
        pauses
    }

    /// The steps of `lead`. False if another thread's pause came first.
    fn pause(&self, me: &Record) -> bool {
        let Some(_stopped) = self.world.try_stop(me, |_| {}) else {
            self.world.leave(me);
            self.world.enter(me, || {});
            return false;
        };
        self.change_host(|_| false, |host| host.is_requested = true);
        self.change_host(|host| host.running != 0, |_| self.pauses.bump());
        self.change_host(|_| false, |host| host.is_requested = false);
        true
    }

    fn register(&self) -> Record {
        self.world.register(String::new(), || ())
    }
}

#[test]
fn no_pause_comes_between_an_allocation_and_its_type() {
    check_waits(Some(3), [0, 1], || {
        let heap = Heap::new(1);
        let (mine, markers) = (heap.register(), heap.register());
        let marker = spawn_with(&heap, move |heap| {
            heap.enter(&markers);
            assert!(heap.pause(&markers));
            heap.world.leave(&markers);
        });
        let pauses = heap.allocate(&mine);
        assert_eq!(heap.pauses.get(), pauses);
        heap.begin_wait();
        marker.join().unwrap();
        pauses
    });
}

#[test]
fn two_of_the_hosts_threads_ask_for_a_pause() {
    check(Some(2), [[true, true], [true, false], [false, true]], || {
        let heap = Heap::new(2);
        let ask = |heap: &Heap, me: Record| {
            let has_led = heap.call(&me, || heap.pause(&me));
            assert!(heap.pauses.get() > 0);
            heap.begin_wait();
            has_led
        };
        let (first, second) = (heap.register(), heap.register());
        let other = spawn_with(&heap, move |heap| ask(heap, second));
        [ask(&heap, first), other.join().unwrap()]
    });
}

#[test]
fn no_collection_starts_by_itself_once_a_hold_has_begun() {
    check(None, EITHER, || {
        let shared = Arc::new((Hold::default(), Witness::default()));
        let other = spawn_with(&shared, |(hold, pauses)| hold.pass().map(|_pass| pauses.bump()).is_some());
        let (hold, pauses) = &*shared;
        hold.begin(yield_now);
        let before = pauses.get();
        let has_paused = other.join().unwrap();
        assert_eq!(pauses.get(), before);
        hold.end();
        assert!(hold.pass().is_some());
        has_paused
    });
}
