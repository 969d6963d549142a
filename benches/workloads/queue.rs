//! One thread produces 1 KiB messages, and another keeps each for a window of later ones.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};

use coppice_gc::{AllocError, Field, Gc, Heap, Mutator, Root, Trace};

use crate::runner::{Outcome, Runner, Size, on_threads};

const RING: usize = 1024;
const BATCH: usize = 64;

#[derive(Trace)]
struct Message {
    body: Field<[u8]>,
    seq: u64,
}

/// On a cache line of its own. Stored with release and loaded with acquire.
#[derive(Default)]
#[repr(align(128))]
struct Counter(AtomicUsize);

struct Channel {
    ring: Root<[Field<Message>]>,
    messages: usize,
    produced: Counter,
    consumed: Counter,
    /// One side ran out of memory, so the other must not wait for it.
    failed: AtomicBool,
}

impl Channel {
    fn wait(&self, m: &mut Mutator, counter: &Counter, least: usize) -> Outcome<()> {
        while counter.0.load(Acquire) < least {
            if self.failed.load(Relaxed) {
                return Err(AllocError::OutOfMemory);
            }
            m.safepoint();
            std::thread::yield_now();
        }
        Ok(())
    }

    fn produce(&self, m: &mut Mutator) -> Outcome<Runner> {
        let mut r = Runner::new(5);
        r.repeat(m, self.messages / BATCH, 8, |r, m, batch| {
            let end = (batch + 1) * BATCH;
            self.wait(m, &self.consumed, end.saturating_sub(RING))?;
            let ring = self.ring.get(m);
            for seq in end - BATCH..end {
                let body = Some(m.alloc_filled(1024, r.next() as u8)?);
                ring[seq % RING].set(m, Some(m.alloc(MessageInit { body, seq: seq as u64 })?));
            }
            self.produced.0.store(end, Release);
            Ok(())
        })?;
        Ok(r)
    }

    fn consume(&self, m: &mut Mutator, kept: usize) -> Outcome<Runner> {
        m.reserve(kept * size_of::<Field<Message>>())?;
        let window = m.root(m.alloc_array::<Field<Message>>(kept)?);
        let mut r = Runner::new(0);
        r.repeat(m, self.messages / BATCH, 8, |r, m, batch| {
            let end = (batch + 1) * BATCH;
            self.wait(m, &self.produced, end)?;
            let (ring, window) = (self.ring.get(m), window.get(m));
            for seq in end - BATCH..end {
                let message = ring[seq % RING].get(m).unwrap();
                ring[seq % RING].set(m, None);
                r.fold(digest(m, message));
                let place = &window[seq % kept];
                if let Some(oldest) = place.get(m) {
                    r.fold(digest(m, oldest));
                }
                place.set(m, Some(message));
            }
            self.consumed.0.store(end, Release);
            Ok(())
        })?;
        Ok(r)
    }
}

fn digest(m: &Mutator, message: Gc<'_, Message>) -> u64 {
    (message.seq << 8) + u64::from(message.body.get(m).unwrap()[message.seq as usize % 1024])
}

pub fn run(heap: &Heap, size: Size) -> Outcome<Vec<Runner>> {
    let (kept, messages) = size.pick((200_000, 4_096_000), (10_000, 204_800));
    let ring = heap.enter(|m| m.retry(|m| Ok(m.root(m.alloc_array(RING)?))))?;
    let channel = Channel {
        ring,
        messages,
        produced: Counter::default(),
        consumed: Counter::default(),
        failed: false.into(),
    };
    on_threads(heap, 2, |m, index| {
        let outcome = if index == 0 { channel.produce(m) } else { channel.consume(m, kept) };
        outcome.inspect_err(|_| channel.failed.store(true, Relaxed))
    })
}
