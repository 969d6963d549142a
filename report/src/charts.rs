//! The charts, as SVG. No text from the file goes into them.

use std::error::Error;

use plotters::coord::Shift;
use plotters::coord::ranged1d::{AsRangedCoord, ValueFormatter};
use plotters::coord::types::RangedCoordf64;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use crate::read::{KINDS, Pause, Spaces};
use crate::survival::Rates;

pub type Drawn<T> = Result<T, Box<dyn Error>>;
type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;
type Chart<'a, 'b, Y> = ChartContext<'a, SVGBackend<'b>, Cartesian2d<RangedCoordf64, Y>>;

const WIDTH: u32 = 960;
const HEIGHT: u32 = 250;
/// Shorter pauses lie on the axis.
const SHORTEST_MILLIS: f64 = 0.01;
const FONT: (&str, u32) = ("sans-serif", 15);

// Told apart with the common kinds of colour blindness too.
const NAVY: RGBColor = RGBColor(0, 114, 178);
const SKY: RGBColor = RGBColor(150, 205, 240);
const AMBER: RGBColor = RGBColor(230, 159, 0);
const TEAL: RGBColor = RGBColor(0, 158, 115);
const RUST: RGBColor = RGBColor(213, 94, 0);
const PINK: RGBColor = RGBColor(204, 121, 167);
const GREY: RGBColor = RGBColor(130, 130, 130);

pub const SPACES_LEGEND: [(&str, RGBColor); 6] = [
    ("nursery", AMBER),
    ("large objects", PINK),
    ("old", SKY),
    ("committed", GREY),
    ("target size", RUST),
    ("live at the last mark", NAVY),
];
pub const PAUSES_LEGEND: [(&str, RGBColor); 6] = [
    (KINDS[0], NAVY),
    (KINDS[1], AMBER),
    (KINDS[2], TEAL),
    (KINDS[3], PINK),
    ("other", GREY),
    ("target", RUST),
];

pub fn mib(bytes: f64) -> f64 {
    bytes / f64::from(1 << 20)
}

fn seconds(micros: u64) -> f64 {
    micros as f64 / 1e6
}

fn millis(micros: u64) -> f64 {
    (micros as f64 / 1e3).max(SHORTEST_MILLIS)
}

fn svg(width: u32, draw: impl FnOnce(&Area<'_>) -> Drawn<()>) -> Drawn<String> {
    let mut text = String::new();
    let area = SVGBackend::with_string(&mut text, (width, HEIGHT)).into_drawing_area();
    draw(&area)?;
    area.present()?;
    drop(area);
    Ok(text)
}

/// Axes for the whole run.
fn timeline<'a, 'b, Y: AsRangedCoord<Value = f64, CoordDescType: ValueFormatter<f64>>>(
    area: &'a Area<'b>,
    pauses: &[Pause],
    unit: &str,
    values: Y,
) -> Drawn<Chart<'a, 'b, Y::CoordDescType>> {
    let end = pauses.iter().map(|pause| seconds(pause.at_us)).fold(1e-3, f64::max);
    let mut chart = (ChartBuilder::on(area).margin(8).x_label_area_size(40).y_label_area_size(60))
        .build_cartesian_2d(0.0..end * 1.005, values)?;
    (chart.configure_mesh().max_light_lines(0).bold_line_style(BLACK.mix(0.08)).y_labels(8))
        .label_style(FONT)
        .x_desc("seconds")
        .y_desc(unit)
        .draw()?;
    Ok(chart)
}

/// About one pause for each pixel, so that a long run makes a small page. Those with the highest `key` stay.
fn thinned<'a>(pauses: &[&'a Pause], key: fn(&Pause) -> u64) -> Vec<&'a Pause> {
    let runs = pauses.chunks(pauses.len().div_ceil(WIDTH as usize).max(1));
    runs.filter_map(|run| run.iter().copied().max_by_key(|pause| key(pause))).collect()
}

