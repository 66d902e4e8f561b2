//! What is worth more rounds under `until: leads`. It only chooses what is measured: verdicts are reached as ever.

use super::verdicts::{Answer, Row, Subject, Verdicts};
use crate::metric::Metric;
use crate::stats::judgement::{Estimate, is_far_worse};
use crate::stats::spread;
use crate::stats::verdict::Verdict;
use std::collections::BTreeMap;
use std::f64::consts::SQRT_2;

/// Every test runs in so many rounds.
pub const SCREENING_ROUNDS: u32 = 2;
/// How many standard errors make a lead of a loss, and of a gain.
const ERRORS_OF_A_LOSS: f64 = 2.0;
const ERRORS_OF_A_GAIN: f64 = 3.0;
/// From so many values on, a row's own spread is known well enough to count.
const OWN_SPREAD_FROM: usize = 4;
/// A round costs its boots whatever it runs, so it may as well follow several tests.
const TESTS_A_ROUND: usize = 6;
/// A lead waits while another is this many times as clear, since that one is then settled in a few short rounds.
const FAR_CLEARER: f64 = 3.0;
/// The time of a test with a regression is followed while a verdict seems no further off than this.
const ROUNDS_FOR_TIME: usize = 6;

/// A question, or one pair of it, that is undecided and looks different.
#[derive(Debug)]
pub struct Lead {
    /// Places among the answers, and among the rows.
    pub answer: usize,
    pub rows: Vec<usize>,
    /// Positive for a loss.
    pub d: f64,
    /// False for a gain, and for a loss that would be tolerated.
    pub is_loss: bool,
    clarity: f64,
}

/// How well a change of `d` stands out from what the metric does anyway, and so how soon it is bisected.
pub fn clarity(metric: &Metric, d: f64) -> f64 {
    let weight = match metric {
        _ if metric.is_count() => 12.0,
        _ if metric.depends_on_clock() => 1.0,
        _ => 6.0,
    };
    weight * d.abs()
}

/// A count that goes by timing can repeat by chance, each cell with another figure. Over n boots that chance is at
/// most 1 in 4ⁿ, which tells among many counts. So one that differs needs the boots that keep them all within alpha.
/// A few more bytes blame nobody, and need no more boots than in any run, unless their test has a worse count to settle.
pub(super) fn distrust_early_repeats(subjects: &mut [Subject], last_round: u32) {
    let counts = Vec::from_iter(subjects.iter().filter(|subject| subject.figure.metric.is_count()));
    let may_blame = |subject: &&&Subject| {
        let values = subject.values(last_round);
        let mut all = values.sizes.values().flat_map(BTreeMap::values);
        all.any(|d| subject.thresholds.lean(*d) == Verdict::Regression && !subject.is_tolerable(*d))
    };
    let blaming = Vec::from_iter(counts.iter().filter(may_blame));
    let is_trusted = |subject: &Subject| {
        let boots = (counts.len() as f64 / subject.thresholds.alpha).log(4.0);
        let is_harmless = |d: &f64| match subject.thresholds.lean(*d) {
            Verdict::Same => true,
            lean => lean == Verdict::Regression && !blaming.iter().any(|it| it.shares_its_test_with(subject)),
        };
        let values = subject.values(last_round);
        values.sizes.values().all(|d| d.len() as f64 >= boots || d.values().all(is_harmless))
    };
    let exact = Vec::from_iter(subjects.iter().map(|subject| subject.is_exact && is_trusted(subject)));
    subjects.iter_mut().zip(exact).for_each(|(subject, is_exact)| subject.is_exact = is_exact);
}

impl Answer {
    /// Whether it is a regression, and a far smaller one than a loss of `d`.
    fn understates(&self, d: f64) -> bool {
        self.judgement.verdict == Verdict::Regression && is_far_worse(d, self.judgement.estimate().typical())
    }
}

impl Row<'_> {
    /// Whether it has had the rounds that everything gets.
    pub fn is_screened(&self) -> bool {
        self.judgement.pool.d.len() >= SCREENING_ROUNDS as usize
    }
}

impl<'a> Verdicts<'a> {
    /// For each metric, the standard deviation of `d` in a typical row. Two values say little of one row, but those
    /// of all rows together do.
    fn noise(&self) -> BTreeMap<&Metric, f64> {
        let mut gaps: BTreeMap<&Metric, Vec<f64>> = BTreeMap::new();
        for row in &self.rows {
            if let [first, second, ..] = row.judgement.pool.d[..] {
                let gap = (first - second) / SQRT_2;
                gaps.entry(&row.subject.figure.metric).or_default().extend([gap, -gap]);
            }
        }
        gaps.into_iter().map(|(metric, gaps)| (metric, spread(&gaps))).collect()
    }

