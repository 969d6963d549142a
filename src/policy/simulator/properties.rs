//! What must hold of the policy for any program.

use std::time::Duration;

use fastrand::Rng;

use super::{MIB, Machine, Phase, Record, SECOND, Simulation};
use crate::config::Config;

const GIB: f64 = 1024.0 * MIB;

fn unlimited() -> Config {
    Config::default().max_heap(4 << 40)
}

fn between(rng: &mut Rng, least: f64, most: f64) -> f64 {
    least * (most / least).powf(rng.f64())
}

fn any_machine(rng: &mut Rng) -> Machine {
    let (cores, threads) = (1 << rng.u32(..7), 1 << rng.u32(..8));
    Machine {
        cores,
        threads,
        noise: between(rng, 1.0, 2.0),
        wild: rng.f64() / 10.0,
        roots: between(rng, 1e3, 1e6),
    }
}

/// It allocates `turnovers` times the memory bound for `live`.
fn any_phase(rng: &mut Rng, live: f64, turnovers: f64) -> Phase {
    let mut sometimes = |least, most| if rng.bool() { 0.0 } else { between(rng, least, most) };
    let (keep, in_flight, stores) =
        (sometimes(0.01, 1.0), sometimes(MIB / 16.0, 32.0 * MIB), sometimes(1e-4, 0.01));
    Phase {
        bytes: turnovers * (2.5 * live + 32.0 * MIB),
        nanos_per_byte: between(rng, 0.2, 20.0),
        object_size: between(rng, 24.0, 2000.0),
        keep,
        live,
        oldest_die_first: rng.bool(),
        in_flight,
        stores,
        ..Phase::GARBAGE
    }
}

fn cache(live: f64, keep: f64) -> Phase {
    Phase { bytes: 40.0 * live, keep, live, object_size: 128.0, ..Phase::GARBAGE }
}

fn mean(records: &[Record], figure: impl Fn(&Record) -> f64) -> f64 {
    records.iter().map(figure).sum::<f64>() / records.len() as f64
}

/// The mean nursery of a program that has settled, and its TLH size.
fn settled(machine: Machine, phase: Phase) -> (f64, usize) {
    let mut simulation = Simulation::new(unlimited(), machine, phase.live, 1);
    simulation.run(Phase::build(phase.live));
    simulation.run(phase);
    (mean(simulation.run(phase), |record| record.nursery), simulation.allowance.tlh)
}

fn assert_within_bound(simulation: &Simulation, nursery: f64, what: &str) {
    let totals = &simulation.totals;
    let (resident, bound) =
        (totals.peak_used * 1.12 + 6.0 * MIB, 2.5 * totals.peak_live + 32.0 * MIB + nursery);
    assert!(resident <= bound, "{what}: {:.0} MiB resident, over {:.0}", resident / MIB, bound / MIB);
}

#[test]
fn the_memory_bound_holds_for_any_program_and_settings() {
    for seed in 0..300 {
        let rng = &mut Rng::with_seed(seed);
        let (machine, largest) = (any_machine(rng), between(rng, MIB, GIB));
        let target = Duration::from_nanos(between(rng, 100e3, 50e6) as u64);
        let nursery = if rng.u8(..4) == 0 { between(rng, 2.0 * MIB, 256.0 * MIB).round() } else { 0.0 };
        let mut config = unlimited().pause_target(target).promote_in_place(rng.u8(..8) != 0);
        if nursery != 0.0 {
            config = config.nursery(nursery as usize);
        }
        let mut simulation = Simulation::new(config, machine, largest, seed);
        for _ in 0..4 {
            let live = largest * between(rng, 0.1, 1.0);
            simulation.run(Phase::build(live));
            simulation.run(any_phase(rng, live, 2.0));
        }
        assert_within_bound(
            &simulation,
            nursery,
            &format!("seed {seed}, a nursery of {nursery}, {machine:?}"),
        );
    }
}

