//! Those of the runtime's own settings that have a meaning here.

use sysinfo::System;

use crate::runtime::Runtime;

/// The runtime leaves the rest of a container to its code, stacks and native memory.
const DEFAULT_HEAP_PERCENT: usize = 75;
const DEFAULT_HIGH_LOAD_PERCENT: usize = 90;
const DEFAULT_LARGE_OBJECT: usize = 85_000;

#[derive(Clone, Copy)]
pub struct Settings {
    /// The bytes of the machine, or of the container.
    pub memory: usize,
    pub hard_limit: Option<usize>,
    /// The use of `memory` from which the libraries trim their pools.
    pub high_load: usize,
    /// The size from which the runtime expects an object to be born in generation 2.
    pub large_object: usize,
}

impl Settings {
    pub fn read(runtime: Runtime) -> Self {
        let memory = runtime.setting(c"GCTotalPhysicalMemory", c"System.GC.TotalPhysicalMemory");
        let memory = memory.unwrap_or_else(coppice_host::memory_limit);
        let share = |percent: usize| (memory as u128 * percent.min(100) as u128 / 100) as usize;
        let sum = |keys: [_; 3]| {
            keys.into_iter()
                .filter_map(|(name, key)| runtime.setting(name, key))
                .reduce(usize::saturating_add)
        };
        // Each of the runtime's three heaps can have a limit. Here they are one heap.
        let bytes = sum([
            (c"GCHeapHardLimitSOH", c"System.GC.HeapHardLimitSOH"),
            (c"GCHeapHardLimitLOH", c"System.GC.HeapHardLimitLOH"),
            (c"GCHeapHardLimitPOH", c"System.GC.HeapHardLimitPOH"),
        ]);
        let percent = sum([
            (c"GCHeapHardLimitSOHPercent", c"System.GC.HeapHardLimitSOHPercent"),
            (c"GCHeapHardLimitLOHPercent", c"System.GC.HeapHardLimitLOHPercent"),
            (c"GCHeapHardLimitPOHPercent", c"System.GC.HeapHardLimitPOHPercent"),
        ]);
        let hard_limit = bytes
            .or(percent.map(share))
            .or_else(|| runtime.setting(c"GCHeapHardLimit", c"System.GC.HeapHardLimit"))
            .or_else(|| {
                runtime.setting(c"GCHeapHardLimitPercent", c"System.GC.HeapHardLimitPercent").map(share)
            });
        let high_load = runtime.setting(c"GCHighMemPercent", c"System.GC.HighMemoryPercent");
        let large_object = runtime.setting(c"GCLOHThreshold", c"System.GC.LOHThreshold");
        Self {
            memory,
            hard_limit,
            high_load: share(high_load.unwrap_or(DEFAULT_HIGH_LOAD_PERCENT)),
            large_object: large_object.unwrap_or(0).max(DEFAULT_LARGE_OBJECT),
        }
    }

    pub fn heap_limit(&self) -> usize {
        self.hard_limit.unwrap_or(self.memory / 100 * DEFAULT_HEAP_PERCENT)
    }

    /// The bytes of `memory` that are in use now.
    pub fn memory_load(&self) -> usize {
        let Ok(mut system) = System::new() else { return 0 };
        system.refresh_memory();
        let container = system.cgroup_limits().filter(|limits| limits.total_memory < system.total_memory());
        (container.map_or(system.used_memory(), |limits| limits.rss) as usize).min(self.memory)
    }
}
