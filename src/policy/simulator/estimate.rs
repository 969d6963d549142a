//! The estimate for many cores in `docs/performance.md`.

use super::{MIB, Machine, Phase, Simulation};
use crate::config::Config;

/// Each figure is for one thread, which has its own live data.
fn programs() -> [(&'static str, Phase); 4] {
    let base = Phase { bytes: 4096.0 * MIB, live: 128.0 * MIB, ..Phase::GARBAGE };
    [
        ("only garbage", base),
        ("builds 2 MiB at a time", Phase { in_flight: 2.0 * MIB, ..base }),
        (
            "a cache that keeps 5%",
            Phase { keep: 0.05, object_size: 128.0, stores: 4e-4, nanos_per_byte: 1.0, ..base },
        ),
        ("a queue that keeps all", Phase { keep: 1.0, object_size: 512.0, oldest_die_first: true, ..base }),
    ]
}

fn cell(program: Phase, cores: usize) -> String {
    let scale = cores as f64;
    let phase = Phase {
        bytes: program.bytes * scale,
        live: program.live * scale,
        in_flight: program.in_flight * scale,
        ..program
    };
    let machine = Machine { cores, threads: cores, roots: 2e3 * scale, ..Machine::QUIET };
    let mut simulation = Simulation::new(Config::default().max_heap(4 << 40), machine, phase.live, 1);
    simulation.run(Phase::build(phase.live));
    simulation.run(phase);
    let (started, lost) = (simulation.now, simulation.totals.lost);
    let mut pauses: Vec<_> = simulation.run(phase).iter().map(|record| record.pause / 1e6).collect();
    pauses.sort_by(f64::total_cmp);
    let share = (simulation.totals.lost - lost) / (simulation.now - started);
    format!("{:.0}%, {:.1} ms", 100.0 * share, pauses[pauses.len() * 99 / 100])
}

#[test]
fn the_manual_has_the_simulators_estimate() {
    let row = |(name, program)| {
        format!("| {name} | {} |\n", [2, 8, 64].map(|cores| cell(program, cores)).join(" | "))
    };
    let table: String = programs().map(row).concat();
    let manual = include_str!("../../../docs/performance.md");
    assert!(manual.contains(&table), "docs/performance.md should have:\n{table}");
}
