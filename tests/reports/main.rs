//! What a heap reports about itself: totals, the log, spans, the statistics file and allocation sites.

#[path = "../common/mod.rs"]
mod common;

#[cfg(feature = "diagnostics")]
mod files;
mod log;
#[cfg(feature = "diagnostics")]
mod profile;
mod sites;
mod spans;
mod totals;

#[test]
#[cfg(not(feature = "diagnostics"))]
fn what_needs_the_feature_says_so() {
    use common::config;
    use coppice_gc::Heap;

    let counting = Heap::new(config().count_allocations(true)).unwrap();
    let refused = [config().stats("unused"), config().profile("unused"), config().sample_interval(4096)]
        .map(|config| Heap::new(config).unwrap_err().to_string());
    for message in refused.into_iter().chain([counting.write_profile(Vec::new()).unwrap_err().to_string()]) {
        assert!(message.contains("without its `diagnostics` feature"), "{message}");
    }
}
