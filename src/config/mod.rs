//! Settings: what the program asked for, overridden by `COPPICE_*` variables, checked and completed.
//!
//! A new setting is a row in `table`, a builder method here and a field of [`Settings`].

mod error;
mod input;
mod resolve;
mod table;
#[cfg(test)]
mod tests;
mod text;

use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;
use std::sync::Once;
use std::time::Duration;

pub use error::ConfigError;
pub(crate) use resolve::Settings;
use table::Setting;
use text::Size;

/// The settings of a heap. Sizes are in bytes.
///
/// Each setting has an environment variable, `COPPICE_` and the method's name in capitals, which overrides
/// the method unless [`ignore_env`](Self::ignore_env) is called. Values are checked when the heap is made.
/// Whatever is not given gets a default that fits what is.
///
/// ```
/// use coppice_gc::{Config, Heap};
///
/// let heap = Heap::new(Config::default().max_heap(64 << 20))?;
/// # drop(heap);
/// # Ok::<(), coppice_gc::HeapError>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Config {
    /// By variable name. Kept as text, so that one parser checks both the builder and the environment.
    values: BTreeMap<&'static str, String>,
    ignore_env: bool,
    manual_finalizers: bool,
}

impl Config {
    /// Sets the hard limit on all spaces and the copy reserve, from 4 MiB to 4 TiB.
    ///
    /// The default is half of the machine's or the container's memory, at most 32 GiB.
    pub fn max_heap(self, bytes: usize) -> Self {
        self.set(&table::MAX_HEAP, Size(bytes))
    }

    /// Sets the size that the heap tries to stay under by collecting sooner, from 4 MiB to the hard limit,
    /// which is the default.
    ///
    /// The heap grows past it rather than fail. [`Heap::set_soft_max_heap`](crate::Heap::set_soft_max_heap)
    /// changes it while the program runs.
    pub fn soft_max_heap(self, bytes: usize) -> Self {
        self.set(&table::SOFT_MAX_HEAP, Size(bytes))
    }

    /// Fixes the size of both semi-spaces together, from 2 MiB to half of the hard limit, and at least four
    /// regions. It is smaller only while the memory bound leaves no room. By default it adapts to the pause
    /// target and to the number of threads.
    pub fn nursery(self, bytes: usize) -> Self {
        self.set(&table::NURSERY, Size(bytes))
    }

    /// Fixes how many scavenges an object survives in the nursery before it is tenured, from 0 (tenure at
    /// the first scavenge) to 14. By default it adapts.
    pub fn tenure_age(self, scavenges: u8) -> Self {
        self.set(&table::TENURE_AGE, scavenges)
    }

    /// Sets the most workers in a pause, the collecting thread included, from 1 to 256. The default is the
    /// number of cores, at most 64. No more than there are cores take part, unless the heap is verified.
    pub fn threads(self, workers: usize) -> Self {
        self.set(&table::THREADS, workers)
    }

    /// Sets the pause length to aim for, from 100 µs to 10 s. The default is 5 ms.
    pub fn pause_target(self, target: Duration) -> Self {
        self.set(&table::PAUSE_TARGET, format!("{target:?}"))
    }

    /// Sets the size of a region: a power of two from 32 KiB to 32 MiB, at most 1/16 of the hard limit.
    /// Objects over half a region are large, and are never copied.
    ///
    /// The default is 1/256 of the hard limit, rounded down to a power of two, within 32 KiB to 256 KiB.
    pub fn region_size(self, bytes: usize) -> Self {
        self.set(&table::REGION_SIZE, Size(bytes))
    }

    /// Sets the largest thread-local heap handed to a mutator, from 1 KiB to a region. It is rounded up to
    /// a multiple of 8. The default is 64 KiB for each running thread, up to half a region.
    pub fn tlh_size(self, bytes: usize) -> Self {
        self.set(&table::TLH_SIZE, Size(bytes))
    }

    /// Asks for transparent huge pages past the heap's first few MiB. On by default.
    pub fn huge_pages(self, on: bool) -> Self {
        self.set(&table::HUGE_PAGES, on)
    }

    /// Faults in the whole hard limit at the start, never gives pages back, and uses all of it before
    /// growth starts a mark. The limit must fit in the machine's or the container's memory. Off by default.
    pub fn pretouch(self, on: bool) -> Self {
        self.set(&table::PRETOUCH, on)
    }

    /// Prints a line per collection on standard error. Off by default.
    pub fn log(self, on: bool) -> Self {
        self.set(&table::LOG, on)
    }

    /// Writes a line of JSON per collection to the file at `path`. Needs the `diagnostics` feature.
    ///
    /// `%p` in the path stands for the process's id. If several heaps of one process are given `gc.jsonl`, the
    /// second writes `gc.2.jsonl`, and so on.
    pub fn stats(self, path: impl AsRef<Path>) -> Self {
        self.set_path(&table::STATS, path.as_ref())
    }

