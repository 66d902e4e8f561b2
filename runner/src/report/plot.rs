//! The geometry of a line plot. The template draws it.

use super::grid::figure;
use serde::Serialize;

const LEFT: f64 = 44.0;
const RIGHT: f64 = 345.0;
const TOP: f64 = 10.0;
const BOTTOM: f64 = 170.0;

/// A value with the low and high ends of its spread, at each of a plot's positions.
pub type Values = Vec<Option<[f64; 3]>>;

#[derive(Serialize)]
pub struct Plot {
    title: String,
    /// Labels with their places.
    across: Vec<(String, f64)>,
    up: Vec<(String, f64)>,
    lines: Vec<Line>,
}

#[derive(Serialize)]
struct Line {
    name: String,
    colour: usize,
    /// x, y, and y of both ends of the spread.
    points: Vec<[f64; 4]>,
}

/// The least round number that is no smaller than `least`.
pub fn tick(least: f64) -> f64 {
    let magnitude = 10f64.powf(least.log10().floor());
    [1.0, 2.0, 2.5, 5.0, 10.0]
        .map(|multiple| multiple * magnitude)
        .into_iter()
        .find(|step| *step >= least)
        .unwrap_or(least)
}

impl Plot {
    /// The upright axis starts at zero, so that a small difference looks small, and reaches `highest`.
    pub fn new(title: String, labels: &[String], lines: Vec<(String, usize, Values)>, highest: f64) -> Self {
        let step = if highest > 0.0 { tick(highest / 4.0) } else { 1.0 };
        let tenth = |place: f64| (place * 10.0).round() / 10.0;
        let x = |index: usize| tenth(LEFT + (RIGHT - LEFT) * (index as f64 + 0.5) / labels.len() as f64);
        let y = |value: f64| tenth(BOTTOM - (BOTTOM - TOP) * value / (4.0 * step));
        let line = |(name, colour, values): (String, usize, Values)| {
            let points = values.iter().enumerate().filter_map(|(index, value)| {
                value.map(|[low, middle, high]| [x(index), y(middle), y(low), y(high)])
            });
            Line { name, colour: colour % 8, points: points.collect() }
        };
        Self {
            title,
            across: labels
                .iter()
                .enumerate()
                .step_by(labels.len().div_ceil(7).max(1))
                .map(|(index, label)| (label.clone(), x(index)))
                .collect(),
            up: (0..=4).map(|tick| f64::from(tick) * step).map(|value| (figure(value), y(value))).collect(),
            lines: lines.into_iter().map(line).filter(|line| !line.points.is_empty()).collect(),
        }
    }
}
