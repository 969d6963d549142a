//! The side table that gives any object a monitor, and forgets it when the object dies.

use std::collections::{HashMap, VecDeque};
use std::thread::ThreadId;

use crate::collect::roots::{RootCell, Roots};
use crate::object::ObjectRef;
use crate::space::Regions;
use crate::sync::{Arc, AtomicUsize, Child, Condvar, Mutex, Ordering};

/// Each grows on its own, so no insertion moves many entries.
const SHARDS: usize = 32;

/// A shard with room for no more than this is not worth shrinking.
const KEPT: usize = 256;

#[derive(Default)]
pub(crate) struct MonitorState {
    pub owner: Option<ThreadId>,
    pub depth: usize,
    /// Threads that have not been notified, longest waiting first.
    pub waiters: VecDeque<ThreadId>,
}

pub(crate) struct MonitorEntry {
    /// Weak.
    pub(super) object: Arc<RootCell>,
    identity: usize,
    pub state: Mutex<MonitorState>,
    pub released: Condvar,
    pub notified: Condvar,
}

/// Keyed by identity, which survives moves but which two objects may share.
#[derive(Default)]
pub(crate) struct Monitors {
    shards: [Mutex<HashMap<usize, Vec<Arc<MonitorEntry>>>>; SHARDS],
    /// Only reported, so relaxed.
    len: AtomicUsize,
}

impl Monitors {
    fn shard(&self, identity: usize) -> &Mutex<HashMap<usize, Vec<Arc<MonitorEntry>>>> {
        &self.shards[(identity >> 4 ^ identity >> 8 ^ identity >> 12) % SHARDS]
    }

    pub fn len(&self) -> usize {
        self.len.load(Ordering::Relaxed)
    }

    pub fn bytes(&self) -> usize {
        let buckets: usize = self.shards.iter().map(|shard| shard.lock().capacity()).sum();
        buckets * size_of::<(usize, Vec<()>)>()
            + self.len() * (size_of::<MonitorEntry>() + 3 * size_of::<usize>())
    }

    /// Only while the world is stopped. A monitor whose owner vanishes stays locked, as a mutex would.
    pub fn hold_for_fork(&self) -> impl FnOnce(&Child) {
        let mut held = Vec::new();
        for shard in &self.shards {
            held.extend(shard.lock().values().flatten().map(|entry| {
                // SAFETY: only a thread in the heap removes an entry from the table.
                let entry = unsafe { &*Arc::as_ptr(entry) };
                (entry, entry.state.lock())
            }));
        }
        move |child| {
            for (entry, mut state) in held {
                state.waiters.clear();
                entry.released.forget_waiters(child);
                entry.notified.forget_waiters(child);
            }
        }
    }

    pub(super) fn remove(&self, entry: &Arc<MonitorEntry>) {
        let mut shard = self.shard(entry.identity).lock();
        let entries = shard.get_mut(&entry.identity).expect("a watched monitor is in the table");
        entries.retain(|other| !Arc::ptr_eq(other, entry));
        if entries.is_empty() {
            shard.remove(&entry.identity);
        }
        if shard.capacity() > 8 * shard.len() + KEPT {
            shard.shrink_to_fit();
        }
        self.len.fetch_sub(1, Ordering::Relaxed);
    }

    /// The object's monitor, and whether this call made it, so that it needs a watch.
    /// It compares addresses only, so it revives nothing.
    pub fn get_or_add(
        &self,
        regions: Regions,
        roots: &Roots,
        object: ObjectRef,
    ) -> (Arc<MonitorEntry>, bool) {
        let identity = regions.identity(object);
        let mut shard = self.shard(identity).lock();
        let entries = shard.entry(identity).or_insert_with(|| Vec::with_capacity(1));
        if let Some(entry) = entries.iter().find(|entry| entry.object.slot().load() == regions.encode(object))
        {
            return (Arc::clone(entry), false);
        }
        let entry = Arc::new(MonitorEntry {
            object: roots.cell(object),
            identity,
            state: Mutex::default(),
            released: Condvar::default(),
            notified: Condvar::default(),
        });
        entries.push(Arc::clone(&entry));
        drop(shard);
        self.len.fetch_add(1, Ordering::Relaxed);
        (entry, true)
    }
}
