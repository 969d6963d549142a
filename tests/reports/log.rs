//! The log, held to what GCViewer's reader of unified JVM logs demands of a line.

use coppice_gc::CollectionKind::Full;
use regex_lite::Regex;

use crate::common::{KINDS, List, MIB, churn, in_subprocess, serial, with_heap};

/// The reader wants the decorators `uptime,level,tags`, a number, a type without digits, and for these three
/// types sizes and a time. It looks a type up after removing each part in parentheses.
const LINE: &str = concat!(
    r"^\[\d+\.\d{3}s\]\[info\]\[gc\] GC\((\d+)\) ",
    r"(Pause (?:Young|Remark|Full)(?: \([A-Za-z ]+\))*) ",
    r"(\d+M->\d+M)\(\d+M\) \d+\.\d+ms$"
);

#[test]
fn every_kind_of_pause_has_a_line_that_gcviewer_reads() {
    let output = in_subprocess("log::every_kind_of_pause_has_a_line_that_gcviewer_reads", || {
        with_heap(serial().log(true), |_, m| {
            churn(m, 2 * MIB);
            KINDS.into_iter().for_each(|kind| m.collect(kind));
            let _list = List::young(m, 100_000);
            m.alloc_array::<u8>(4 * MIB).unwrap();
            m.collect(Full);
        })
    });
    let Some(output) = output else { return };
    let (pattern, log) = (Regex::new(LINE).unwrap(), String::from_utf8(output.stderr).unwrap());
    let lines: Vec<_> = log.lines().map(|line| pattern.captures(line).expect(line)).collect();
    assert!(lines.iter().enumerate().all(|(id, line)| line[1] == id.to_string()), "{log}");
    let mut types: Vec<_> = lines.iter().map(|line| &line[2]).collect();
    types.dedup();
    let expected = [
        "Pause Young (Allocation Failure)",
        "Pause Young (Explicit)",
        "Pause Young (Concurrent Start) (Explicit)",
        "Pause Remark",
        "Pause Young (Mixed) (Explicit)",
        "Pause Full (Explicit)",
    ];
    assert_eq!(types, expected);
    assert_eq!(&lines[lines.len() - 1][3], "6M->2M");
}
