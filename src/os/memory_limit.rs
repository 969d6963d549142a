//! How much memory this process may use.

use std::sync::OnceLock;

use sysinfo::{MemoryRefreshKind, ProcessRefreshKind, ProcessesToUpdate, System};

/// The smaller of physical memory and the limit of this process's container, in bytes, or `usize::MAX`
/// where the system tells neither.
pub fn memory_limit() -> usize {
    static LIMIT: OnceLock<usize> = OnceLock::new();
    *LIMIT.get_or_init(|| {
        let Ok(mut system) = System::new() else { return usize::MAX };
        smallest(physical(&mut system), container(&mut system))
    })
}

fn physical(system: &mut System) -> Option<u64> {
    system.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());
    // Zero is how `sysinfo` says that it could not find out.
    Some(system.total_memory()).filter(|&bytes| bytes > 0)
}

/// Asks about the process, because `System::cgroup_limits` reads only the root group and so misses nested
/// ones, such as a systemd service's.
fn container(system: &mut System) -> Option<u64> {
    let pid = sysinfo::get_current_pid().ok()?;
    let details = ProcessRefreshKind::nothing().without_tasks();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, details);
    Some(system.process(pid)?.cgroup_limits()?.total_memory)
}

fn smallest(physical: Option<u64>, container: Option<u64>) -> usize {
    physical.into_iter().chain(container).min().and_then(|bytes| bytes.try_into().ok()).unwrap_or(usize::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_smallest_known_limit_wins() {
        assert_eq!(smallest(Some(8), Some(2)), 2);
        assert_eq!(smallest(Some(8), Some(9)), 8);
        assert_eq!(smallest(Some(8), None), 8);
        assert_eq!(smallest(None, Some(2)), 2);
        assert_eq!(smallest(None, None), usize::MAX);
    }

    #[test]
    #[cfg_attr(miri, ignore = "asks the operating system")]
    fn the_limit_fits_in_physical_memory() {
        let physical = physical(&mut System::new().unwrap()).unwrap();
        assert!((4 << 20..=physical).contains(&(memory_limit() as u64)));
    }
}
