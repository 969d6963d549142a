use std::collections::BTreeMap;

use crate::sync::Arc;

/// What one site has allocated of one type, dead or alive. See
/// [`Heap::allocation_sites`](crate::Heap::allocation_sites).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SiteStats {
    /// The name given to [`Heap::site`](crate::Heap::site), or `file:line:column` of a Rust call.
    pub name: String,
    /// The site's source file.
    pub file: String,
    /// Its line.
    pub line: u32,
    /// The objects' type.
    pub type_name: String,
    /// Objects.
    pub count: u64,
    /// Their bytes, headers included.
    pub bytes: u64,
}

/// A place in a program.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct SiteName {
    pub name: String,
    pub file: String,
    pub line: u32,
}

/// What one stack has allocated of one type.
pub(crate) struct StackStats {
    /// Innermost first, and never empty.
    pub frames: Vec<Arc<SiteName>>,
    pub type_name: String,
    pub count: u64,
    pub bytes: u64,
}

impl SiteStats {
    /// Sums stacks by their innermost frame, most bytes first.
    pub(crate) fn of(stacks: &[StackStats]) -> Vec<Self> {
        let mut sums = BTreeMap::<_, (u64, u64)>::new();
        for stack in stacks {
            let (count, bytes) = sums.entry((&*stack.frames[0], &stack.type_name)).or_default();
            *count += stack.count;
            *bytes += stack.bytes;
        }
        let mut sites = Vec::from_iter(sums.into_iter().map(|((site, type_name), (count, bytes))| {
            let SiteName { name, file, line } = site.clone();
            Self { name, file, line, type_name: type_name.clone(), count, bytes }
        }));
        sites.sort_by_key(|site| std::cmp::Reverse(site.bytes));
        sites
    }
}
