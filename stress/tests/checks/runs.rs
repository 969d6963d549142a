//! The stress test itself, briefly.

use std::process::{Command, Output};

use coppice_gc::hooks::{Fault, Step};
use coppice_stress::{Injection, Plan, Style};

fn stress(arguments: &str) -> (Output, String) {
    let output = Command::new(env!("CARGO_BIN_EXE_stress")).args(arguments.split(' ')).output().unwrap();
    let text = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes)).concat();
    (output, text)
}

#[test]
fn a_short_run_finds_no_fault() {
    let (output, text) = stress("--seed 9 --seeds 5 --seconds 600 --allow-unreached");
    assert!(output.status.success() && text.contains("no fault in 5 seeds"), "{text}");
    let styles: Vec<_> = (9..14).map(|seed| Plan::new(seed).style).collect();
    assert!([Style::Tuned, Style::Defaults, Style::Large].iter().all(|style| styles.contains(style)));
}

#[test]
fn the_small_host_loses_nothing() {
    let (output, text) = stress("--hosted --seeds 24 --seconds 600");
    assert!(output.status.success() && text.contains("no fault in 24 seeds"), "{text}");
}

#[test]
fn the_policy_collects_a_large_heap_unasked() {
    // More is replaced than the limit has room for, so any policy must mark. A fault could force it to.
    let plan = Plan::new(4);
    let plan = Plan { faults: Vec::new(), max_heap: 2 * plan.churned, rounds: 3, ..plan };
    let counts = &coppice_stress::run(&plan)["default settings"];
    assert_eq!(counts["rounds in a large heap"], plan.rounds as u64);
    assert!(counts["unasked marks"] > 0 && counts["unasked partial collections"] > 0, "{counts:?}");
    let promoted = counts["MiB tenured by copying"] + counts["MiB promoted in place"];
    assert!(promoted > 0, "{counts:?}");
}

#[test]
fn a_run_that_leaves_a_path_unreached_fails() {
    let is_plain = |plan: Plan| {
        plan.style == Style::Tuned && plan.faults.is_empty() && plan.delays.is_empty() && plan.rounds == 3
    };
    let seed = (7..).find(|&seed| is_plain(Plan::new(seed))).unwrap();
    let (output, text) = stress(&format!("--seed {seed} --seeds 1"));
    let unreached = text.split_once("these never ran").unwrap_or_else(|| panic!("{text}")).1;
    assert!(!output.status.success() && unreached.contains(Fault::Commit.meaning()), "{text}");
}

#[test]
fn every_fault_and_delay_at_once_loses_nothing() {
    let plan = Plan::new(0);
    let counts = coppice_stress::run(&Plan {
        config: plan.config.threads(4).concurrent(true).verify(true),
        max_heap: 6 << 20,
        table_slots: 10_000,
        mutators: 4,
        rounds: 3,
        faults: Fault::ALL.iter().map(|&fault| Injection { fault, calls: 0..2000, one_in: 20 }).collect(),
        delays: Step::ALL.iter().map(|&step| (step, coppice_stress::least_period(step))).collect(),
        ..plan
    });
    assert!(counts["checks"]["comparisons with the model"] >= 3);
}
