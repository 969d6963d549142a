//! Fills in defaults and checks settings against each other. Nothing here touches the process.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use super::input::{Given, Input, Source};
use super::table::{self, MIN_HEAP, MIN_REGION, Setting};
use super::text::{G, K, Size};
use super::{Config, ConfigError};

const MIN_HEAP_REGIONS: usize = 16;
const MIN_NURSERY_REGIONS: usize = 4;

/// Checked and complete settings. [`Config`] says what each means.
#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub max_heap: usize,
    pub soft_max_heap: usize,
    /// `None` adapts.
    pub nursery: Option<usize>,
    /// `None` adapts.
    pub tenure_age: Option<u8>,
    pub threads: usize,
    /// The cores this process may use, whatever `threads` is.
    pub cores: usize,
    pub pause_target: Duration,
    pub region_size: usize,
    pub tlh_size: usize,
    /// If not, `tlh_size` is for one thread, and the policy adapts it.
    pub tlh_is_fixed: bool,
    pub huge_pages: bool,
    pub pretouch: bool,
    pub log: bool,
    pub stats: Option<PathBuf>,
    pub profile: Option<PathBuf>,
    /// `None` takes no samples.
    pub sample_interval: Option<usize>,
    pub count_allocations: bool,
    pub verify: bool,
    pub stress: u64,
    pub concurrent: bool,
    pub promote_in_place: bool,
    #[cfg_attr(not(feature = "diagnostics"), expect(dead_code, reason = "it is then always `None`"))]
    pub snapshot_on_oom: Option<PathBuf>,
    pub manual_finalizers: bool,
}

/// Returns the warnings even with an error, since a misspelt name may be its cause. `memory` is a function
/// because asking costs time that most configurations need not spend.
pub(super) fn resolve(
    config: &Config,
    variables: impl IntoIterator<Item = (OsString, OsString)>,
    memory: impl Fn() -> usize,
    cores: usize,
) -> (Result<Settings, ConfigError>, Vec<String>) {
    let input = Input::new(config, variables);
    (settings(&input, memory, cores, config.manual_finalizers), input.warnings)
}

fn settings(
    input: &Input,
    memory: impl Fn() -> usize,
    cores: usize,
    manual_finalizers: bool,
) -> Result<Settings, ConfigError> {
    let heap = input.given(&table::MAX_HEAP)?;
    let soft = input.given(&table::SOFT_MAX_HEAP)?;
    let nursery = input.given(&table::NURSERY)?;
    let region = input.given(&table::REGION_SIZE)?;
    let tlh = input.given(&table::TLH_SIZE)?;
    let pretouch = input.given(&table::PRETOUCH)?.filter(|given| given.value);

    let tlh_need = Need::of(&tlh, usize::next_power_of_two);
    let region_need = Need::of(&region, |bytes| bytes);
    if let (Some(region), Some(need)) = (&region, tlh_need) {
        need.check(region, "the region size", "a thread-local heap must fit in a region")?;
    }
    // Without a region size, the thread-local heap decides how small a region can be.
    let least_region = region_need.or(tlh_need);
    let regions = |count: usize| least_region.map(|need| Need { bytes: need.bytes * count, ..need });
    let why = if region.is_some() { "" } else { ", each large enough for a thread-local heap" };

    if let (Some(nursery), Some(need)) = (&nursery, regions(MIN_NURSERY_REGIONS)) {
        need.check(nursery, "the nursery", &format!("it must hold {MIN_NURSERY_REGIONS} regions{why}"))?;
    }

    let heap_needs = [
        (Need::of(&soft, |bytes| bytes), "the soft limit cannot be above it"),
        (Need::of(&nursery, |bytes| 2 * bytes), "the nursery can take only half of it"),
        (regions(MIN_HEAP_REGIONS), &format!("it must hold {MIN_HEAP_REGIONS} regions{why}")),
    ];
    let largest =
        heap_needs.iter().filter_map(|&(need, why)| Some((need?, why))).max_by_key(|(need, _)| need.bytes);
    let (max_heap, heap_source) = if let Some(heap) = &heap {
        if let Some((need, why)) = largest {
            need.check(heap, "the heap limit", why)?;
        }
        (heap.value, Some(&heap.source))
    } else {
        let default = (memory() / 2).clamp(MIN_HEAP, 32 * G);
        match largest {
            Some((need, _)) if need.bytes > default => (need.bytes, Some(need.source)),
            _ => (default, None),
        }
    };
    if let Some(pretouch) = &pretouch {
        check_pretouch(&pretouch.source, max_heap, heap_source, memory())?;
    }

    let region_size = region_need.map_or_else(
        || default_region(max_heap).max(tlh_need.map_or(0, |need| need.bytes)),
        |need| need.bytes,
    );
    let tlh_is_fixed = tlh.is_some();
    let tlh_size = tlh.map_or((region_size / 2).min(64 * K), |given| given.value);
    let profile = diagnostic(input, &table::PROFILE)?;
    Ok(Settings {
        manual_finalizers,
        snapshot_on_oom: diagnostic(input, &table::SNAPSHOT_ON_OOM)?,
        max_heap,
        soft_max_heap: soft.map_or(max_heap, |given| given.value),
        nursery: nursery.map(|given| given.value),
        tenure_age: input.value(&table::TENURE_AGE)?,
        threads: input.value(&table::THREADS)?.unwrap_or(cores.min(64)),
        cores,
        pause_target: input.value(&table::PAUSE_TARGET)?.unwrap_or(Duration::from_millis(5)),
        region_size,
        tlh_size,
        tlh_is_fixed,
        huge_pages: input.value(&table::HUGE_PAGES)?.unwrap_or(true),
        pretouch: pretouch.is_some(),
        log: input.value(&table::LOG)?.unwrap_or(false),
        stats: diagnostic(input, &table::STATS)?,
        sample_interval: diagnostic(input, &table::SAMPLE_INTERVAL)?.or(profile.as_ref().map(|_| tlh_size)),
        profile,
        count_allocations: input.value(&table::COUNT_ALLOCATIONS)?.unwrap_or(false),
        verify: input.value(&table::VERIFY)?.unwrap_or(false),
        stress: input.value(&table::STRESS)?.unwrap_or(0),
        concurrent: input.value(&table::CONCURRENT)?.unwrap_or(true),
        promote_in_place: input.value(&table::PROMOTE_IN_PLACE)?.unwrap_or(true),
    })
}

