//! Each answer over time, from histories and run folders: one model, from which the formats take what they need.

mod benchmark;
mod load;
mod page;
#[cfg(test)]
mod tests;
mod text;

use super::scale;
use super::wording::{amount, percent};
use kmatrix_core::error::{Blame, Result};
use kmatrix_core::metric::{Better, Unit};
use kmatrix_core::record::check::Standing;
use kmatrix_core::record::watch::KnownCulprit;
use serde::Serialize;

/// The doc comments are the help of `--format`.
#[derive(Clone, Copy, clap::ValueEnum)]
pub enum TrendFormat {
    /// One file that works offline
    Html,
    Text,
    Json,
    /// The latest figures, as github-action-benchmark's customSmallerIsBetter reads them
    Benchmark,
}

/// As `--format json` prints it.
#[derive(Default, Serialize)]
pub struct Trend {
    /// What a reader must know, such as that there are several hosts.
    notes: Vec<String>,
    hosts: Vec<String>,
    /// Oldest first.
    entries: Vec<Entry>,
    regressions: Vec<Regression>,
    /// Those that have been a regression come first.
    series: Vec<Series>,
    #[serde(skip)]
    has_history: bool,
}

/// A night or a run.
#[derive(Serialize)]
struct Entry {
    date: String,
    /// Such as `night 3`, or a run folder's name.
    name: String,
    /// A night's status, or how a run's answers came out.
    status: String,
    /// A night's tip, or a run's kernels.
    kernels: String,
    /// What a night's tip was compared with.
    pin: Option<String>,
    /// Its place among the hosts. `None` for a night that measured nothing.
    host: Option<usize>,
    folder: Option<String>,
}

#[derive(Serialize)]
struct Regression {
    number: u32,
    /// Places among the entries: the night that first saw it, and the one that saw it gone.
    seen: usize,
    fixed: Option<usize>,
    accepted: bool,
    culprit: Option<KnownCulprit>,
    /// In words.
    symptom: String,
}

#[derive(Serialize)]
struct Series {
    title: String,
    /// `None` where the values are changes against a baseline. Otherwise they are a cell's own medians.
    unit: Option<Unit>,
    #[serde(skip)]
    better: Better,
    points: Vec<Point>,
    /// Places among the regressions, of those that showed in it.
    regressions: Vec<usize>,
}

#[derive(Serialize)]
struct Point {
    /// Its place among the entries.
    entry: usize,
    value: f64,
    /// Of a change: what its pairs of boots leave open. Of a median: the quartiles of the samples.
    interval: Option<[f64; 2]>,
    /// A median has none.
    standing: Option<Standing>,
}

impl Trend {
    pub fn render(&self, format: TrendFormat, width: usize) -> Result<String> {
        let json = |text: serde_json::Result<String>| Ok(text.or_host("cannot write the trend")? + "\n");
        match format {
            TrendFormat::Html => page::render(self),
            TrendFormat::Text => Ok(text::render(self, width)),
            TrendFormat::Json => json(serde_json::to_string_pretty(self)),
            TrendFormat::Benchmark => json(serde_json::to_string_pretty(&benchmark::figures(self))),
        }
    }

    fn title(&self) -> String {
        let [first, last] = [self.entries.first(), self.entries.last()].map(|it| it.map_or("", Entry::day));
        if first == last { format!("NFS on {first}") } else { format!("NFS from {first} to {last}") }
    }

    /// The series to show in full, and the rest. Of more than `most`, the rest are the changes that were never a difference.
    fn split_series(&self, most: usize) -> (Vec<&Series>, Vec<&Series>) {
        self.series.iter().partition(|series| {
            self.series.len() <= most
                || series.unit.is_some()
                || series.has(Standing::Worse)
                || series.has(Standing::Better)
        })
    }

    /// Such as `open`, or `fixed by night 7`.
    fn fate(&self, regression: &Regression) -> String {
        match regression.fixed {
            Some(entry) => format!("fixed by {}", self.entries[entry].name),
            None if regression.accepted => "accepted".into(),
            None => "open".into(),
        }
    }
}

impl Entry {
    fn day(&self) -> &str {
        self.date.split('T').next().unwrap_or_default()
    }
}

impl Regression {
    fn cause(&self) -> String {
        let known = |it: &KnownCulprit| format!("{} on {}", it.revision.cited(), it.side.phrase());
        self.culprit.as_ref().map_or("no culprit is known".into(), known)
    }
}

impl Series {
    fn has(&self, standing: Standing) -> bool {
        self.points.iter().any(|point| point.standing == Some(standing))
    }

    fn in_words(&self, value: f64) -> String {
        self.unit.as_ref().map_or_else(|| percent(value), |unit| scale::readable(value, unit))
    }

    /// With its interval.
    fn describe(&self, point: &Point) -> String {
        let Some(unit) = &self.unit else { return amount(Some(point.value), point.interval) };
        let spread = point.interval.filter(|[low, high]| low != high);
        let spread =
            spread.map(|[low, high]| format!(" ({} to {})", self.in_words(low), self.in_words(high)));
        format!("{} {}{}", self.in_words(point.value), scale::label(unit), spread.unwrap_or_default())
    }
}

fn word_for(standing: Option<Standing>) -> &'static str {
    match standing {
        Some(Standing::Worse) => "regression",
        Some(Standing::Better) => "improvement",
        Some(Standing::Open) => "undecided",
        Some(Standing::Clear) | None => "",
    }
}
