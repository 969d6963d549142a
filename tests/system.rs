//! The heap as a guest of a Linux process. Each test runs in a process of its own, whose limits it may change.

#![cfg(target_os = "linux")]

use std::io::Read;
use std::ops::Range;
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};

use coppice_gc::raw::{ObjectRef, RawHeap, RawMutator, TypeDescriptor};
use coppice_gc::{CollectionKind, Config};

const MIB: usize = 1 << 20;

/// In the test's own process, the command that runs it in another. There, nothing.
fn child() -> Option<Command> {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", std::thread::current().name().unwrap(), "--nocapture"]).env("IS_CHILD", "1");
    std::env::var_os("IS_CHILD").is_none().then_some(command)
}

fn apart(test: impl FnOnce()) {
    let Some(mut child) = child() else { return test() };
    let output = child.output().unwrap();
    assert!(
        output.status.success() && String::from_utf8_lossy(&output.stdout).contains("1 passed"),
        "{output:?}"
    );
}

fn set_limit(resource: u32, bytes: usize) {
    let limit = libc::rlimit { rlim_cur: bytes as _, rlim_max: bytes as _ };
    // SAFETY: it only reads the struct.
    assert_eq!(unsafe { libc::setrlimit(resource as _, &limit) }, 0);
}

/// A line of the process's status, in bytes.
fn status(name: &str) -> usize {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')).unwrap();
    line.trim_end_matches("kB").trim().parse::<usize>().unwrap() << 10
}

/// Each mapping, with its `VmFlags`.
fn mappings() -> Vec<(Range<usize>, Vec<String>)> {
    let text = std::fs::read_to_string("/proc/self/smaps").unwrap();
    let ranges = text.lines().filter_map(|line| {
        let (start, end) = line.split(' ').next()?.split_once('-')?;
        Some(usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?)
    });
    let flags = text.lines().filter_map(|line| line.strip_prefix("VmFlags:"));
    ranges.zip(flags.map(|flags| flags.split_whitespace().map(String::from).collect())).collect()
}

fn has_flag(address: usize, flag: &str) -> bool {
    mappings().iter().any(|(range, flags)| range.contains(&address) && flags.iter().any(|it| it == flag))
}

/// Fixed arrays of one region each, until there are `count` or memory runs out.
fn fill(heap: &RawHeap, m: &mut RawMutator, count: usize) -> Vec<ObjectRef> {
    let bytes = heap.define(TypeDescriptor::array("Bytes", 0, 1).unwrap());
    // SAFETY: the descriptor is the heap's.
    (0..count).map_while(|_| unsafe { m.alloc_fixed(bytes, 250_000) }.ok()).collect()
}

/// Frees them, and gives their pages back.
fn free(heap: &RawHeap, m: &mut RawMutator, arrays: impl IntoIterator<Item = ObjectRef>) {
    // SAFETY: they are not used again.
    arrays.into_iter().for_each(|array| assert!(unsafe { m.free_fixed(array) }));
    m.blocking(|| heap.set_soft_max_heap(4 * MIB));
    m.collect(CollectionKind::Full);
    while m.idle(std::time::Instant::now() + std::time::Duration::from_secs(1)) {}
    m.collect(CollectionKind::Full);
}

fn quiet() -> Config {
    Config::default().ignore_env().concurrent(false).threads(1)
}

#[test]
fn heaps_start_and_fill_under_a_limit_on_address_space() {
    apart(|| {
        set_limit(libc::RLIMIT_AS as _, 4096 * MIB);
        for (config, most) in
            [(quiet(), 1024), (quiet().max_heap(256 * MIB), 256), (quiet().max_heap(3000 * MIB), 3000)]
        {
            let heap = RawHeap::new(config).unwrap();
            assert!(heap.stats().limit <= most * MIB && status("VmSize") < (most + 2000) * MIB);
            assert_eq!(heap.enter(|m| fill(&heap, m, 200).len()), 200);
        }
        assert!(RawHeap::new(quiet().max_heap(5000 * MIB)).is_err());
    });
}

#[test]
fn only_what_the_heap_uses_counts_as_data() {
    apart(|| {
        let before = status("VmData");
        set_limit(libc::RLIMIT_DATA as _, before + 300 * MIB);
        assert!(RawHeap::new(quiet()).unwrap().stats().limit <= before / 2 + 150 * MIB);
        let heap = RawHeap::new(quiet().max_heap(8000 * MIB)).unwrap();
        assert!(status("VmData") < before + 16 * MIB);
        heap.enter(|m| {
            // The system refuses long before the heap's limit.
            let arrays = fill(&heap, m, usize::MAX);
            assert!((900..1200).contains(&arrays.len()), "{}", arrays.len());
            free(&heap, m, arrays);
            assert!(status("VmData") < before + 64 * MIB, "{} MiB", status("VmData") / MIB);
            assert_eq!(fill(&heap, m, 800).len(), 800);
        });
    });
}

