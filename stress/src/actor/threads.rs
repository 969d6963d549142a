//! Operations that lock, wait, leave the heap and start threads.

use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Duration;

use coppice_gc::raw::RawMutator;

use super::Actor;
use crate::heap::{Cx, Hold, safe};
use crate::model::Fact;
use crate::plan::one_in;

impl Actor<'_> {
    /// Counts up in two steps with a safepoint between, which loses counts unless the monitor excludes.
    pub(super) fn use_monitor(&mut self, m: &mut RawMutator) {
        let cx = Cx::new(m);
        let object = if self.rng.bool() { self.board(cx) } else { self.pick(cx) };
        let (id, monitor, hold) = (object.id, object.monitor(), Hold::new(object, &mut self.rng));
        self.shard.facts.push(Fact::Locked(id));
        monitor.with(m, |m| {
            if one_in(&mut self.rng, 8) {
                monitor.wait(m, Some(Duration::from_micros(100))).expect("this thread holds it");
            }
            // Relaxed: the monitor is meant to order them.
            let count = id.kind().has_counter().then(|| hold.get(Cx::new(m)).counter().load(Relaxed));
            self.allocate_garbage(m);
            m.safepoint();
            let object = hold.get(Cx::new(m));
            if let Some(count) = count {
                object.counter().store(count + 1, Relaxed);
                self.shard.facts.push(Fact::Incremented(id));
            }
            assert!(object.monitor().notify_all().is_ok(), "{id:?} has got another monitor");
        });
        hold.release(Cx::new(m));
    }

    pub(super) fn use_mutex(&mut self, m: &mut RawMutator) {
        let _held = safe(m).map(|m| self.stage.lock.lock(m));
        self.allocate_garbage(m);
    }

    pub(super) fn block(&mut self, m: &mut RawMutator) {
        m.blocking(|| match self.rng.u8(..3) {
            0 => thread::yield_now(),
            1 => thread::sleep(Duration::from_micros(self.rng.u64(..300))),
            _ => self.stage.heap.enter(|m| self.operate(m, 30)),
        });
    }

    /// Goes on for a while on a new thread.
    pub(super) fn change_thread(&mut self, m: &mut RawMutator) {
        let body = || {
            self.stage.hooks.install();
            self.stage.heap.enter(|m| self.operate(m, 100));
        };
        m.blocking(|| thread::scope(|threads| _ = threads.spawn(body)));
    }
}
