/// Bytes that the collector has from Rust's allocator, outside the heap's limit. They are worked out from the lengths
/// of its lists, and leave out what each thread has added since the last pause.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct SideMemory {
    /// Persistent roots and pins, and the copies that marks read of root stacks and tracked ranges.
    pub roots: usize,
    /// What follows each object that has a `Drop`, a finalizer, a weak root or a monitor.
    pub watches: usize,
    /// The monitors themselves.
    pub monitors: usize,
    /// The intern tables that serve this heap.
    pub intern_tables: usize,
    /// Values that wait to be dropped, and finalizers that are due, with the objects that are kept for them.
    pub clean_up: usize,
    /// The barrier's log, and the grey objects and changed slots that wait for slices.
    pub queues: usize,
}

impl SideMemory {
    /// The sum of the parts.
    pub fn total(&self) -> usize {
        self.roots + self.watches + self.monitors + self.intern_tables + self.clean_up + self.queues
    }
}
