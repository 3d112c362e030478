//! Plots, described as data and drawn as SVG.

mod axis;
mod draw;
mod style;

pub use self::axis::Scale;
pub use self::style::*;

pub struct Plot {
    pub title: String,
    /// For under the plot, and no part of its SVG.
    pub caption: String,
    /// Each axis has a label, with its unit.
    pub x: (&'static str, Scale),
    /// With [`Scale::Names`] the plot has level bars, and otherwise lines.
    pub y: (&'static str, Scale),
    pub series: Vec<Series>,
}

pub struct Series {
    name: String,
    style: Style,
    points: Vec<(f64, f64)>,
}

impl Plot {
    pub fn new(title: impl Into<String>, x: (&'static str, Scale), y: (&'static str, Scale)) -> Plot {
        Plot { title: title.into(), caption: String::new(), x, y, series: Vec::new() }
    }

    pub fn caption(self, caption: impl Into<String>) -> Plot {
        Plot { caption: caption.into(), ..self }
    }

    /// Adds a series, unless it has no point that can be drawn.
    pub fn with(mut self, name: &str, style: Style, points: impl IntoIterator<Item = (f64, f64)>) -> Plot {
        let mut points: Vec<_> = points.into_iter().filter(|(x, y)| x.is_finite() && y.is_finite()).collect();
        points.sort_by(|one, other| one.0.total_cmp(&other.0));
        self.series.extend((!points.is_empty()).then(|| Series { name: name.into(), style, points }));
        self
    }
}
