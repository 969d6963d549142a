//! The HTML page. It has no script and loads nothing, and the template escapes all text.

use std::cmp::Reverse;

use maud::{DOCTYPE, Markup, PreEscaped, html};
use plotters::style::RGBColor;

use crate::charts::{self, Drawn, mib};
use crate::read::{Pause, sum};
use crate::survival::{self, Rates};

const STYLE: &str = "
body { font: 14px/1.4 sans-serif; color: #222; background: #fff; max-width: 960px; margin: 16px auto; }
h1 { font-size: 20px; margin: 0; overflow-wrap: anywhere; }
h2 { font-size: 15px; margin: 12px 0 2px; }
p { margin: 4px 0; }
svg { max-width: 100%; height: auto; }
table { border-collapse: collapse; width: 100%; }
th, td { text-align: left; padding: 2px 12px 2px 0; border-bottom: 1px solid #ddd; }
.pair { display: grid; grid-template-columns: 1fr 1fr; gap: 20px; }
.legend i { display: inline-block; width: 10px; height: 10px; margin: 0 4px 0 14px; }
.legend, .note { color: #555; font-size: 13px; font-weight: normal; }
.warning { background: #fff3cd; padding: 2px 8px; overflow-wrap: anywhere; }
";

/// Rows in the table of the longest pauses.
const LONGEST: usize = 5;

fn ms(micros: impl Into<u128>) -> String {
    format!("{:.2} ms", micros.into() as f64 / 1e3)
}

fn legend(entries: impl IntoIterator<Item = (&'static str, RGBColor)>) -> Markup {
    html! {
        span.legend {
            @for (name, RGBColor(r, g, b)) in entries {
                i style={ "background: rgb(" (r) "," (g) "," (b) ")" } {} (name)
            }
        }
    }
}

fn summary(longest_first: &[&Pause], last: &Pause) -> Markup {
    let (count, total) = (longest_first.len(), sum(longest_first.iter().map(|pause| pause.pause_us)));
    let over = longest_first.iter().filter(|pause| pause.pause_us > pause.pause_target_us).count();
    html! {
        p {
            (count) " pauses took " (ms(total)) " of " (format!("{:.2}", last.at_us as f64 / 1e6)) " s. Median "
            (ms(longest_first[count / 2].pause_us)) ", 99th percentile " (ms(longest_first[count / 100].pause_us))
            ", longest " (ms(longest_first[0].pause_us)) ". " (over) " over the target of "
            (ms(last.pause_target_us)) ". " (format!("{:.0}", mib(last.allocated as f64))) " MiB allocated."
        }
    }
}

fn survival_chart(rates: &Rates, axis: &str, if_empty: &str) -> Drawn<Markup> {
    Ok(match rates.is_empty() {
        true => html! { p { (if_empty) } },
        false => PreEscaped(charts::survival(rates, axis)?),
    })
}

fn row(pause: &Pause) -> Markup {
    let mut phases = Vec::from_iter(pause.phases_us.iter().filter(|&(_, &micros)| micros != 0));
    phases.sort_by_key(|&(_, &micros)| Reverse(micros));
    let phases =
        Vec::from_iter(phases.iter().take(3).map(|&(name, &micros)| format!("{name} {}", ms(micros))));
    html! {
        tr {
            td { (pause.id) }
            td { (pause.kind) }
            td { (pause.cause) }
            td { (ms(pause.pause_us)) }
            td { (ms(pause.time_to_safepoint_us)) }
            td { (phases.join(", ")) }
        }
    }
}

/// `pauses` are one heap's, and there is at least one.
pub fn render(title: &str, pauses: &[Pause], warnings: &[String]) -> Drawn<String> {
    let mut longest_first = Vec::from_iter(pauses);
    longest_first.sort_by_key(|pause| Reverse(pause.pause_us));
    let promoted = sum(pauses.iter().map(|pause| pause.scavenger.promoted_in_place_bytes));
    let by_age = survival_chart(
        &survival::by_age(pauses),
        "scavenges survived before",
        "No pause copied the nursery.",
    )?;
    let by_group =
        survival_chart(&survival::by_group(pauses), "compact group", "No old region was evacuated.")?;
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                title { (title) }
                style { (PreEscaped(STYLE)) }
            }
            body {
                h1 { (title) }
                @for warning in warnings { p.warning { (warning) } }
                (summary(&longest_first, &pauses[pauses.len() - 1]))
                h2 { "Spaces" (legend(charts::SPACES_LEGEND)) }
                (PreEscaped(charts::spaces(pauses)?))
                h2 { "Pauses" (legend(charts::PAUSES_LEGEND)) }
                (PreEscaped(charts::pauses(pauses)?))
                div.pair {
                    section {
                        h2 { "Survival by age" }
                        (by_age)
                        p.note { "Leaves out " (format!("{:.0}", mib(promoted as f64))) " MiB promoted in place, untraced." }
                    }
                    section {
                        h2 { "Survival by compact group" }
                        (by_group)
                        p.note { "Of the old regions that partial collections took." }
                    }
                }
                h2 { "Longest pauses" }
                table {
                    tr { @for name in ["id", "kind", "cause", "pause", "time to safepoint", "longest phases"] { th { (name) } } }
                    @for pause in longest_first.iter().take(LONGEST) { (row(pause)) }
                }
            }
        }
    };
    Ok(page.into_string())
}