#[test]
fn unused_address_space_is_neither_locked_nor_dumped() {
    apart(|| {
        // SAFETY: it has no preconditions. Without the privilege, the rest holds anyway.
        let is_locked = unsafe { libc::geteuid() == 0 && libc::mlockall(libc::MCL_FUTURE) == 0 };
        let before = status("VmRSS");
        // Without another privilege, all that is mapped counts against a small limit.
        let Ok(heap) = RawHeap::new(quiet().max_heap(64 * MIB)) else { return assert!(is_locked) };
        let array = heap.enter(|m| fill(&heap, m, 1))[0].to_word();
        assert!(status("VmRSS") < before + 16 * MIB);
        assert!(
            !has_flag(array, "dd") && has_flag(array + 500 * MIB, "dd") && !has_flag(array + 500 * MIB, "wr")
        );
    });
}

#[test]
fn a_huge_page_that_is_partly_released_is_not_advised() {
    apart(|| {
        let size =
            std::fs::read_to_string("/sys/kernel/mm/transparent_hugepage/hpage_pmd_size").unwrap_or_default();
        let heap = RawHeap::new(quiet().max_heap(1024 * MIB)).unwrap();
        heap.enter(|m| {
            let mut arrays = fill(&heap, m, 800);
            arrays.sort_unstable_by_key(|array| array.to_word());
            let kept = Vec::from_iter(arrays.extract_if(.., |array| array.to_word() % (2 * MIB) < MIB / 4));
            let advised = || kept.iter().filter(|array| has_flag(array.to_word(), "hg")).count();
            let all = advised();
            assert!(size.trim() != "2097152" || all >= kept.len() - 1);
            free(&heap, m, arrays);
            // One that still has all its pages may keep the advice.
            let whole = (heap.stats().committed - heap.stats().used) / (2 * MIB - MIB / 4);
            assert!(advised() <= whole && whole < 50, "{} are advised, and {whole} whole", advised());
            m.blocking(|| heap.set_soft_max_heap(1024 * MIB));
            fill(&heap, m, 800);
            assert!(advised() + 2 >= all);
        });
    });
}

#[test]
fn the_heaps_threads_take_no_signal() {
    apart(|| {
        let blocked = |task: &std::path::Path| {
            let status = std::fs::read_to_string(task.join("status")).unwrap();
            u64::from_str_radix(
                status.lines().find_map(|line| line.strip_prefix("SigBlk:")).unwrap().trim(),
                16,
            )
            .unwrap()
        };
        let before = blocked("/proc/thread-self".as_ref());
        let heap = RawHeap::new(Config::default().ignore_env()).unwrap();
        heap.enter(|m| fill(&heap, m, 100));
        let ours =
            std::iter::repeat_with(|| {
                let tasks = std::fs::read_dir("/proc/self/task").unwrap().map(|task| task.unwrap().path());
                Vec::from_iter(tasks.filter(|task| {
                    std::fs::read_to_string(task.join("comm")).unwrap().starts_with("coppice")
                }))
            });
        // A thread names itself once it runs.
        for task in ours.into_iter().find(|tasks| !tasks.is_empty()).unwrap() {
            let signals = [libc::SIGTERM, libc::SIGINT, libc::SIGALRM, libc::SIGUSR1, libc::SIGSEGV];
            assert_eq!(signals.map(|it| blocked(&task) >> (it - 1) & 1), [1, 1, 1, 1, 0]);
        }
        assert_eq!(blocked("/proc/thread-self".as_ref()), before);
    });
}

#[test]
#[cfg(feature = "diagnostics")]
fn statistics_share_standard_error_with_the_log() {
    let Some(mut child) = child() else {
        let heap = RawHeap::new(quiet().stats("/dev/stderr").log(true)).unwrap();
        return (0..3).for_each(|_| heap.enter(|m| m.collect(CollectionKind::Scavenge)));
    };
    let (file, (mut socket, theirs)) = (tempfile::NamedTempFile::new().unwrap(), UnixStream::pair().unwrap());
    for stderr in [Stdio::from(file.reopen().unwrap()), std::os::fd::OwnedFd::from(theirs).into()] {
        assert!(child.stdout(Stdio::null()).stderr(stderr).status().unwrap().success());
    }
    drop(child);
    let mut texts = [std::fs::read_to_string(file.path()).unwrap(), String::new()];
    socket.read_to_string(&mut texts[1]).unwrap();
    for text in texts {
        let count =
            |start, end| text.lines().filter(|line| line.starts_with(start) && line.ends_with(end)).count();
        assert_eq!(
            (count(r#"{"version""#, "}"), count("[", "ms"), text.lines().count()),
            (3, 3, 6),
            "{text}"
        );
    }
}