    /// The loss in time, in all pairs alike, that the screening would follow about half of the time.
    pub fn least_loss_in_time(&self) -> Option<f64> {
        let noise = self.noise();
        let least = |answer: &Answer| {
            let Subject { figure, thresholds, .. } = self.subject_of(answer);
            let noise = noise.get(&figure.metric).filter(|_| figure.metric.depends_on_clock())?;
            let values = answer.rows.len() as f64 * f64::from(SCREENING_ROUNDS);
            Some((ERRORS_OF_A_LOSS * noise / values.sqrt()).max(thresholds.floor))
        };
        self.answers.iter().filter_map(least).max_by(f64::total_cmp).map(|d| -(-d).exp_m1())
    }

    /// The clearest comes first.
    pub fn leads(&self) -> Vec<Lead> {
        let (noise, mut leads) = (self.noise(), Vec::new());
        for (index, answer) in self.answers.iter().enumerate() {
            let subject @ Subject { figure, thresholds, .. } = self.subject_of(answer);
            let Some(&noise) = noise.get(&figure.metric) else { continue };
            let mut weigh = |estimate: &Estimate, rows: &[usize]| {
                let (d, count) = (estimate.typical(), estimate.d.len());
                let lean = thresholds.lean(d);
                let is_known =
                    [answer.judgement.verdict, answer.judgement.pool.verdict].iter().any(|known| {
                        *known == lean
                            || (*known == Verdict::Changed && lean.is_worse() && subject.is_tolerable(d))
                    });
                let noise = if count >= OWN_SPREAD_FROM { noise.max(spread(&estimate.d)) } else { noise };
                let errors = if d > 0.0 { ERRORS_OF_A_LOSS } else { ERRORS_OF_A_GAIN };
                let stands_out = lean.is_a_difference() && d.abs() * (count as f64).sqrt() >= errors * noise;
                let rows = Vec::from_iter(rows.iter().copied().filter(|row| self.rows[*row].can_go_on()));
                let is_news = !is_known || answer.understates(d);
                if estimate.verdict == Verdict::Undecided && stands_out && is_news && !rows.is_empty() {
                    let is_loss = d > 0.0 && !subject.is_tolerable(d);
                    leads.push(Lead { answer: index, rows, d, is_loss, clarity: clarity(&figure.metric, d) });
                }
            };
            if answer.rows.len() > 1 {
                weigh(&answer.judgement.pool, &answer.rows);
            }
            for &row in &answer.rows {
                let judgement = &self.rows[row].judgement;
                weigh(&judgement.pool, &[row]);
                judgement.parts.iter().for_each(|size| weigh(&size.estimate, &[row]));
            }
        }
        leads.sort_by(|a, b| b.clarity.total_cmp(&a.clarity));
        leads
    }

    /// Whether some metric of the same test has a regression, for the same value of the same axis.
    fn has_regression_beside(&self, answer: &Answer) -> bool {
        let mut losses = self.answers.iter().filter(|it| it.judgement.verdict == Verdict::Regression);
        losses.any(|other| self.subject_of(other).shares_its_test_with(self.subject_of(answer)))
    }

    /// Whether it is the time of a test that has a regression, looks worse too, and may soon be decided.
    fn is_pointed_at(&self, answer: &Answer) -> bool {
        let (own, pool) = (self.subject_of(answer), &answer.judgement.pool);
        own.figure.metric.depends_on_clock()
            && answer.judgement.verdict == Verdict::Undecided
            && own.thresholds.lean(pool.typical()) == Verdict::Regression
            && self.has_regression_beside(answer)
            && own.values_wanted(pool).is_some_and(|values| values <= ROUNDS_FOR_TIME * answer.rows.len())
    }

    /// Those of a few tests. First come the losses that no regression stands for yet, then what more there is to
    /// know of the tests that have one, and last the gains.
    pub(super) fn rows_to_follow(&self) -> Vec<&Row<'a>> {
        let (losses, gains): (Vec<Lead>, Vec<Lead>) = self.leads().into_iter().partition(|lead| lead.is_loss);
        let (further, first): (Vec<Lead>, Vec<Lead>) = losses.into_iter().partition(|lead| {
            let answer = &self.answers[lead.answer];
            self.has_regression_beside(answer) && !answer.understates(lead.d)
        });
        let mut rows = clearest(&first);
        if rows.is_empty() {
            let pointed_at = self.answers.iter().filter(|answer| self.is_pointed_at(answer));
            rows.extend(
                pointed_at.flat_map(|answer| &answer.rows).chain(further.iter().flat_map(|lead| &lead.rows)),
            );
        }
        if rows.is_empty() {
            rows = clearest(&gains);
        }
        let (mut tests, mut followed) = (Vec::new(), Vec::new());
        for row in rows.into_iter().map(|row| &self.rows[*row]) {
            let test = (row.subject.workload, row.subject.test);
            if !tests.contains(&test) && tests.len() < TESTS_A_ROUND {
                tests.push(test);
            }
            followed.extend(tests.contains(&test).then_some(row));
        }
        followed
    }
}

/// The rows of the first of these leads, and of those that are nearly as clear.
fn clearest(leads: &[Lead]) -> Vec<&usize> {
    let near = leads.iter().filter(|lead| lead.clarity * FAR_CLEARER >= leads[0].clarity);
    near.flat_map(|lead| &lead.rows).collect()
}
