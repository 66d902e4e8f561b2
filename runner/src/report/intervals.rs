//! The geometry of the interval plot: every answer against its floor, with its pairs underneath.

use super::Report;
use super::answer::{AnswerReport, is_worth_a_word};
use super::wording::amount;
use kmatrix_core::analysis::Basis;
use kmatrix_core::stats::verdict::Verdict;
use serde::Serialize;

/// The ratios at which the scale may end. It is logarithmic, so that a halving and a doubling are equally far.
const REACHES: [f64; 6] = [1.05, 1.25, 1.5, 2.0, 4.0, 10.0];

#[derive(Serialize)]
pub struct IntervalPlot {
    /// Labels with their places. Every place is in percent of the plot's width.
    ticks: Vec<(String, f64)>,
    groups: Vec<Group>,
}

#[derive(Serialize)]
struct Group {
    /// Its ends are at the metric's floor, so that no regression lies inside it.
    band: [f64; 2],
    answer: Mark,
    parts: Vec<Mark>,
}

#[derive(Serialize)]
struct Mark {
    label: String,
    verdict: Verdict,
    amount: String,
    at: Option<f64>,
    interval: Option<[f64; 2]>,
    /// Each round's own change.
    rounds: Vec<f64>,
}

/// The log ratio at the right edge.
#[derive(Clone, Copy)]
struct Scale(f64);

impl Scale {
    fn place(self, log_ratio: f64) -> f64 {
        (500.0 + 500.0 * (log_ratio / self.0).clamp(-1.0, 1.0)).round() / 10.0
    }

    fn mark(self, label: String, basis: &Basis, with_rounds: bool) -> Mark {
        let (effect, of_change) = (basis.effect(), |change: f64| self.place(change.ln_1p()));
        let rounds = basis.estimate.d.iter().filter(|_| with_rounds);
        Mark {
            label,
            verdict: effect.verdict,
            amount: amount(effect.change, effect.interval),
            at: effect.change.map(of_change),
            interval: effect.interval.map(|ends| ends.map(of_change)),
            rounds: rounds.map(|d| self.place(basis.subject().oriented(*d))).collect(),
        }
    }

    fn group(self, shown: &AnswerReport, report: &Report) -> Group {
        let (answer, verdicts) = (report.answer(shown.index), &report.outcome.verdicts);
        let (whole, is_pooled) = (verdicts.basis_of_part(answer, None), answer.rows.len() > 1);
        let pairs = verdicts.rows_of(answer).filter(|_| is_pooled).map(|row| {
            self.mark(report.names_of(row.subject.pair.ids).setting.clone(), &row.basis(None), true)
        });
        // A pair as a whole has its mark already.
        let sizes = answer.judgement.parts.iter().filter(|part| part.size.is_some() && is_worth_a_word(part));
        let sizes = sizes.map(|part| verdicts.basis_of_part(answer, Some(part)));
        Group {
            band: [-1.0, 1.0].map(|side| self.place(side * whole.subject().thresholds.floor)),
            answer: self.mark(shown.title(), &whole, !is_pooled),
            parts: pairs.chain(sizes.map(|it| self.mark(report.place_of(&it), &it, true))).collect(),
        }
    }
}

impl IntervalPlot {
    pub fn of(report: &Report) -> Self {
        let effects = report.shown().map(|it| it.effect).chain(report.shown_pairs().map(|it| it.effect));
        let ends = report.shown().flat_map(|answer| answer.overall.interval).flatten();
        let margin = report.plan().thresholds.bound();
        let furthest = effects
            .flat_map(|it| it.change)
            .chain(ends)
            .map(|change| change.ln_1p().abs())
            .fold(1.5 * margin, f64::max);
        let reach =
            REACHES.into_iter().find(|reach| reach.ln() >= furthest).unwrap_or(REACHES[REACHES.len() - 1]);
        let scale = Scale(reach.ln() * 1.12);
        let tick = |ratio: f64| {
            let label = if ratio == 1.0 { "0".into() } else { format!("{:+.0} %", (ratio - 1.0) * 100.0) };
            (label, scale.place(ratio.ln()))
        };
        Self {
            ticks: [1.0 / reach, 1.0, reach].map(tick).into(),
            groups: report.shown().map(|answer| scale.group(answer, report)).collect(),
        }
    }
}
