//! The statistics file, and what becomes of paths. The tests of `coppice-report` check its invariants.

use std::path::Path;
use std::{fs, thread};

use coppice_gc::CollectionKind::Scavenge;
use coppice_gc::{Config, Heap, HeapError};
use serde_json::{Value, json};
use tempfile::tempdir;

use crate::common::{CELL, KINDS, List, Pauses, config, in_subprocess, serial, watchdog, with_heap};

fn lines(path: &Path) -> Vec<Value> {
    fs::read_to_string(path).unwrap().lines().map(|line| line.parse().unwrap()).collect()
}

/// The names of all fields, at any depth.
fn names(value: &Value) -> Vec<&str> {
    match value {
        Value::Object(map) => {
            map.iter().flat_map(|(name, value)| [vec![&**name], names(value)].concat()).collect()
        }
        Value::Array(items) => items.iter().flat_map(names).collect(),
        _ => Vec::new(),
    }
}

#[test]
fn each_pause_is_a_line_at_once_and_the_manual_defines_every_field() {
    let directory = tempdir().unwrap();
    let path = directory.path().join("gc.jsonl");
    fs::write(&path, "an earlier run\n".repeat(10_000)).unwrap();
    with_heap(serial().tenure_age(1).stats(&path), |heap, m| {
        let (pauses, _list) = (Pauses::of(heap), List::young(m, 1000));
        KINDS.into_iter().for_each(|kind| m.collect(kind));
        let (lines, pauses) = (lines(&path), pauses.take());
        let kinds: Vec<_> = lines.iter().map(|line| line["kind"].as_str().unwrap()).collect();
        assert_eq!(kinds, ["scavenge", "scavenge", "mark", "partial", "full"]);
        assert_eq!(lines[0]["scavenger"]["flip_bytes"], 1000 * CELL);
        assert_eq!([&lines[0]["cause"], &lines[2]["cause"]], ["explicit", "mark_complete"]);
        let manual = include_str!("../../docs/statistics.md");
        for (line, pause) in lines.iter().zip(pauses) {
            let written = json!([line["version"], line["id"], line["pause_us"], line["pause_target_us"]]);
            assert_eq!(written, json!([1, pause.id, pause.pause.as_micros(), 10_000_000]));
            for name in names(line) {
                assert!(manual.contains(&format!("`{name}`")), "docs/statistics.md lacks `{name}`");
            }
        }
    });
}

#[test]
fn lines_are_in_order_when_threads_take_turns_to_lead() {
    let (_watchdog, directory) = (watchdog(), tempdir().unwrap());
    let path = directory.path().join("gc.jsonl");
    let heap = Heap::new(config().stats(&path)).unwrap();
    thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| (0..50).for_each(|_| heap.collect(Scavenge)));
        }
    });
    assert!(lines(&path).iter().map(|line| line["id"].as_u64()).eq((0..400).map(Some)));
}

#[test]
fn heaps_with_one_path_get_numbered_files() {
    let directory = tempdir().unwrap();
    let new = || Heap::new(serial().stats(directory.path().join("gc-%p.jsonl"))).unwrap();
    let first = new();
    new().collect(Scavenge);
    new().collect(Scavenge);
    first.collect(Scavenge);
    for (heap, suffix) in [(1, ""), (2, ".2"), (3, ".3")] {
        let lines = lines(&directory.path().join(format!("gc-{}{suffix}.jsonl", std::process::id())));
        assert_eq!((lines.len(), &lines[0]["heap"]), (1, &json!(heap)));
    }
}

#[test]
fn a_path_that_cannot_be_written_is_an_error_that_names_it() {
    let directory = tempdir().unwrap();
    let missing = directory.path().join("missing/out");
    for bad in [&missing, directory.path()] {
        for config in [serial().stats(bad), serial().profile(bad)] {
            let error = Heap::new(config).unwrap_err();
            assert!(error.to_string().contains(&format!("{bad:?}")), "{error}");
            assert!(matches!(error, HeapError::Output { path, .. } if path == bad));
        }
    }
    fs::create_dir(directory.path().join("missing")).unwrap();
    Heap::new(serial().stats(&missing)).unwrap();
    assert!(missing.exists(), "a failed attempt uses up no name");
    assert!(matches!(Heap::new(Config::default().ignore_env().stats("")), Err(HeapError::Config(_))));
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_disk_costs_only_the_output() {
    let output = in_subprocess("files::a_full_disk_costs_only_the_output", || {
        with_heap(serial().stats("/dev/full").profile("/dev/full"), |_, m| {
            let list = List::young(m, 1000);
            KINDS.into_iter().for_each(|kind| m.collect(kind));
            list.check(m);
        })
    });
    let Some(output) = output else { return };
    let warning =
        "coppice-gc: warning: gave up writing to \"/dev/full\": No space left on device (os error 28)\n";
    assert_eq!(String::from_utf8_lossy(&output.stderr), warning.repeat(2));
    assert!(output.status.success());
}
