//! What a run reports.

use std::collections::BTreeMap;

/// How often each thing happened, by group and name.
pub type Counts = BTreeMap<String, BTreeMap<String, u64>>;

pub(crate) fn add(counts: &mut Counts, group: &str, name: &str, count: u64) {
    *counts.entry(group.to_owned()).or_default().entry(name.to_owned()).or_default() += count;
}
