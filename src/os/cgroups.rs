//! The memory limit that Linux's control groups put on this process.

use std::fs::read_to_string;
use std::path::{Path, PathBuf};

/// The least limit of its group and of each above that, in either version. `root` is that of the file system.
pub(super) fn memory_limit(root: &Path) -> Option<usize> {
    let [groups, mounts] =
        ["cgroup", "mountinfo"].map(|name| read_to_string(root.join("proc/self").join(name)));
    let (groups, mounts) = (groups.ok()?, mounts.ok()?);
    let has_memory = |list: &str| list.split(',').any(|name| name == "memory");
    let mut limits = Vec::new();
    for (controllers, group) in groups.lines().filter_map(|line| line.split_once(':')?.1.split_once(':')) {
        for mount in mounts.lines().filter_map(Mount::parse) {
            let files: &[&str] = match mount.kind {
                // Past `memory.high` the process is throttled until it is under it again.
                "cgroup2" if controllers.is_empty() => &["memory.max", "memory.high"],
                "cgroup" if has_memory(controllers) && has_memory(mount.options) => {
                    &["memory.limit_in_bytes"]
                }
                _ => continue,
            };
            // A container's mount shows only the groups from its own down.
            let Ok(below) = Path::new(group).strip_prefix(&mount.shown) else { continue };
            let point = root.join(mount.point.strip_prefix("/").unwrap_or(&mount.point));
            for file in below.ancestors().flat_map(|group| files.iter().map(move |file| group.join(file))) {
                // No limit is written `max`.
                limits.extend(
                    read_to_string(point.join(file)).ok().and_then(|text| text.trim().parse::<usize>().ok()),
                );
            }
        }
    }
    limits.into_iter().min()
}

/// A line of `mountinfo`.
struct Mount<'a> {
    /// The folder of the file system that appears at `point`.
    shown: PathBuf,
    point: PathBuf,
    kind: &'a str,
    options: &'a str,
}

impl<'a> Mount<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let (mut places, mut system) = line.split_once(" - ").map(|(a, b)| (a.split(' '), b.split(' ')))?;
        let path = |field: &str| PathBuf::from(field.replace("\\040", " ").replace("\\134", "\\"));
        let (shown, point) = (path(places.nth(3)?), path(places.next()?));
        Some(Self { shown, point, kind: system.next()?, options: system.nth(1)? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const V2: &str = "30 23 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate";

    fn limit(groups: &str, mounts: &str, files: &[(&str, &str)]) -> Option<usize> {
        let root = tempfile::tempdir().unwrap();
        let in_groups = files.iter().map(|(path, text)| (format!("sys/fs/cgroup/{path}"), *text));
        let own = [("cgroup", groups), ("mountinfo", mounts)]
            .map(|(name, text)| (format!("proc/self/{name}"), text));
        for (path, text) in in_groups.chain(own) {
            let path = root.path().join(path);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, format!("{text}\n")).unwrap();
        }
        memory_limit(root.path())
    }

    #[test]
    fn the_least_limit_on_the_way_to_the_root_counts() {
        let of_leaf = |files| limit("0::/a/b/c", V2, files);
        assert_eq!(
            of_leaf(&[("a/memory.max", "200"), ("a/b/memory.max", "max"), ("a/x/memory.max", "1")]),
            Some(200)
        );
        assert_eq!(of_leaf(&[("a/memory.max", "200"), ("a/b/c/memory.max", "100")]), Some(100));
        assert_eq!(of_leaf(&[("a/b/memory.high", "50"), ("a/b/c/memory.max", "100")]), Some(50));
        assert_eq!(of_leaf(&[("a/b/c/memory.max", "max"), ("a/b/c/memory.high", "max")]), None);
    }

    #[test]
    fn a_container_sees_its_own_group_as_the_root() {
        assert_eq!(limit("0::/", V2, &[("memory.max", "300")]), Some(300));
        let mount = "5 4 0:9 /pods/a\\134x2db /sys/fs/cgroup/my\\040memory ro - cgroup cgroup rw,memory";
        let files =
            [("my memory/memory.limit_in_bytes", "400"), ("my memory/job/memory.limit_in_bytes", "900")];
        assert_eq!(limit("4:memory:/pods/a\\x2db/job", mount, &files), Some(400));
        assert_eq!(limit("4:memory:/elsewhere", mount, &files), None);
    }

    #[test]
    fn each_version_is_read_from_its_own_mount() {
        let mounts = "1 0 0:1 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw\n\
                      2 0 0:2 / /sys/fs/cgroup/cpu rw - cgroup cgroup rw,cpu\n\
                      3 0 0:3 / /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory\nnonsense";
        let files = [("memory/a/memory.limit_in_bytes", "70"), ("memory/b/memory.limit_in_bytes", "1")];
        assert_eq!(limit("5:cpu:/b\n4:memory:/a\n0::/b", mounts, &files), Some(70));
        assert_eq!(memory_limit(Path::new("/no such root")), None);
    }
}
