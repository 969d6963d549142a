//! The rules that every statistics file obeys. `docs/statistics.md` lists them.

use std::collections::HashMap;

use crate::read::{Pause, sum};

/// A rule, and whether it holds.
type Rules = Vec<(String, bool)>;

fn rules<const N: usize>(subject: &str, rules: [(&str, bool); N]) -> Rules {
    rules.into_iter().map(|(rule, holds)| (format!("{subject}: {rule}"), holds)).collect()
}

fn adds_up(whole: u64, parts: impl IntoIterator<Item = u64>) -> bool {
    u128::from(whole) == sum(parts)
}

fn order(pause: &Pause, previous: Option<&Pause>) -> Rules {
    let id = previous.map_or(Some(0), |previous| previous.id.checked_add(1));
    let later = previous.is_none_or(|last| last.at_us <= pause.at_us && last.allocated <= pause.allocated);
    rules("order", [("ids count from zero", id == Some(pause.id)), ("at_us and allocated never fall", later)])
}

fn totals(pause: &Pause) -> Rules {
    let [before, after] = [pause.spaces_before, pause.spaces_after].map(|s| [s.nursery, s.old, s.large]);
    let phases = sum(pause.phases_us.values().copied());
    // Each phase is rounded down.
    let timed = (phases..=phases + pause.phases_us.len() as u128).contains(&pause.pause_us.into());
    rules(
        "totals",
        [
            (
                "the spaces add up to used",
                adds_up(pause.used_before, before) && adds_up(pause.used_after, after),
            ),
            ("used_after <= committed", pause.used_after <= pause.committed),
            ("the phases add up to the pause", timed),
        ],
    )
}

fn scavenger(pause: &Pause) -> Rules {
    let s = &pause.scavenger;
    let by_age = adds_up(s.flip_bytes, s.flip_bytes_by_age.iter().copied())
        && adds_up(s.tenure_aggregate_bytes, s.tenure_bytes_by_age.iter().copied());
    let survivors = sum([s.flip_count, s.tenure_aggregate_count, s.retained_count]);
    let bytes = sum([s.flip_bytes, s.tenure_aggregate_bytes, s.retained_bytes]);
    let eden = || pause.compact_groups.iter().map(|group| &group.eden_stats);
    let live = (sum(eden().map(|eden| eden.live_objects)), sum(eden().map(|eden| eden.live_bytes)));
    // With a tenure age of zero there may be no survivor space to try.
    let both_failed = s.failed_tenure_count != 0 && (s.failed_flip_count != 0 || s.tenure_age == 0);
    rules(
        "scavenger",
        [
            ("the bytes by age add up", by_age),
            (
                "flipped + tenured + retained = live in eden",
                pause.kind != "partial" || (survivors, bytes) == live,
            ),
            ("a back-out follows failures in both spaces", !s.backout || both_failed),
            (
                "failed_tenure_largest <= failed_tenure_bytes",
                s.failed_tenure_largest <= s.failed_tenure_bytes,
            ),
            ("promotion in place copies nothing", s.promoted_in_place_bytes == 0 || survivors == 0),
            ("tenure_age <= 14 and tilt_ratio <= 100", s.tenure_age <= 14 && s.tilt_ratio <= 100),
        ],
    )
}

fn references(pause: &Pause) -> Rules {
    let r = &pause.references;
    let synchronizers = [
        r.ownable_synchronizer_nursery_survived,
        r.ownable_synchronizer_total_survived,
        r.ownable_synchronizer_candidates,
    ];
    let mut all = rules(
        "references",
        [
            ("unfinalized enqueued <= candidates", r.unfinalized_enqueued <= r.unfinalized_candidates),
            ("monitors cleared <= candidates", r.monitor_reference_cleared <= r.monitor_reference_candidates),
            ("synchronizers nursery_survived <= total_survived <= candidates", synchronizers.is_sorted()),
        ],
    );
    for (name, counts) in [
        ("weak_reference_stats", &r.weak_reference_stats),
        ("soft_reference_stats", &r.soft_reference_stats),
        ("phantom_reference_stats", &r.phantom_reference_stats),
        ("ephemeron_stats", &r.ephemeron_stats),
    ] {
        let holds = [counts.enqueued, counts.cleared, counts.candidates].is_sorted();
        all.extend(rules(name, [("enqueued <= cleared <= candidates", holds)]));
    }
    all
}

fn compact_groups(pause: &Pause) -> Rules {
    let groups = &pause.compact_groups;
    let failed = groups.iter().any(|group| group.failed_copied_objects != 0);
    let fits = groups.iter().all(|group| group.non_eden_stats.live_bytes <= group.collected_bytes);
    let mut all = rules(
        "compact_groups",
        [
            ("a partial collection has them, and no other", groups.is_empty() != (pause.kind == "partial")),
            ("it aborted if and only if a copy failed", pause.aborted == failed),
            ("non-eden live_bytes <= collected_bytes", fits),
        ],
    );
    for (index, group) in groups.iter().enumerate() {
        for (name, c) in [("eden_stats", &group.eden_stats), ("non_eden_stats", &group.non_eden_stats)] {
            let holds = adds_up(c.live_objects, [c.copied_objects, c.scanned_objects])
                && adds_up(c.live_bytes, [c.copied_bytes, c.scanned_bytes]);
            all.extend(rules(
                &format!("compact_groups[{index}].{name}"),
                [("live = copied + scanned", holds)],
            ));
        }
    }
    all
}

/// A message for each rule that a pause breaks.
pub fn violations(pauses: &[Pause]) -> Vec<String> {
    let (mut latest, mut messages) = (HashMap::new(), Vec::new());
    for pause in pauses {
        let previous = latest.insert(pause.heap, pause);
        let all = [
            order(pause, previous),
            totals(pause),
            scavenger(pause),
            references(pause),
            compact_groups(pause),
        ];
        let broken = all.into_iter().flatten().filter(|(_, holds)| !holds);
        messages.extend(broken.map(|(rule, _)| format!("pause {} breaks {rule}", pause.id)));
    }
    messages
}
