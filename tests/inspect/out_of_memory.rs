//! `COPPICE_SNAPSHOT_ON_OOM`.

use std::fs;
use std::path::Path;

use coppice_gc::AllocError::{NeedsSafepoint, OutOfMemory};
use coppice_gc::{AllocError, Config, Heap, HeapError, Mutator, RootStack};

use crate::common::*;
use crate::snapshot::parse;

fn small(path: &Path) -> Config {
    serial().max_heap(8 * MIB).snapshot_on_oom(path)
}

fn push(m: &Mutator, kept: &mut RootStack<[u64]>) -> Result<(), AllocError> {
    m.alloc_filled(126, 0_u64).map(|item| kept.push(m, item))
}

/// Returns how many items fitted. Their root is gone by then, as it would be once the error had propagated.
fn leak(m: &mut Mutator, retry: bool) -> usize {
    let mut kept = RootStack::new(m);
    while if retry { m.retry(|m| push(m, &mut kept)) } else { push(m, &mut kept) } != Err(OutOfMemory) {
        m.safepoint();
    }
    kept.len()
}

fn items_in(path: &Path) -> usize {
    parse(&fs::read(path).unwrap()).iter().filter(|node| node.name == "[u64]").count()
}

#[test]
fn it_is_there_when_the_error_is_and_is_written_once() {
    for retry in [true, false] {
        each_config(config().max_heap(8 * MIB), |config, _| {
            let folder = tempfile::tempdir().unwrap();
            let path = folder.path().join("oom.heapsnapshot");
            with_heap(config.snapshot_on_oom(&path), |_, m| {
                churn(m, 16 * MIB);
                assert!(!path.exists());
                let fitted = leak(m, retry);
                // It may have been written when the last region was taken, and not when that was full.
                assert!((fitted - REGION / KIB..=fitted).contains(&items_in(&path)), "{fitted} fitted");
                fs::remove_file(&path).unwrap();
                churn(m, 16 * MIB);
                leak(m, retry);
                assert!(!path.exists());
            });
        });
    }
}

#[test]
fn a_failure_that_a_collection_mends_keeps_the_old_file() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, "from the last run").unwrap();
    with_heap(small(file.path()), |_, m| {
        assert_eq!((0..).find_map(|_| m.alloc_filled(KIB, 0_u8).err()), Some(NeedsSafepoint));
        churn(m, 16 * MIB);
        assert_eq!(fs::read(&file).unwrap(), b"from the last run");

        let _table = Table::old(m, 10_000, 512);
        assert_eq!(m.reserve(6 * MIB), Err(OutOfMemory));
        assert_eq!(items_in(file.path()), 10_000);
    });
}

#[test]
fn a_path_that_cannot_be_written_is_an_error_that_names_it() {
    let folder = tempfile::tempdir().unwrap();
    for path in [folder.path().join("missing/oom.heapsnapshot"), folder.path().to_owned()] {
        let error = Heap::new(small(&path)).unwrap_err();
        assert!(matches!(error, HeapError::Output { .. }));
        assert!(error.to_string().contains(&format!("{path:?}")), "{error}");
    }
}

#[test]
fn the_variable_names_the_file() {
    let name = "out_of_memory::the_variable_names_the_file";
    let output = in_subprocess(name, || {
        let folder = tempfile::tempdir().unwrap();
        // SAFETY: this process runs one test, whose other threads do not read the environment.
        unsafe { std::env::set_var("COPPICE_SNAPSHOT_ON_OOM", folder.path().join("%p.heapsnapshot")) };
        with_heap(Config::default().max_heap(8 * MIB), |_, m| leak(m, true));
        assert!(items_in(&folder.path().join(format!("{}.heapsnapshot", std::process::id()))) > 7 * KIB);
    });
    if let Some(output) = output {
        let errors = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success() && errors.matches("wrote a heap snapshot").count() == 1, "{errors}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_disk_costs_only_the_snapshot() {
    let output = in_subprocess("out_of_memory::a_full_disk_costs_only_the_snapshot", || {
        with_heap(small(Path::new("/dev/full")), |_, m| {
            leak(m, true);
            churn(m, 16 * MIB);
        });
    });
    if let Some(output) = output {
        let errors = String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.success() && errors.contains("cannot write a heap snapshot to \"/dev/full\""),
            "{errors}"
        );
    }
}