pub fn spaces(pauses: &[Pause]) -> Drawn<String> {
    svg(WIDTH, |area| {
        let shown = thinned(&Vec::from_iter(pauses), |pause| pause.used_before);
        let highest =
            pauses.iter().map(|p| mib(p.used_before.max(p.committed).max(p.target).max(p.live) as f64));
        let mut chart = timeline(area, pauses, "MiB", 0.0..highest.fold(1e-3, f64::max) * 1.05)?;
        let (layers, lines) = SPACES_LEGEND.split_at(3);
        // Each layer is drawn from zero, and the next covers its lower part.
        for (layer, (_, colour)) in layers.iter().enumerate() {
            let top =
                |s: Spaces| mib([s.nursery, s.large, s.old][layer..].iter().map(|&bytes| bytes as f64).sum());
            let points = shown.iter().flat_map(|pause| {
                let start = seconds(pause.at_us.saturating_sub(pause.pause_us));
                [(start, top(pause.spaces_before)), (seconds(pause.at_us), top(pause.spaces_after))]
            });
            chart.draw_series(AreaSeries::new(points, 0.0, colour))?;
        }
        for (line, (_, colour)) in lines.iter().enumerate() {
            let point = |p: &&Pause| (seconds(p.at_us), mib([p.committed, p.target, p.live][line] as f64));
            chart.draw_series(LineSeries::new(shown.iter().map(point), colour.stroke_width(2)))?;
        }
        Ok(())
    })
}

pub fn pauses(pauses: &[Pause]) -> Drawn<String> {
    svg(WIDTH, |area| {
        let highest = pauses.iter().map(|pause| millis(pause.pause_us.max(pause.pause_target_us)));
        // On a linear axis, one full collection would flatten all the rest.
        let mut chart =
            timeline(area, pauses, "ms", (SHORTEST_MILLIS..highest.fold(1.0, f64::max) * 1.5).log_scale())?;
        let [kinds @ .., (_, target_colour)] = PAUSES_LEGEND;
        let series = |pause: &Pause| KINDS.iter().position(|&kind| kind == pause.kind).unwrap_or(KINDS.len());
        for (index, (_, colour)) in kinds.iter().enumerate() {
            let of_kind = Vec::from_iter(pauses.iter().filter(|pause| series(pause) == index));
            let dot =
                |p: &Pause| Circle::new((seconds(p.at_us), millis(p.pause_us)), 3, colour.mix(0.8).filled());
            chart.draw_series(thinned(&of_kind, |pause| pause.pause_us).into_iter().map(dot))?;
        }
        let (target, time) = (millis(pauses[0].pause_target_us), chart.x_range());
        chart.draw_series(LineSeries::new(
            [(time.start, target), (time.end, target)],
            target_colour.stroke_width(2),
        ))?;
        Ok(())
    })
}

/// A bar for each rate. With few enough to leave room, each says how much was collected.
pub fn survival(rates: &Rates, axis: &str) -> Drawn<String> {
    svg(WIDTH / 2 - 10, |area| {
        let last = rates.keys().copied().fold(3, usize::max);
        let mut chart = (ChartBuilder::on(area).margin(8).x_label_area_size(40).y_label_area_size(60))
            .build_cartesian_2d((0..last).into_segmented(), 0.0..119.0)?;
        (chart.configure_mesh().disable_x_mesh().y_max_light_lines(0).bold_line_style(BLACK.mix(0.08)))
            .label_style(FONT)
            .x_labels(16)
            .y_labels(6)
            .y_label_formatter(&|percent| format!("{percent:.0}"))
            .x_desc(axis)
            .y_desc("% of bytes survived")
            .draw()?;
        chart.draw_series(rates.iter().map(|(&index, rate)| {
            let corners =
                [(SegmentValue::Exact(index), 0.0), (SegmentValue::Exact(index + 1), rate.percent())];
            let mut bar = Rectangle::new(corners, NAVY.filled());
            bar.set_margin(0, 0, 4, 4);
            bar
        }))?;
        let style = TextStyle::from((FONT.0, 13)).pos(Pos::new(HPos::Center, VPos::Bottom));
        chart.draw_series(rates.iter().map(|(&index, rate)| {
            let percent = rate.percent();
            let of = if last < 5 { format!("% of {:.0} MiB", mib(rate.collected)) } else { String::new() };
            Text::new(format!("{percent:.0}{of}"), (SegmentValue::CenterOf(index), percent + 2.0), &style)
        }))?;
        Ok(())
    })
}
