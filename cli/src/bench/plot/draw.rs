//! Draws a plot as an SVG that can stand alone.

use anyhow::Result;
use html_escape::encode_text;
use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::axis::{Axis, Scale};
use super::{Plot, Series, Style};

const WIDTH: u32 = 900;
const HEIGHT: u32 = 440;
const HEADING: u32 = 58;

/// The legend has a column of its own, and so covers no data.
const LEGEND: u32 = 195;

/// The markers that a plot's series share. More would hide the lines and swell the file.
const MARKERS: usize = 48;

/// The characters of a name that fit beside the bars.
const LONGEST_LABEL: usize = 24;

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;
type Chart<'a, 'b> = ChartContext<'a, SVGBackend<'b>, Cartesian2d<Axis, Axis>>;

impl Plot {
    /// `source` says under the title where the figures come from.
    pub fn svg(&self, source: &str) -> Result<String> {
        let height = self.rows().map_or(HEIGHT, |rows| HEADING + 70 + 40 * rows.max(2) as u32);
        let mut svg = String::new();
        self.draw(SVGBackend::with_string(&mut svg, (WIDTH, height)).into_drawing_area(), source)?;
        // Plotters has no call for the element that names an image.
        Ok(svg.replacen('>', &format!(">\n<title>{}</title>", encode_text(&self.title)), 1))
    }

    /// The number of groups, if it has bars.
    fn rows(&self) -> Option<usize> {
        if let Scale::Names(names) = &self.y.1 { Some(names.len()) } else { None }
    }

    fn draw(&self, root: Area, source: &str) -> Result<()> {
        root.fill(&WHITE)?;
        root.draw_text(&self.title, &font(17).style(FontStyle::Bold).into(), (12, 12))?;
        root.draw_text(source, &font(12).color(&RGBColor(85, 85, 85)), (12, 36))?;
        let (body, legend) = root.margin(HEADING, 0, 0, 0).split_horizontally(WIDTH - LEGEND);

        let (points, bars) = (self.series.iter().flat_map(|series| &series.points), self.rows().is_some());
        let x = Axis::fit(&self.x.1, points.clone().map(|point| point.0));
        let y = Axis::fit(&self.y.1, points.map(|point| point.1));
        let y = if bars { y.reversed() } else { y };
        let mut chart = ChartBuilder::on(&body)
            .margin(8)
            .margin_right(20)
            .x_label_area_size(46)
            .y_label_area_size((36 + 7 * y.longest_label() as u32).max(72))
            .build_cartesian_2d(x.clone(), y.clone())?;
        let mut mesh = chart.configure_mesh();
        if bars {
            mesh.disable_y_mesh();
        }
        mesh.x_desc(self.x.0).y_desc(self.y.0).label_style(font(13)).axis_desc_style(font(14));
        mesh.bold_line_style(RGBColor(225, 225, 225)).draw()?;

        for (index, series) in self.series.iter().enumerate() {
            if bars { self.draw_bars(&mut chart, index) } else { self.draw_line(&mut chart, series, [&x, &y]) }?;
            draw_key(&legend, 20 + 24 * index as i32, series, bars)?;
        }
        Ok(root.present()?)
    }

    fn draw_line(&self, chart: &mut Chart, series: &Series, [x, y]: [&Axis; 2]) -> Result<()> {
        let (Series { style, points, .. }, place) = (series, |point: &(f64, f64)| (x.place(point.0), y.place(point.1)));
        let joined = |point: &(f64, f64)| x.holds(point.0) && y.holds(point.1);
        for run in points.split(|point| !joined(point)).filter(|run| run.len() > 1) {
            chart.draw_series(LineSeries::new(run.iter().map(place), style.colour.stroke_width(2)))?;
        }
        let step = points.len().div_ceil((MARKERS / self.series.len()).max(6));
        let marked = points.iter().rev().enumerate().filter(|(index, point)| index % step == 0 || !joined(point));
        chart.draw_series(marked.map(|(_, point)| EmptyElement::at(place(point)) + marker(*style)))?;
        Ok(())
    }

    fn draw_bars(&self, chart: &mut Chart, index: usize) -> Result<()> {
        let (Series { style, points, .. }, thickness) = (&self.series[index], 0.7 / self.series.len() as f64);
        chart.draw_series(points.iter().map(|&(length, row)| {
            let top = row - 0.35 + thickness * index as f64;
            Rectangle::new([(0.0, top), (length, top + 0.92 * thickness)], style.colour.filled())
        }))?;
        Ok(())
    }
}

fn draw_key(legend: &Area, y: i32, series: &Series, bars: bool) -> Result<()> {
    let colour = series.style.colour;
    if bars {
        legend.draw(&Rectangle::new([(0, y - 6), (26, y + 6)], colour.filled()))?;
    } else {
        legend.draw(&PathElement::new([(0, y), (26, y)], colour.stroke_width(2)))?;
        legend.draw(&(EmptyElement::at((13, y)) + marker(series.style)))?;
    }
    let style = TextStyle::from(font(13)).pos(Pos::new(HPos::Left, VPos::Center));
    Ok(legend.draw_text(&series.name, &style, (34, y))?)
}

fn marker(style: Style) -> Polygon<(i32, i32)> {
    Polygon::new(style.marker, style.colour.filled())
}

fn font(pixels: u8) -> FontDesc<'static> {
    // The SVG backend divides a size by this.
    ("sans-serif", 1.24 * f64::from(pixels)).into_font()
}

/// Cuts a label to length, and replaces the characters that XML cannot hold even when escaped.
pub fn legible(label: &str) -> String {
    let shown = label.chars().take(LONGEST_LABEL).map(|c| if c.is_control() { char::REPLACEMENT_CHARACTER } else { c });
    shown.chain((label.chars().count() > LONGEST_LABEL).then_some('…')).collect()
}

#[cfg(test)]
mod tests {
    use ntest::timeout;

    use crate::bench::plot::{BLUE, Plot, Scale};

    #[test]
    #[timeout(60_000)]
    fn a_name_stays_text() {
        let names = Scale::Names(vec!["<b>&\u{1}".into()]);
        let svg = Plot::new("<i>", ("x", Scale::Linear), ("y", names)).with("s", BLUE, [(0.0, 0.0)]).svg("").unwrap();
        assert!(svg.contains("&lt;b&gt;&amp;\u{fffd}") && svg.contains("<title>&lt;i&gt;</title>"), "{svg}");
    }
}
