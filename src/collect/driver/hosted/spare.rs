//! Room that is kept back until memory runs out. A host reports that by an exception, whose handler allocates before it
//! can drop anything.

use crate::object::Span;
use crate::space::Memory;
use crate::sync::Mutex;

/// Enough to format and log an exception for the first time.
const MOST: usize = 2 << 20;

#[derive(Default)]
pub(super) struct Spare(Mutex<Option<Span>>);

impl Spare {
    /// Holds the room while over half of the heap is used. It counts as used, so a heap that is far from full has none.
    pub fn adjust(&self, memory: &Memory) {
        let (size, free) = (MOST.min(memory.limit() / 64), memory.free());
        if free > memory.limit() / 2 {
            self.release(memory);
        } else if free >= 4 * size.max(memory.regions.size()) {
            // With less free, a handler may still be using what was released.
            let mut held = self.0.lock();
            *held = held.or_else(|| memory.hold_run(size));
        }
    }

    pub fn release(&self, memory: &Memory) {
        self.0.lock().take().into_iter().for_each(|held| memory.let_go(held));
    }
}
