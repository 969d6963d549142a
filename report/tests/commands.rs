//! Runs both commands, on files from real heaps and on `version-1.jsonl`, which must never be changed.

use std::fs;
use std::process::Command;

use coppice_gc::CollectionKind::{Full, Mark, Partial, Scavenge};
use coppice_gc::{AllocError, Config, Field, Heap, Mutator, Trace, Weak};
use serde_json::{Value, json};

const VERSION_1: &str = include_str!("version-1.jsonl");

struct Run {
    success: bool,
    /// Both streams.
    said: String,
    page: String,
}

fn run(arguments: &[&str], contents: impl AsRef<[u8]>) -> Run {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("gc.jsonl"), contents).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_coppice-report"));
    let output = command.args(arguments).current_dir(&directory).output().unwrap();
    let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(!said.contains("panicked"), "{said}");
    let page = fs::read_to_string(directory.path().join("gc.jsonl.html")).unwrap_or_default();
    Run { success: output.status.success(), said, page }
}

fn plot(contents: impl AsRef<[u8]>) -> Run {
    run(&["plot", "gc.jsonl"], contents)
}

fn check(contents: impl AsRef<[u8]>) -> Run {
    run(&["check", "gc.jsonl"], contents)
}

/// The sample, with a value replaced in each line that has it.
fn edited(pointer: &str, value: &Value) -> String {
    let edit = |line: &str| {
        let mut line: Value = line.parse().unwrap();
        line.pointer_mut(pointer).into_iter().for_each(|place| *place = value.clone());
        format!("{line}\n")
    };
    VERSION_1.lines().map(edit).collect()
}

/// The statistics file of a small heap.
fn record(config: Config, work: impl FnOnce(&mut Mutator) -> Result<(), AllocError>) -> String {
    let file = tempfile::NamedTempFile::new().unwrap();
    Heap::new(config.ignore_env().max_heap(16 << 20).stats(file.path())).unwrap().enter(work).unwrap();
    fs::read_to_string(file.path()).unwrap()
}

#[derive(Trace)]
struct Node {
    next: Field<Node>,
    weak: Field<Weak<u64>>,
}

