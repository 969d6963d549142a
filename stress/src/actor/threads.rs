//! Operations that lock, wait, leave the heap and start threads.

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use coppice_gc::Pinned;
use coppice_gc::raw::RawMutator;

use super::Actor;
use crate::heap::{Cx, Hold, safe};
use crate::model::Fact;
use crate::plan::{one_in, scaled};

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

    /// Blocks and enters again by the calls that bindings use.
    pub(super) fn block_without_closures(&mut self, m: &mut RawMutator) {
        // SAFETY: the stay nests within the blocking region, and `m` is not used meanwhile.
        unsafe {
            m.begin_blocking();
            let stay = self.stage.heap.stay();
            self.operate(&mut RawMutator::current().expect("the thread is in the heap"), 30);
            drop(stay);
            m.end_blocking();
        }
    }

    /// Reads a fixed and a pinned buffer from outside the heap, while other threads collect.
    pub(super) fn lend_buffers(&mut self, m: &mut RawMutator) {
        let Some(m) = safe(m) else { return };
        let (len, byte) = (scaled(&mut self.rng, 20_000), self.rng.u8(1..));
        let (Ok(young), Ok(mut fixed)) = (m.alloc_filled(len, byte), m.alloc_fixed_array::<AtomicU8>(len))
        else {
            return;
        };
        let pinned = m.pin(young);
        // Relaxed: only this thread uses it.
        fixed.iter().for_each(|it| it.store(byte, Relaxed));
        let new_len = scaled(&mut self.rng, 20_000);
        let new_len = Pinned::resize(&mut fixed, m, new_len).map_or(len, |()| new_len);
        self.spend((len + new_len) / 1000);
        self.operate(m.as_raw_mut(), 30);
        m.blocking(|| {
            let expected = (0..new_len).map(|index| if index < len { byte } else { 0 });
            assert!(fixed.iter().map(|it| it.load(Relaxed)).eq(expected), "a fixed buffer has changed");
            assert!(pinned.iter().copied().eq(std::iter::repeat_n(byte, len)), "a pinned buffer has changed");
        });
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