    /// Samples allocations, and writes a pprof profile to the file at `path` when the heap is dropped. The path
    /// is treated as in [`stats`](Self::stats). Needs the `diagnostics` feature.
    pub fn profile(self, path: impl AsRef<Path>) -> Self {
        self.set_path(&table::PROFILE, path.as_ref())
    }

    /// Samples an allocation once in `bytes` on average, from 1 KiB to 1 GiB. By default nothing is sampled,
    /// or with a [`profile`](Self::profile) the interval is the TLH size. Needs the `diagnostics` feature.
    pub fn sample_interval(self, bytes: usize) -> Self {
        self.set(&table::SAMPLE_INTERVAL, Size(bytes))
    }

    /// Counts every allocation, so that [`Heap::allocation_sites`](crate::Heap::allocation_sites) and the
    /// profile are exact. Each allocation then takes the slow path. Off by default.
    pub fn count_allocations(self, on: bool) -> Self {
        self.set(&table::COUNT_ALLOCATIONS, on)
    }

    /// Checks the whole heap around each collection and poisons freed memory. Off by default.
    pub fn verify(self, on: bool) -> Self {
        self.set(&table::VERIFY, on)
    }

    /// Collects at every `period`th safepoint, rotating through all kinds of collection. The default, 0,
    /// is off.
    pub fn stress(self, period: u64) -> Self {
        self.set(&table::STRESS, period)
    }

    /// Marks on a background thread. On by default.
    ///
    /// When off, allocating threads do all the marking, in increments. The workers of a pause are governed
    /// by [`threads`](Self::threads) either way.
    pub fn concurrent(self, on: bool) -> Self {
        self.set(&table::CONCURRENT, on)
    }

    /// Lets a scavenge tenure objects where they are. On by default. When off, the scavenger only copies.
    pub fn promote_in_place(self, on: bool) -> Self {
        self.set(&table::PROMOTE_IN_PLACE, on)
    }

    /// Writes a heap snapshot, for Chrome DevTools, to the file at `path` when memory first runs out. Until then
    /// the file is neither made nor changed. Needs the `diagnostics` feature.
    ///
    /// `%p` in the path stands for the process's id.
    pub fn snapshot_on_oom(self, path: impl AsRef<Path>) -> Self {
        self.set_path(&table::SNAPSHOT_ON_OOM, path.as_ref())
    }

    /// Keeps finalizers and drops in a queue until [`Mutator::run_finalizers`](crate::Mutator::run_finalizers)
    /// is called, so that they run on a thread and at a time of the embedder's choosing. It changes what a
    /// program means, so it has no variable.
    pub fn manual_finalizers(mut self) -> Self {
        self.manual_finalizers = true;
        self
    }

    /// Sets what the method called `name` sets, from text written as for its variable. This suits a runtime's
    /// command line. It fails if there is no such setting.
    ///
    /// ```
    /// let config = coppice_gc::Config::default().setting("max_heap", "64M")?;
    /// assert!(config.setting("maxheap", "64M").unwrap_err().to_string().ends_with("did you mean max_heap?"));
    /// # Ok::<(), coppice_gc::ConfigError>(())
    /// ```
    pub fn setting(mut self, name: &str, value: &str) -> Result<Self, ConfigError> {
        self.values.insert(input::variable_of(name)?, value.to_owned());
        Ok(self)
    }

    /// Ignores every `COPPICE_*` variable, so that only this builder and the defaults count.
    pub fn ignore_env(mut self) -> Self {
        self.ignore_env = true;
        self
    }

    fn set<T>(mut self, setting: &Setting<T>, value: impl ToString) -> Self {
        self.values.insert(setting.row.name, value.to_string());
        self
    }

    /// A program that passes a path means a file, even one named `off`.
    fn set_path<T>(self, setting: &Setting<T>, path: &Path) -> Self {
        let is_word = path.to_str().is_some_and(|text| text::switch(text.trim()) == Some(false));
        self.set(setting, format_args!("{}{}", if is_word { "./" } else { "" }, path.display()))
    }

    /// Resolves against this process's environment and this machine.
    pub(crate) fn resolve(&self) -> Result<Settings, ConfigError> {
        static WARNED: Once = Once::new();

        let (settings, warnings) =
            resolve::resolve(self, std::env::vars_os(), crate::os::memory_limit, crate::os::cores());
        if !warnings.is_empty() {
            WARNED.call_once(|| {
                for warning in warnings {
                    // `eprintln!` would panic if standard error is a closed pipe.
                    let _ = writeln!(std::io::stderr(), "coppice-gc: warning: {warning}");
                }
            });
        }
        settings
    }
}