#[test]
fn the_invariants_hold_through_pins_weak_references_and_an_abort() {
    for threads in [1, 4] {
        let text = record(Config::default().threads(threads).stress(97), |m| {
            let (table, mut pin) = (m.root(m.alloc_array::<Field<Node>>(20_011)?), None);
            for index in 0..2000 {
                m.retry(|m| {
                    for place in index * 100..(index + 1) * 100 {
                        let weak = Some(Weak::new(m, m.alloc(0_u64)?)?);
                        let node = m.alloc(NodeInit { next: None, weak })?;
                        table.get(m)[place * place % 20_011].set(m, Some(node));
                        pin = Some(m.pin(node));
                    }
                    Ok(())
                })?;
                m.safepoint();
            }
            // With no room left to copy into, this aborts.
            let mut next = None;
            while let Ok(node) = m.alloc(NodeInit { next, weak: None }) {
                next = Some(node);
            }
            let _list = next.map(|head| m.root(head));
            [Partial, Mark, Full].into_iter().for_each(|kind| m.collect(kind));
            Ok(())
        });
        assert!(text.contains(r#""aborted":true"#) && text.contains(r#""backout":true"#));
        let Run { success, said, .. } = check(&text);
        assert!(success && !said.contains(" 0 "), "{said}");
    }
}

#[test]
fn the_check_finds_each_broken_rule() {
    assert!(check(VERSION_1).success);
    let many = json!(u64::MAX);
    for (pointer, value, rule) in [
        ("/id", &many, "ids count from zero"),
        ("/spaces_after/old", &many, "the spaces add up"),
        ("/committed", &json!(0), "used_after <= committed"),
        ("/phases_us/copy", &many, "the phases add up"),
        ("/aborted", &json!(true), "only if a copy failed"),
        ("/scavenger/flip_bytes_by_age/3", &many, "by age add up"),
        ("/scavenger/retained_count", &many, "= live in eden"),
        ("/scavenger/backout", &json!(true), "failures in both spaces"),
        ("/references/soft_reference_stats/enqueued", &many, "enqueued <= cleared"),
        ("/references/unfinalized_enqueued", &many, "unfinalized enqueued"),
        ("/references/monitor_reference_cleared", &many, "monitors cleared"),
        ("/references/ownable_synchronizer_nursery_survived", &many, "synchronizers"),
        ("/compact_groups/1/eden_stats/scanned_bytes", &many, "[1].eden_stats: live = copied + scanned"),
        ("/compact_groups/2/non_eden_stats/copied_objects", &many, "[2].non_eden_stats: live = copied"),
    ] {
        let Run { success, said, .. } = check(edited(pointer, value));
        assert!(!success && said.contains(rule), "{pointer}: {said}");
    }
}

#[test]
fn a_new_file_has_every_field_of_version_1() {
    fn covers(new: &Value, old: &Value) -> bool {
        match (new, old) {
            (Value::Object(new), Value::Object(old)) => {
                old.iter().all(|(name, old)| new.get(name).is_some_and(|new| covers(new, old)))
            }
            (Value::Array(new), Value::Array(old)) => covers(&new[0], &old[0]),
            _ => std::mem::discriminant(new) == std::mem::discriminant(old),
        }
    }
    let partial = |text: &str| text.lines().find(|line| line.contains("partial")).unwrap().parse().unwrap();
    let text = record(Config::default(), |m| {
        m.collect(Partial);
        Ok(())
    });
    assert!(covers(&partial(&text), &partial(VERSION_1)), "{text}");
}

#[test]
fn the_page_is_self_contained() {
    let Run { success, said, page } = plot(VERSION_1);
    assert_eq!((success, &*said), (true, "gc.jsonl.html\n"));
    assert_eq!(page.matches("<svg").count(), 4);
    assert_eq!(page.matches("<circle").count(), VERSION_1.lines().count());
    assert!(["<script", "src=", "href=", "url("].iter().all(|outside| !page.contains(outside)));
}

#[test]
fn the_page_shows_a_planted_survival() {
    let text = record(Config::default().nursery(8 << 20).tenure_age(5), |m| {
        // 2 MiB, of which a half survives one scavenge, and a quarter of that the next.
        let arrays = (0..2048).map(|_| Ok(m.root(m.alloc_array::<u8>(1024 - 16)?)));
        let mut arrays = arrays.collect::<Result<Vec<_>, AllocError>>()?;
        for kept in [1024, 256] {
            arrays.truncate(kept);
            m.collect(Scavenge);
        }
        Ok(())
    });
    let page = plot(text).page;
    assert!(page.contains("50% of 2 MiB") && page.contains("25% of 1 MiB"), "{page}");
    assert!(page.contains("No old region was evacuated"));
}

#[test]
fn survival_is_of_the_bytes_allocated_and_not_of_whole_regions() {
    let text = record(Config::default().nursery(8 << 20).region_size(256 << 10), |m| {
        // A little over four regions, of which a quarter survives.
        let arrays = (0..1028).map(|_| Ok(m.root(m.alloc_array::<u8>(1024 - 16)?)));
        let mut arrays = arrays.collect::<Result<Vec<_>, AllocError>>()?;
        arrays.truncate(257);
        m.collect(Scavenge);
        Ok(())
    });
    let page = plot(text).page;
    assert!(page.contains("25% of 1 MiB"), "{page}");
}

#[test]
fn one_long_pause_does_not_flatten_the_others() {
    let page = plot(edited("/pause_us", &json!(2_000_000))).page;
    let labels = Vec::from_iter(page.lines().map(str::trim));
    assert!(["0.1", "1.0", "10.0", "100.0", "1000.0"].iter().all(|decade| labels.contains(decade)), "{page}");
}

#[test]
fn a_long_run_makes_a_small_page() {
    let page = plot(VERSION_1.repeat(2000)).page;
    assert!((10_000..1_000_000).contains(&page.len()), "{}", page.len());
}

#[test]
fn names_stay_text() {
    for pointer in ["/kind", "/cause", "/version"] {
        let page = plot(edited(pointer, &json!("<b>&")) + VERSION_1.lines().next().unwrap()).page;
        assert!(page.contains("&lt;b&gt;&amp;") && !page.contains("<b>"), "{pointer}");
    }
}

#[test]
fn bad_lines_are_skipped_with_a_message() {
    let first = VERSION_1.lines().next().unwrap();
    let other_heap = first.replace(r#""heap":1"#, r#""heap":2"#);
    for (line, message) in [
        (&first.as_bytes()[..100], "it is cut short"),
        (b"\xff\x00 rubbish", "expected value at column 1"),
        (br#"{"version":1}"#, "missing field"),
        (br#"{"version":2}"#, "format version 2"),
    ] {
        let contents = [VERSION_1.as_bytes(), line].concat();
        let Run { success, said, page } = plot(&contents);
        let number = format!("skipped line {}: ", VERSION_1.lines().count() + 1);
        assert!(
            success && said.contains(&number) && said.contains(message) && page.contains(message),
            "{said}"
        );
        assert!(!check(&contents).success);
    }
    assert!(plot(VERSION_1.to_owned() + &other_heap).said.contains("see --heap"));
    assert!(check(VERSION_1.to_owned() + &other_heap).success);
    assert!(check(VERSION_1.replace(r#""id":"#, r#""added_later":[],"id":"#)).success);
}

#[test]
fn extreme_numbers_still_draw() {
    for pointer in ["/at_us", "/pause_us", "/spaces_before/old", "/target", "/scavenger/flip_bytes_by_age/0"]
    {
        for value in [0, u64::MAX] {
            let Run { success, said, .. } = plot(edited(pointer, &json!(value)));
            assert!(success, "{pointer} = {value}: {said}");
        }
    }
}

#[test]
fn what_cannot_be_done_is_an_error_that_says_why() {
    for (arguments, contents, message) in [
        (&["plot", "gc.jsonl"][..], "", "is empty"),
        (&["plot", "gc.jsonl"], "[0.512s][info][gc] GC(3)", "has no line of statistics"),
        (&["check", "absent"], "", r#"cannot read "absent""#),
        (&["plot", "gc.jsonl", "-o", "absent/page"], VERSION_1, r#"cannot write to "absent/page""#),
        (&["plot", "gc.jsonl", "-o", "./gc.jsonl"], VERSION_1, "would overwrite"),
        (&["plot", "gc.jsonl", "--heap", "7"], VERSION_1, "no line of heap 7"),
    ] {
        let Run { success, said, .. } = run(arguments, contents);
        assert!(!success && said.contains(message), "{said}");
    }
}
