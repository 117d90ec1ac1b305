//! Draws compile time against run time: a large dot for each contender's mean, and a small one for each program.

use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result};
use plotters::prelude::*;

use crate::summary::{Speeds, Summary, geometric_mean};

/// They differ for colour-blind readers too.
const COLOURS: [RGBColor; 6] = [
    RGBColor(213, 94, 0),
    RGBColor(90, 90, 90),
    RGBColor(230, 159, 0),
    RGBColor(204, 121, 167),
    RGBColor(0, 114, 178),
    RGBColor(0, 158, 115),
];

/// Compile time and run time, as multiples of the first contender's.
type Point = (f64, f64);

struct Series<'a> {
    name: &'a str,
    mean: Point,
    programs: Vec<Point>,
}

pub fn draw(summary: &Summary, path: &Path) -> Result<()> {
    let point = |speeds: &Speeds| Some((speeds.compile.recip(), speeds.run?.recip()));
    let series = summary.contenders().filter(|(name, _)| !name.ends_with(" -j2")).map(|(name, speeds)| {
        let programs = speeds.iter().map(point).collect::<Option<_>>()?;
        Some(Series { name: name.trim_end_matches(" -j1"), mean: point(&geometric_mean(speeds))?, programs })
    });
    let series: Vec<Series<'_>> = series.collect::<Option<_>>().context("a chart needs programs that run")?;
    let points = || series.iter().flat_map(|series| &series.programs);
    let (across, up) = (around(points().map(|point| point.0), 2.0), around(points().map(|point| point.1), 1.1));

    let area = SVGBackend::new(path, (760, 440)).into_drawing_area();
    area.fill(&WHITE)?;
    let mut chart = ChartBuilder::on(&area)
        .margin(15)
        .x_label_area_size(50)
        .y_label_area_size(60)
        .build_cartesian_2d(across.log_scale(), 0.0..up.end)?;
    chart
        .configure_mesh()
        .max_light_lines(0)
        .label_style(("sans-serif", 17))
        .x_desc(format!("compile time ({} = 1, log scale)", series[0].name))
        .y_desc(format!("run time ({} = 1)", series[0].name))
        .draw()?;
    for (Series { name, mean, programs }, colour) in series.iter().zip(COLOURS.iter().cycle()) {
        chart.draw_series(programs.iter().map(|&point| Circle::new(point, 3, colour.mix(0.4).filled())))?;
        let dot = |(x, y)| Circle::new((x + 10, y), 7, colour.filled());
        chart.draw_series([Circle::new(*mean, 7, colour.filled())])?.label(*name).legend(dot);
    }
    chart
        .configure_series_labels()
        .position(SeriesLabelPosition::UpperRight)
        .label_font(("sans-serif", 18))
        .background_style(WHITE)
        .border_style(BLACK.mix(0.3))
        .draw()?;
    Ok(area.present()?)
}

fn around(values: impl Iterator<Item = f64>, margin: f64) -> Range<f64> {
    values.fold(1.0..1.0, |range: Range<f64>, value| range.start.min(value / margin)..range.end.max(value * margin))
}