#[test]
fn a_heap_of_256_gib_keeps_the_bound_and_the_pause_target() {
    for (cores, keep) in [(8, 0.05), (64, 0.3), (64, 1.0)] {
        let (live, machine) = (110.0 * GIB, Machine { cores, threads: cores, noise: 1.5, ..Machine::QUIET });
        let mut simulation = Simulation::new(Config::default().max_heap(256 << 30), machine, live, 1);
        simulation.run(Phase::build(live));
        let records =
            simulation.run(Phase { bytes: 2.0 * live / keep, object_size: 512.0, ..cache(live, keep) });
        let long = mean(records, |record| f64::from(record.pause > 5e6));
        assert!(long < 0.01, "{cores} cores, keeping {keep}: {long} of the pauses are long");
        assert!(simulation.totals.peak_used <= 256.0 * GIB && simulation.totals.compactions == 0);
        assert_within_bound(&simulation, 0.0, "256 GiB");
    }
}

#[test]
fn a_steady_program_keeps_the_pause_target_and_nothing_oscillates() {
    for seed in 0..200 {
        let rng = &mut Rng::with_seed(seed);
        let (machine, live) = (any_machine(rng), between(rng, 16.0 * MIB, 2.0 * GIB));
        let (mut simulation, phase) =
            (Simulation::new(unlimited(), machine, live, seed), any_phase(rng, live, 6.0));
        simulation.run(Phase::build(live));
        simulation.run(phase);
        let (marks, grown, started) = (simulation.totals.marks, simulation.totals.grown, simulation.now);
        let records = simulation.run(phase).to_vec();
        let (marks, grown) = ((simulation.totals.marks - marks) as f64, simulation.totals.grown - grown);
        let what =
            format!("seed {seed}, {marks} marks and {} scavenges of {phase:?} on {machine:?}", records.len());

        let unexplained = records.iter().filter(|record| record.pause > 5e6 && !record.lengthened).count();
        assert!(unexplained <= records.len() / 50 + 1, "{unexplained} long pauses: {what}");
        let periodic = (simulation.now - started) / (10.0 * SECOND) + 2.0;
        assert!(marks <= periodic + 3.0 * grown / (live + 16.0 * MIB), "too many marks: {what}");
        // A cycle has its seasons: holes to fill, regions to evacuate, a mark. Within one, nothing should flap.
        let allowed = 8.0 * (marks + 1.0) + records.len() as f64 / 20.0;
        let switches = records.windows(2).filter(|pair| pair[0].promoted != pair[1].promoted).count();
        assert!(switches as f64 <= allowed, "the method changed {switches} times: {what}");
        let collapses = records.windows(2).filter(|pair| pair[1].nursery < pair[0].nursery / 3.0).count();
        assert!(collapses as f64 <= allowed, "the nursery collapsed {collapses} times: {what}");
        assert_eq!(simulation.totals.compactions, 0, "{what}");
    }
}

#[test]
fn only_a_nursery_that_mostly_survives_is_promoted() {
    for (keep, least, most) in [(0.02, 0.0, 0.0), (0.2, 0.0, 0.0), (0.4, 0.0, 0.0), (1.0, 0.95, 1.0)] {
        let phase = Phase { oldest_die_first: true, ..cache(256.0 * MIB, keep) };
        let mut simulation = Simulation::new(unlimited(), Machine::QUIET, phase.live, 1);
        simulation.run(Phase::build(phase.live));
        simulation.run(phase);
        let records = simulation.run(phase);
        let promoted =
            mean(records, |it| it.nursery * f64::from(it.promoted)) / mean(records, |it| it.nursery);
        assert!((least..=most).contains(&promoted), "keeping {keep}, {promoted} is promoted");
    }
}

#[test]
fn what_is_being_built_gets_a_nursery_to_die_in() {
    let phase = Phase { in_flight: 8.0 * MIB, ..cache(256.0 * MIB, 0.0) };
    let mut simulation = Simulation::new(unlimited(), Machine::QUIET, phase.live, 1);
    simulation.run(Phase::build(phase.live));
    let before = simulation.totals.grown;
    simulation.run(phase);
    assert!(simulation.totals.grown - before < phase.bytes / 4.0);
}

