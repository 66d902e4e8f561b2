//! Changes, intervals and figures, in the words that every output uses for them.

use super::scale::{self, readable};
use kmatrix_core::analysis::Mover;
use kmatrix_core::metric::Unit;
use kmatrix_core::metric::amount::WorkUnit;
use kmatrix_core::stats::verdict::Verdict;
use kmatrix_core::text::counted;

pub fn percent(change: f64) -> String {
    format!("{:+.1} %", change * 100.0)
}

/// Such as `-12.0 % (-15.1 % to -9.3 %)`. An exact change has no interval to show.
pub fn amount(change: Option<f64>, interval: Option<[f64; 2]>) -> String {
    let interval = interval.filter(|[low, high]| low != high);
    let interval =
        interval.map(|[low, high]| format!(" ({} to {})", percent(low), percent(high))).unwrap_or_default();
    change.map_or("-".into(), percent) + &interval
}

/// Such as `21.3 → 24.5 MiB/s`, or `4 → 8 per MiB`.
pub fn from_to(figures: [f64; 2], unit: &Unit, per: Option<WorkUnit>) -> String {
    let [before, after] = figures.map(|value| readable(value, unit));
    let per = per.map(|per| format!("per {per}")).unwrap_or_default();
    let words = [format!("{before} → {after}"), scale::label(unit), per];
    Vec::from_iter(words.into_iter().filter(|word| !word.is_empty())).join(" ")
}

pub fn reason(mover: &Mover) -> String {
    format!("{} {}", mover.metric, from_to([mover.baseline, mover.cell], mover.metric.unit(), mover.per))
}

/// Such as `1 regression, 3 same`, from verdicts that are in order.
pub fn tally(verdicts: impl Iterator<Item = Verdict>) -> String {
    let of_kind = |alike: &[Verdict]| match alike[0] {
        verdict @ (Verdict::Regression | Verdict::Improvement) => counted(alike.len(), verdict.name()),
        verdict => format!("{} {}", alike.len(), verdict.name()),
    };
    let kinds = Vec::from_iter(Vec::from_iter(verdicts).chunk_by(PartialEq::eq).map(of_kind));
    if kinds.is_empty() { "no verdicts".into() } else { kinds.join(", ") }
}

/// Only a regression is in capitals, so that it can be searched for.
pub fn tag(verdict: Verdict) -> &'static str {
    if verdict == Verdict::Regression { "REGRESSION" } else { verdict.name() }
}

/// The first of a list, and after them `and 3 more` if it is longer than `most`.
pub fn at_most(items: impl IntoIterator<Item = String>, most: usize) -> Vec<String> {
    let mut items = items.into_iter();
    let mut first = Vec::from_iter(items.by_ref().take(most));
    let more = items.count();
    first.extend((more > 0).then(|| format!("and {more} more")));
    first
}
