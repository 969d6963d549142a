//! Who allocated what: the heap's named sites, and the tallies that each thread's sampler fills.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, Write};
use std::panic::Location;
use std::time::Duration;

use crate::config::Settings;
use crate::heap_id::HeapId;
use crate::object::TypeDescriptor;
use crate::output::write_profile;
use crate::stats::{SiteName, StackStats};
use crate::sync::{Arc, Mutex};

/// A place in an interpreted program, to which allocations can be charged. [`Heap::site`](crate::Heap::site)
/// makes one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Site {
    pub(crate) heap: HeapId,
    pub(super) index: usize,
}

/// Which allocations are recorded.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Mode {
    Off,
    All,
    /// One in this many bytes, on average.
    Sampled(usize),
}

/// The sums of the weights of one stack's samples of one type.
#[derive(Clone)]
struct Tally {
    type_name: Arc<str>,
    /// Stands in for the stack if that is empty.
    caller: &'static Location<'static>,
    count: u64,
    bytes: u64,
    /// What rounding has left of the weights, which are seldom whole.
    fraction: f64,
}

/// One thread's tallies. The key is the descriptor's address or its serial made odd, the caller's or zero, then the sites' indices.
#[derive(Clone, Default)]
pub(super) struct Tallies {
    by_key: HashMap<Box<[usize]>, Tally>,
    /// Reused, so that a known stack allocates nothing.
    key: Vec<usize>,
}

impl Tallies {
    /// Counts an object of `size` bytes `weight` times.
    pub fn add(
        &mut self,
        descriptor: &TypeDescriptor,
        caller: &'static Location<'static>,
        stack: &[Site],
        size: usize,
        weight: f64,
    ) {
        let Self { by_key, key } = self;
        key.clear();
        key.push(if descriptor.serial == 0 {
            std::ptr::from_ref(descriptor).addr()
        } else {
            2 * descriptor.serial + 1
        });
        key.push(if stack.is_empty() { std::ptr::from_ref(caller).addr() } else { 0 });
        key.extend(stack.iter().map(|site| site.index));
        let tally = match by_key.get_mut(&key[..]) {
            Some(tally) => tally,
            None => by_key.entry(key[..].into()).or_insert(Tally {
                type_name: descriptor.name().into(),
                caller,
                count: 0,
                bytes: 0,
                fraction: 0.5,
            }),
        };
        let count = tally.fraction + weight;
        tally.count += count as u64;
        tally.fraction = count - count as u64 as f64;
        tally.bytes += (weight * size as f64 + 0.5) as u64;
    }
}

#[derive(Default)]
struct Sites {
    names: Vec<Arc<SiteName>>,
    indices: HashMap<Arc<SiteName>, usize>,
}

pub(crate) struct Profiler {
    pub(super) heap: HeapId,
    pub(super) mode: Mode,
    sites: Mutex<Sites>,
    /// One for each thread record, so they outlive their threads. Only a reader contends for one's lock.
    threads: Mutex<Vec<Arc<Mutex<Tallies>>>>,
}

impl Profiler {
    pub fn new(heap: HeapId, settings: &Settings) -> Self {
        let mode = match settings.sample_interval {
            _ if settings.count_allocations => Mode::All,
            Some(interval) => Mode::Sampled(interval),
            None => Mode::Off,
        };
        Self { heap, mode, sites: Mutex::default(), threads: Mutex::default() }
    }

    /// Tallies for a new thread record, and how many came before.
    pub(super) fn add_thread(&self) -> (Arc<Mutex<Tallies>>, usize) {
        let (tallies, mut threads) = (Arc::default(), self.threads.lock());
        threads.push(Arc::clone(&tallies));
        (tallies, threads.len() - 1)
    }

    /// All threads' tallies. They are merged by name, since one type or caller can have several addresses.
    pub fn stacks(&self) -> Vec<StackStats> {
        let threads = self.threads.lock().clone();
        let tallies: Vec<_> = threads.iter().map(|tallies| tallies.lock().by_key.clone()).collect();
        // After the tallies, so that it has every site that they mention.
        let names = self.sites.lock().names.clone();
        let mut sums = BTreeMap::<_, (u64, u64)>::new();
        for (key, tally) in tallies.into_iter().flatten() {
            let frames = match &key[2..] {
                [] => {
                    let (file, line) = (tally.caller.file().to_owned(), tally.caller.line());
                    vec![Arc::new(SiteName { name: tally.caller.to_string(), file, line })]
                }
                sites => sites.iter().map(|&index| Arc::clone(&names[index])).collect(),
            };
            let (count, bytes) = sums.entry((frames, tally.type_name)).or_default();
            *count += tally.count;
            *bytes += tally.bytes;
        }
        (sums.into_iter())
            .map(|((frames, name), (count, bytes))| StackStats {
                frames,
                type_name: name.to_string(),
                count,
                bytes,
            })
            .collect()
    }

    pub fn site(&self, name: SiteName) -> Site {
        let Sites { names, indices } = &mut *self.sites.lock();
        let index = *indices.entry(Arc::new(name)).or_insert_with_key(|name| {
            names.push(Arc::clone(name));
            names.len() - 1
        });
        Site { heap: self.heap, index }
    }

    /// `age` is the heap's. It drops `guard` once it needs no more locks, and before it uses `out`.
    pub fn write(&self, age: Duration, guard: impl Sized, out: &mut dyn Write) -> io::Result<()> {
        let interval = match self.mode {
            Mode::Sampled(interval) => interval,
            Mode::All => 1,
            Mode::Off => {
                let advice = "this heap records no allocations: set COPPICE_PROFILE, COPPICE_SAMPLE_INTERVAL or \
                              COPPICE_COUNT_ALLOCATIONS";
                return Err(io::Error::new(io::ErrorKind::Unsupported, advice));
            }
        };
        let stacks = self.stacks();
        drop(guard);
        write_profile(&stacks, interval, age, out)
    }
}
