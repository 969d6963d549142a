//! Redraws the charts of `docs/performance.md` from its tables:
//! `cargo run -p coppice-report --example performance`.

use std::error::Error;
use std::path::Path;

use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

type Drawn<T> = Result<T, Box<dyn Error>>;
type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;

const OURS: &str = "coppice-gc";
const FONT: (&str, u32) = ("sans-serif", 14);
const NAVY: RGBColor = RGBColor(0, 114, 178);
const RUST: RGBColor = RGBColor(213, 94, 0);

/// A row for each collector or limit, and a column for each case. A cell that is not a number is `None`.
struct Table<'a> {
    cases: Vec<String>,
    rows: Vec<(&'a str, Vec<Option<f64>>)>,
}

impl<'a> Table<'a> {
    /// The one whose first cell is `corner`, less its rows of ratios, which are in italics, and their means.
    fn find(page: &'a str, corner: &str) -> Drawn<Self> {
        let cells =
            |line: &'a str| line.trim_matches('|').split('|').map(|cell| cell.trim_matches([' ', '*']));
        let mut lines = page.lines().skip_while(|line| cells(line).next() != Some(corner));
        let head = lines.next().ok_or(format!("there is no table headed {corner:?}"))?;
        let row = |line| {
            let mut cells = cells(line);
            (cells.next().unwrap_or_default(), cells.map(|cell| cell.replace(',', "").parse().ok()).collect())
        };
        let cases = cells(head).filter(|cell| cell.starts_with('`'));
        let rows = lines.skip(1).take_while(|line| line.starts_with('|') && !line.starts_with("| *"));
        Ok(Self { cases: cases.map(|case| case.replace('`', "")).collect(), rows: rows.map(row).collect() })
    }

    fn column(&self, case: usize) -> impl Iterator<Item = Option<f64>> {
        self.rows.iter().map(move |(_, cells)| cells[case])
    }
}

/// One panel for each case.
fn panels(path: &Path, height: u32, cases: usize, draw: impl Fn(&Area<'_>, usize) -> Drawn<()>) -> Drawn<()> {
    let root = SVGBackend::new(path, (1080, height * cases.div_ceil(3) as u32)).into_drawing_area();
    root.fill(&WHITE)?;
    for (case, area) in root.split_evenly((cases.div_ceil(3), 3)).iter().enumerate().take(cases) {
        draw(area, case)?;
    }
    Ok(root.present()?)
}

fn frame<'a, 'b, 'c>(area: &'a Area<'c>, title: &str) -> ChartBuilder<'a, 'b, SVGBackend<'c>> {
    let mut builder = ChartBuilder::on(area);
    builder.caption(title, (FONT.0, 18)).margin(12).x_label_area_size(36).y_label_area_size(48);
    builder
}

fn wall_against_gap(area: &Area<'_>, wall: &Table<'_>, gap: &Table<'_>, case: usize) -> Drawn<()> {
    let point =
        |((&(name, _), ms), gap): ((&(_, _), Option<f64>), Option<f64>)| Some((name, gap?, ms? / 1e3));
    let mut points: Vec<_> =
        wall.rows.iter().zip(wall.column(case)).zip(gap.column(case)).filter_map(point).collect();
    points.sort_by(|a, b| a.2.total_cmp(&b.2));
    let (least, most) = (points[0].2 / 1.2, points[points.len() - 1].2 * 1.3);
    let mut chart = frame(area, &wall.cases[case]).build_cartesian_2d(
        (0.3..40_000.0).log_scale(),
        (least..most).log_scale().with_key_points(
            [0.3, 0.5, 0.7, 1.0, 1.5, 2.0, 3.0, 5.0, 7.0, 10.0, 20.0]
                .into_iter()
                .filter(|s| (least..most).contains(s))
                .collect(),
        ),
    )?;
    (chart.configure_mesh().max_light_lines(0).bold_line_style(BLACK.mix(0.08)).label_style(FONT))
        .x_label_formatter(&|ms| format!("{ms:.0}"))
        .y_label_formatter(&|seconds| format!("{seconds:.1}"))
        .x_desc("longest gap, ms")
        .y_desc("wall time, s")
        .draw()?;
    // From the fastest up, each label is lifted clear of the earlier ones that are beside it.
    let mut labels: Vec<(i32, i32)> = Vec::new();
    for (name, gap, seconds) in points {
        let colour = if name.starts_with(OURS) { RUST } else { NAVY };
        let (x, y) = chart.backend_coord(&(gap, seconds));
        let beside = labels.iter().filter(|label| label.0.abs_diff(x) < 75);
        let lift = beside.map(|label| label.1 - 11 - y).fold(0, i32::min);
        labels.push((x, y + lift));
        let style = (FONT.0, 13).into_font().color(&colour).pos(Pos::new(HPos::Left, VPos::Center));
        let mark = EmptyElement::at((gap, seconds))
            + Circle::new((0, 0), 4, colour.filled())
            + PathElement::new([(0, 0), (12, lift)], colour.mix(0.4))
            + Text::new(name.to_owned(), (14, lift), style);
        chart.draw_series([mark])?;
    }
    Ok(())
}

fn time_against_heap(area: &Area<'_>, table: &Table<'_>, case: usize) -> Drawn<()> {
    let point = |(row, ms): (&(&str, _), Option<f64>)| Some((row.0.parse::<f64>().ok()?, ms? / 1e3));
    let points: Vec<_> = table.rows.iter().zip(table.column(case)).filter_map(point).collect();
    let (widest, slowest) =
        points.iter().fold((0.0, 0.0), |most, point| (point.0.max(most.0), point.1.max(most.1)));
    let mut chart =
        frame(area, &table.cases[case]).build_cartesian_2d(1.0..widest + 0.2, 0.0..slowest * 1.1)?;
    (chart.configure_mesh().max_light_lines(0).bold_line_style(BLACK.mix(0.08)).label_style(FONT))
        .x_labels(6)
        .y_labels(5)
        .x_desc("heap limit over live size")
        .y_desc("wall time, s")
        .draw()?;
    chart.draw_series(LineSeries::new(points, RUST.filled().stroke_width(2)).point_size(3))?;
    Ok(())
}

fn main() -> Drawn<()> {
    let docs = Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs");
    let page = std::fs::read_to_string(docs.join("performance.md"))?;
    let (wall, gap) = (Table::find(&page, "wall ms")?, Table::find(&page, "longest gap ms")?);
    panels(&docs.join("wall-and-gap.svg"), 380, wall.cases.len(), |area, case| {
        wall_against_gap(area, &wall, &gap, case)
    })?;
    let limits = Table::find(&page, "limit over live size")?;
    panels(&docs.join("time-and-heap.svg"), 240, limits.cases.len(), |area, case| {
        time_against_heap(area, &limits, case)
    })
}