#[test]
fn losing_the_core_does_not_shrink_the_nursery() {
    let phase = cache(256.0 * MIB, 0.2);
    let (quiet, busy) =
        (settled(Machine::QUIET, phase).0, settled(Machine { wild: 0.15, ..Machine::QUIET }, phase).0);
    assert!(busy > 0.8 * quiet, "{busy} against {quiet}");
}

#[test]
fn slow_roots_make_pauses_rarer_and_not_more_frequent() {
    let slow = Machine { roots: 20e6, ..Machine::QUIET };
    let [garbage, survivors] = [0.0, 0.2].map(|keep| {
        let phase = cache(256.0 * MIB, keep);
        settled(slow, phase).0 / settled(Machine::QUIET, phase).0
    });
    assert!(garbage > 4.0 && survivors > 0.4, "{garbage}, {survivors}");
}

#[test]
fn the_nursery_and_the_tlhs_grow_with_the_threads() {
    let sizes = [1, 4, 16, 64]
        .map(|threads| settled(Machine { cores: 64, threads, ..Machine::QUIET }, cache(2.0 * GIB, 0.0)));
    assert!(sizes.is_sorted_by(|a, b| 3.0 * a.0 < b.0 && a.1 <= b.1) && sizes[0].1 < sizes[1].1, "{sizes:?}");
}

#[test]
fn dead_data_goes_within_the_period_at_any_allocation_rate() {
    for (live, nanos_per_byte) in
        [16.0 * MIB, GIB].into_iter().flat_map(|live| [1.0, 100.0, 1e4, 1e7].map(|it| (live, it)))
    {
        let mut simulation = Simulation::new(unlimited(), Machine::QUIET, live, 1);
        let serve =
            Phase { bytes: f64::INFINITY, nanos: 30.0 * SECOND, nanos_per_byte, live, ..Phase::GARBAGE };
        simulation.run(Phase::build(live));
        simulation.run(serve);
        let period = simulation.policy.mark_period().as_nanos() as f64;
        assert!(period <= (10.0 * SECOND).max(live * 50.0));
        simulation.run(Phase { nanos: period + 2.0 * SECOND, live: 0.0, ..serve });
        assert!(simulation.old.size() < MIB, "{live} bytes at {nanos_per_byte} ns a byte");
    }
}

#[test]
fn a_process_that_only_ticks_over_spends_under_a_hundredth_of_a_core() {
    for (live, nanos_per_byte, most) in [(16.0 * MIB, 1e6, 0.01), (8.0 * GIB, 1e6, 0.01), (GIB, 1e30, 0.0)] {
        let mut simulation = Simulation::new(unlimited(), Machine::QUIET, live, 1);
        let tick =
            Phase { bytes: f64::INFINITY, nanos: 3600.0 * SECOND, nanos_per_byte, live, ..Phase::GARBAGE };
        simulation.run(Phase::build(live));
        simulation.run(Phase { nanos: 30.0 * SECOND, ..tick });
        let before = simulation.totals.work;
        simulation.run(tick);
        assert!(simulation.totals.work - before <= most * tick.nanos, "{live} bytes");
    }
}

#[test]
fn lowering_the_soft_limit_acts_without_allocation() {
    let (live, limit) = (512.0 * MIB, 64.0 * MIB);
    let mut simulation = Simulation::new(unlimited(), Machine::QUIET, live, 1);
    let sleep =
        Phase { bytes: f64::INFINITY, nanos: 5.0 * SECOND, nanos_per_byte: 1e30, live, ..Phase::GARBAGE };
    simulation.run(Phase::build(live));
    simulation.run(sleep);
    simulation.policy.set_soft_limit(&simulation.view(), limit as usize);
    simulation.old.kill(0.0, true);
    simulation.run(Phase { nanos: SECOND, live: 0.0, ..sleep });
    assert!(simulation.old.size() < limit);
}