/// The value of a setting that needs the `diagnostics` feature.
fn diagnostic<V>(input: &Input, setting: &Setting<V>) -> Result<Option<V>, ConfigError> {
    match input.given(setting)? {
        Some(Given { source, .. }) if !cfg!(feature = "diagnostics") => Err(ConfigError::new(
            source.variable,
            format!(
                "{} is not allowed: coppice-gc was built without its `diagnostics` feature",
                source.shown
            ),
        )),
        given => Ok(given.map(|given| given.value)),
    }
}

/// Small enough for any allowed heap limit and nursery, so it needs no check.
fn default_region(max_heap: usize) -> usize {
    (1 << (max_heap / 256).ilog2()).clamp(MIN_REGION, 256 * K)
}

/// The room that a given value needs inside another size.
#[derive(Clone, Copy)]
struct Need<'a> {
    bytes: usize,
    source: &'a Source,
}

impl<'a> Need<'a> {
    fn of(given: &'a Option<Given<usize>>, room: fn(usize) -> usize) -> Option<Self> {
        given.as_ref().map(|given| Self { bytes: room(given.value), source: &given.source })
    }

    fn check(self, room: &Given<usize>, what: &str, why: &str) -> Result<(), ConfigError> {
        if self.bytes <= room.value {
            return Ok(());
        }
        let rule = format!("{what} must be at least {}, because {why}", Size(self.bytes));
        Err(conflict(self.source, &room.source, &rule))
    }
}

fn check_pretouch(
    pretouch: &Source,
    max_heap: usize,
    heap_source: Option<&Source>,
    memory: usize,
) -> Result<(), ConfigError> {
    if max_heap <= memory {
        return Ok(());
    }
    let rule = format!(
        "to be pretouched, the heap limit ({}) must fit in this process's memory ({})",
        Size(max_heap),
        Size(memory)
    );
    Err(match heap_source {
        Some(heap) => conflict(pretouch, heap, &rule),
        None => ConfigError::new(pretouch.variable, format!("{} is not allowed: {rule}", pretouch.shown)),
    })
}

/// Blames `first`, unless only `second` is from the environment: whoever runs the program can change that.
fn conflict(first: &Source, second: &Source, rule: &str) -> ConfigError {
    let (blamed, other) = if second.in_env && !first.in_env { (second, first) } else { (first, second) };
    ConfigError::new(blamed.variable, format!("{} conflicts with {}: {rule}", blamed.shown, other.shown))
}
