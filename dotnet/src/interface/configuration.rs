//! `GC.GetConfigurationVariables`. Programs index its result, so it has each name that the runtime's own collector has.

use std::ffi::{CStr, CString, c_char, c_void};

use crate::plugin::settings;
use crate::runtime::runtime;
use crate::table::This;

/// `GCConfigurationType`.
#[derive(Clone, Copy)]
#[repr(i32)]
pub enum Kind {
    Number = 0,
    Text = 1,
    Flag = 2,
}

/// Takes the context, a name, its key in `runtimeconfig.json`, the kind of the value, and the value.
type Show = extern "C" fn(*mut c_void, *const c_char, *const c_char, Kind, usize);

/// Those that are shown as the user gave them: the name, the key after `System.GC.`, and the kind.
const AS_GIVEN: [(&CStr, &str, Kind); 25] = [
    (c"GCPath", "Path", Kind::Text),
    (c"GCHeapHardLimitPercent", "HeapHardLimitPercent", Kind::Number),
    (c"GCHeapHardLimitSOH", "HeapHardLimitSOH", Kind::Number),
    (c"GCHeapHardLimitLOH", "HeapHardLimitLOH", Kind::Number),
    (c"GCHeapHardLimitPOH", "HeapHardLimitPOH", Kind::Number),
    (c"GCHeapHardLimitSOHPercent", "HeapHardLimitSOHPercent", Kind::Number),
    (c"GCHeapHardLimitLOHPercent", "HeapHardLimitLOHPercent", Kind::Number),
    (c"GCHeapHardLimitPOHPercent", "HeapHardLimitPOHPercent", Kind::Number),
    // The rest have no effect here.
    (c"RetainVM", "RetainVM", Kind::Flag),
    (c"NoAffinitize", "NoAffinitize", Kind::Flag),
    (c"GCCpuGroup", "CpuGroup", Kind::Flag),
    (c"GCLargePages", "LargePages", Kind::Flag),
    (c"MaxHeapCount", "MaxHeapCount", Kind::Number),
    (c"GCHeapAffinitizeMask", "HeapAffinitizeMask", Kind::Number),
    (c"GCHeapAffinitizeRanges", "HeapAffinitizeRanges", Kind::Text),
    (c"GCGen0MaxBudget", "Gen0MaxBudget", Kind::Number),
    (c"GCRegionRange", "RegionRange", Kind::Number),
    (c"GCRegionSize", "RegionSize", Kind::Number),
    (c"UOHWaitBGCSizeIncPercent", "UOHWaitBGCSizeIncPercent", Kind::Number),
    (c"GCConserveMem", "ConserveMemory", Kind::Number),
    (c"GCDynamicAdaptationMode", "DynamicAdaptationMode", Kind::Number),
    (c"GCDTargetTCP", "DTargetTCP", Kind::Number),
    (c"GCDGen0GrowthPercent", "DGen0GrowthPercent", Kind::Number),
    (c"GCDGen0GrowthMinFactor", "DGen0GrowthMinFactor", Kind::Number),
    (c"GCDGen0GrowthMaxFactor", "DGen0GrowthMaxFactor", Kind::Number),
];

fn joined(prefix: &str, key: &str) -> CString {
    CString::new([prefix, key].concat()).expect("no key has a zero byte")
}

pub extern "C" fn show_all(_: This, context: *mut c_void, show: Show) {
    let (settings, runtime) = (settings(), runtime());
    let show = |name: &CStr, key: &CStr, kind, value| show(context, name.as_ptr(), key.as_ptr(), kind, value);
    let high_load = (settings.high_load * 100).div_ceil(settings.memory);
    show(c"GCName", c"System.GC.Name", Kind::Text, c"coppice".as_ptr().expose_provenance());
    show(c"ServerGC", c"System.GC.Server", Kind::Flag, 0);
    show(c"ConcurrentGC", c"System.GC.Concurrent", Kind::Flag, 1);
    show(c"HeapCount", c"System.GC.HeapCount", Kind::Number, 1);
    show(c"GCHeapHardLimit", c"System.GC.HeapHardLimit", Kind::Number, settings.hard_limit.unwrap_or(0));
    show(c"GCHighMemPercent", c"System.GC.HighMemoryPercent", Kind::Number, high_load);
    show(c"LOHThreshold", c"System.GC.LOHThreshold", Kind::Number, settings.large_object);
    for (name, key, kind) in AS_GIVEN {
        // All but one have a variable that is named after the key.
        let variable = joined(if key.starts_with("UOH") { "" } else { "GC" }, key);
        let key = joined("System.GC.", key);
        let text;
        let value = match kind {
            Kind::Number => runtime.setting(&variable, &key).unwrap_or(0),
            Kind::Flag => runtime.flag_setting(&variable, &key).into(),
            Kind::Text => {
                text = runtime.text_setting(&variable, &key);
                text.as_ptr().expose_provenance()
            }
        };
        show(name, &key, kind, value);
    }
}
