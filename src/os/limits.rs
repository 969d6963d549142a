//! How much memory and how many cores this process may use. A limit that the system does not tell is `usize::MAX`.

use std::path::Path;
use std::sync::LazyLock;

use super::cgroups;

/// In bytes: the least of physical memory, the limits of this process's cgroups, its limit on data, and half of its
/// limit on address space, since a heap wants twice its size of that.
pub fn memory_limit() -> usize {
    static MACHINE: LazyLock<usize> = LazyLock::new(|| {
        let container = if cfg!(target_os = "linux") { cgroups::memory_limit(Path::new("/")) } else { None };
        physical_memory().into_iter().chain(container).min().unwrap_or(usize::MAX)
    });
    let [address_space, data] = resource_limits();
    (*MACHINE).min(data).min(if address_space == usize::MAX { usize::MAX } else { address_space / 2 })
}

pub(crate) fn address_space_limit() -> usize {
    resource_limits()[0]
}

/// `num_cpus` reads only the quota of the process's own cgroup, and the standard library those of its parents too.
pub(crate) fn cores() -> usize {
    static CORES: LazyLock<usize> = LazyLock::new(|| {
        num_cpus::get().min(std::thread::available_parallelism().map_or(usize::MAX, usize::from))
    });
    *CORES
}

/// The size of a transparent huge page, if the system has those.
pub(crate) fn huge_page_size() -> Option<usize> {
    static SIZE: LazyLock<Option<usize>> = LazyLock::new(|| read_huge_page_size(Path::new("/")));
    *SIZE
}

fn read_huge_page_size(root: &Path) -> Option<usize> {
    let text =
        std::fs::read_to_string(root.join("sys/kernel/mm/transparent_hugepage/hpage_pmd_size")).ok()?;
    text.trim().parse().ok().filter(|size: &usize| size.is_power_of_two())
}

#[cfg(unix)]
fn physical_memory() -> Option<usize> {
    // SAFETY: `sysconf` has no preconditions.
    let pages = usize::try_from(unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) }).ok()?;
    Some(pages * super::pages::size()).filter(|&bytes| bytes != 0)
}

#[cfg(windows)]
fn physical_memory() -> Option<usize> {
    use windows_sys::Win32::System::SystemInformation::{GlobalMemoryStatusEx, MEMORYSTATUSEX};
    let mut status = MEMORYSTATUSEX { dwLength: size_of::<MEMORYSTATUSEX>() as u32, ..Default::default() };
    // SAFETY: it writes only the struct.
    (unsafe { GlobalMemoryStatusEx(&mut status) } != 0).then_some(status.ullTotalPhys as usize)
}

/// On address space, and on data. A program may change them at any time.
#[cfg(target_os = "linux")]
fn resource_limits() -> [usize; 2] {
    [libc::RLIMIT_AS, libc::RLIMIT_DATA].map(|resource| {
        let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
        // SAFETY: it writes only the struct.
        unsafe { libc::getrlimit(resource, &mut limit) };
        limit.rlim_cur as usize
    })
}

#[cfg(not(target_os = "linux"))]
fn resource_limits() -> [usize; 2] {
    [usize::MAX; 2]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_limits_are_within_the_machines() {
        assert!((4 << 20..=physical_memory().unwrap()).contains(&memory_limit()));
        assert!((1..=std::thread::available_parallelism().unwrap().get()).contains(&cores()));
    }

    #[test]
    fn a_huge_page_has_the_size_that_the_kernel_gives() {
        let root = tempfile::tempdir().unwrap();
        assert_eq!(read_huge_page_size(root.path()), None);
        let folder = root.path().join("sys/kernel/mm/transparent_hugepage");
        std::fs::create_dir_all(&folder).unwrap();
        std::fs::write(folder.join("hpage_pmd_size"), "536870912\n").unwrap();
        assert_eq!(read_huge_page_size(root.path()), Some(512 << 20));
    }
}
