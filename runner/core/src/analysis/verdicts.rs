//! Lines up compared cells test by test, and has each row and each answer judged.

use super::leads;
use super::pairs::{AxisStep, Pair, SizePair, pairs_of_upgrade};
use super::series::Series;
use super::summary::{CellSummary, Point, Summary};
use crate::matrix::{Measure, Plan, Until};
use crate::metric::{Better, Headline, Metric, work};
use crate::record::check::FindingKind;
use crate::stats::judgement::{self, Estimate, Judgement, Judgements};
use crate::stats::precision::Precision;
use crate::stats::row::{self, ByRound, RowValues};
use crate::stats::verdict::{Thresholds, Verdict};
use crate::stats::{Paired, unpaired};
use std::collections::HashMap;

/// A test that moves less than this share more bytes, and is no worse otherwise, has changed and not regressed.
const TOLERATED_BYTES: f64 = 0.10;

/// What a row is about: one metric of one test, in one pair.
#[derive(Clone)]
pub struct Subject<'a> {
    pub pair: Pair<'a>,
    pub workload: &'a str,
    pub test: &'a str,
    /// The metric, with its unit and its direction.
    pub figure: Headline,
    pub sizes: Vec<SizePair<'a>>,
    pub thresholds: Thresholds,
    /// Whether it is a count that repeats, and so has no noise to test.
    pub is_exact: bool,
}

/// One metric of one test in one pair, with its verdict.
#[derive(Clone)]
pub struct Row<'a> {
    pub subject: Subject<'a>,
    pub judgement: Judgement<Point>,
}

/// The verdict on one value of an axis, for one test and metric.
pub struct Answer {
    /// Places among the rows: one for each pair.
    pub rows: Vec<usize>,
    pub judgement: Judgement<Point>,
}

/// All that the figures of a run say.
pub struct Verdicts<'a> {
    pub rows: Vec<Row<'a>>,
    pub answers: Vec<Answer>,
}

impl Subject<'_> {
    /// Turns a log ratio into one in which positive is worse, or back.
    pub fn oriented(&self, log_ratio: f64) -> f64 {
        match self.figure.better {
            Better::Lower => log_ratio,
            Better::Higher => -log_ratio,
        }
    }

    pub(super) fn values(&self, last_round: u32) -> RowValues<Point> {
        let worsening = |SizePair { point, cell, baseline }: &SizePair| -> (Point, ByRound) {
            let ratios = cell.log_ratios(baseline, &self.figure.metric, self.thresholds.precision.is_some());
            (
                *point,
                ratios.range(..=last_round).map(|(round, ratio)| (*round, self.oriented(*ratio))).collect(),
            )
        };
        let Self { thresholds, is_exact, .. } = *self;
        let sizes = self.sizes.iter().map(worsening).collect();
        RowValues {
            sizes,
            thresholds,
            precision_of_sizes: None,
            is_exact,
            is_cut_short: self.pair.has_failed(),
        }
    }

    /// Whether each cell has given the same figure on two boots, or the pairs nearly the same ratio on more.
    fn repeats(&self, last_round: u32) -> bool {
        let (metric, values) = (&self.figure.metric, self.values(last_round));
        self.sizes.iter().all(|SizePair { point, cell, baseline }| {
            let d = Vec::from_iter(values.sizes[point].values().copied());
            let is_given = cell.means_from(baseline, metric).is_some();
            is_given && ((cell.repeats(metric) && baseline.repeats(metric)) || self.thresholds.is_exact(&d))
        })
    }

    /// Whether it is a count that each cell has given alike so far, if only on one boot.
    pub fn is_steady_count(&self) -> bool {
        let metric = &self.figure.metric;
        metric.is_count()
            && self.sizes.iter().all(|size| size.cell.is_steady(metric) && size.baseline.is_steady(metric))
    }

    /// Whether two rows are of one test, and of one value of an axis.
    pub fn shares_its_test_with(&self, other: &Self) -> bool {
        let test = |it: &Self| (it.pair.step.ok_or(it.pair.ids), it.workload, it.test);
        test(self) == test(other)
    }

    /// Whether a loss of `d` is no more than a few bytes in the same calls, as when a reply gains an attribute.
    pub(super) fn is_tolerable(&self, d: f64) -> bool {
        FindingKind::of_metric(&self.figure.metric) == FindingKind::MoreBytes
            && d < TOLERATED_BYTES.ln_1p()
            && !self.sizes.iter().any(|size| size.has_more_calls(self.thresholds.floor))
    }

    /// How many more values of `d` it would take to decide an estimate, if they went like those so far.
    pub fn values_wanted(&self, estimate: &Estimate) -> Option<usize> {
        self.thresholds.values_wanted(&estimate.d, estimate.level)
    }
}

impl Row<'_> {
    /// Whether another round would give it another value.
    pub fn can_go_on(&self) -> bool {
        !self.judgement.pool.d.is_empty() && !self.subject.pair.has_failed()
    }
}

impl<'a> Verdicts<'a> {
    /// Judges on the rounds up to `last_round`. `plan` says which tests and metrics are judged, and how.
    pub fn of<S>(plan: &Plan<S>, pairs: &[Pair<'a>], last_round: u32) -> Self {
        Self::of_subjects(plan, subjects_of(plan, &plan.metrics, pairs), last_round)
    }

    /// On each test's own figure, with the new kernel on both sides. Explored programs are no part of it.
    pub fn of_upgrade<S>(plan: &'a Plan<S>, summary: &'a Summary, last_round: u32) -> Self {
        let mut subjects = subjects_of(plan, &[], &pairs_of_upgrade(plan, summary));
        subjects.retain(|subject| !plan.suspects.contains_key(subject.workload));
        Self::of_subjects(plan, subjects, last_round)
    }

    /// Adds one answer of others, with its rows.
    pub fn adopt(&mut self, others: &Self, answer: &Answer) {
        let first = self.rows.len();
        let new_place = |row: usize| first + answer.rows.iter().position(|own| *own == row).unwrap_or(0);
        self.rows.extend(others.rows_of(answer).cloned());
        let judgement = answer.judgement.renumbered(new_place);
        self.answers.push(Answer { rows: (first..self.rows.len()).collect(), judgement });
    }

    fn of_subjects<S>(plan: &Plan<S>, mut subjects: Vec<Subject<'a>>, last_round: u32) -> Self {
        // Among the many counts of a run that has leads, one may repeat by chance. The simulated clock's test allows for that.
        let takes_repeats = !(plan.unpaired || (plan.is_simulated() && plan.until == Until::Leads));
        for subject in subjects.iter_mut().filter(|it| it.figure.metric.is_count() && takes_repeats) {
            subject.is_exact = subject.repeats(last_round);
        }
        if plan.follows_leads() {
            leads::distrust_early_repeats(&mut subjects, last_round);
        }
        let questions = questions(&subjects);
        let judged = if plan.unpaired {
            judge_unpaired(&subjects, &questions)
        } else {
            let mut rows = Vec::from_iter(subjects.iter().map(|subject| subject.values(last_round)));
            if plan.is_simulated() {
                row::give_precision(&mut rows, &kinds(&subjects), &questions, plan.thresholds.alpha);
                subjects.iter_mut().zip(&rows).for_each(|(subject, row)| subject.thresholds = row.thresholds);
            }
            judgement::judge(&rows, &questions, &plan.thresholds)
        };
        let rows = subjects.into_iter().zip(judged.rows);
        let answers = questions.into_iter().zip(judged.answers);
        let mut verdicts = Self {
            rows: rows.map(|(subject, judgement)| Row { subject, judgement }).collect(),
            answers: answers.map(|(rows, judgement)| Answer { rows, judgement }).collect(),
        };
        verdicts.tolerate_a_few_more_bytes();
        verdicts
    }

    fn tolerate_a_few_more_bytes(&mut self) {
        let is_slight = |answer: &Answer| {
            let is_tolerable = |row: &Row| {
                let mut losses = row.judgement.estimates().chain(answer.judgement.estimates());
                losses.all(|it| it.verdict != Verdict::Regression || row.subject.is_tolerable(it.typical()))
            };
            self.rows_of(answer).all(is_tolerable)
        };
        let regressions =
            self.answers.iter().zip(0..).filter(|(it, _)| it.judgement.verdict == Verdict::Regression);
        let (mut slight, serious): (Vec<(&Answer, usize)>, Vec<_>) =
            regressions.partition(|(it, _)| is_slight(it));
        slight.retain(|(own, _)| {
            !serious
                .iter()
                .any(|(other, _)| self.subject_of(other).shares_its_test_with(self.subject_of(own)))
        });
        for index in Vec::from_iter(slight.into_iter().map(|(_, index)| index)) {
            let Answer { rows, judgement } = &mut self.answers[index];
            judgement.tolerate();
            rows.iter().for_each(|row| self.rows[*row].judgement.tolerate());
        }
    }

    pub fn rows_of<'b>(&'b self, answer: &Answer) -> impl Iterator<Item = &'b Row<'a>> + Clone {
        answer.rows.iter().map(|row| &self.rows[*row])
    }

    /// That of its first row. The others differ only in their pairs.
    pub fn subject_of(&self, answer: &Answer) -> &Subject<'a> {
        &self.rows[answer.rows[0]].subject
    }

    /// The rows that another round should measure.
    pub fn wanted(&self, until: Until) -> Vec<&Row<'a>> {
        let for_answer = |answer: &Answer| {
            let rows = answer.rows.iter().filter(|row| answer.judgement.wants(**row));
            Vec::from_iter(rows.map(|row| &self.rows[*row]))
        };
        let mut wanted: Vec<&Row> = match until {
            Until::Answers | Until::Best => self.answers.iter().flat_map(for_answer).collect(),
            Until::Cells => self.rows.iter().filter(|row| row.judgement.is_open()).collect(),
            Until::Leads => self.rows_to_follow(),
        };
        wanted.retain(|row| row.can_go_on());
        wanted
    }

    /// Whether something was compared, and all that is waited for has its verdict.
    pub fn is_decided(&self, until: Until) -> bool {
        let is_decided = |judgement: &Judgement<Point>| judgement.verdict != Verdict::Undecided;
        !self.rows.is_empty()
            && match until {
                Until::Answers | Until::Best => {
                    self.answers.iter().all(|answer| is_decided(&answer.judgement))
                }
                Until::Cells => self.rows.iter().all(|row| is_decided(&row.judgement)),
                Until::Leads => {
                    self.rows.iter().all(Row::is_screened) && !self.leads().iter().any(|lead| lead.is_loss)
                }
            }
    }
}

/// For each subject, a number for its test and one for its metric.
fn kinds(subjects: &[Subject]) -> Vec<(usize, usize)> {
    let (mut tests, mut metrics) = (HashMap::new(), HashMap::new());
    let of_subject = |(place, it): (usize, &Subject)| {
        let test = *tests.entry((it.workload.to_owned(), it.test.to_owned())).or_insert(place);
        (test, *metrics.entry(it.figure.metric.name().to_owned()).or_insert(place))
    };
    subjects.iter().enumerate().map(of_subject).collect()
}

/// An import has one axis, so each of its answers is one row.
fn judge_unpaired(subjects: &[Subject], questions: &[Vec<usize>]) -> Judgements<Point> {
    let tests = subjects.iter().map(|it| if it.sizes.len() > 1 { it.sizes.len() + 1 } else { 1 }).sum();
    let judge = |subject: &Subject| {
        let worsening = |series: &Series| {
            series
                .logarithms(&subject.figure.metric)
                .map(|(run, value)| (run, subject.oriented(value)))
                .collect()
        };
        let sizes = subject
            .sizes
            .iter()
            .map(|it| (it.point, Paired { baseline: it.baseline, cell: it.cell }.map(worsening)));
        unpaired::judge(&Vec::from_iter(sizes), &subject.thresholds, tests)
    };
    let rows = Vec::from_iter(subjects.iter().map(judge));
    Judgements { answers: questions.iter().map(|question| rows[question[0]].clone()).collect(), rows }
}

/// The rows that each answer pools, in the order of their first.
fn questions(subjects: &[Subject]) -> Vec<Vec<usize>> {
    let mut places: HashMap<(AxisStep, [&str; 3], String), usize> = HashMap::new();
    let mut questions: Vec<Vec<usize>> = Vec::new();
    for (row, Subject { pair, workload, test, figure, .. }) in subjects.iter().enumerate() {
        let what = |step| {
            (step, [*workload, *test, figure.metric.name()], format!("{} {:?}", figure.unit, figure.better))
        };
        let place =
            pair.step.map_or(questions.len(), |step| *places.entry(what(step)).or_insert(questions.len()));
        match questions.get_mut(place) {
            Some(question) => question.push(row),
            None => questions.push(vec![row]),
        }
    }
    questions
}

/// Pairs from two runs are never pooled, so they skip the stricter threshold for small effects.
fn thresholds_for<S>(plan: &Plan<S>, pair: Pair, metric: &Metric) -> Thresholds {
    metric.thresholds(Thresholds {
        small_effect_penalty: pair.step.and(plan.thresholds.small_effect_penalty),
        precision: plan.is_simulated().then(|| Precision::alone(plan.thresholds.alpha)),
        ..plan.thresholds
    })
}

/// With no `metrics`, each test's own figure is judged.
fn subjects_of<'a, S>(plan: &Plan<S>, metrics: &[Metric], pairs: &[Pair<'a>]) -> Vec<Subject<'a>> {
    pairs
        .iter()
        .filter(|pair| pair.obstacle().is_none())
        .flat_map(|pair| subjects(plan, metrics, *pair))
        .collect()
}

/// One for each judged metric of each judged test that both cells have.
fn subjects<'a, S>(plan: &Plan<S>, asked: &[Metric], pair: Pair<'a>) -> Vec<Subject<'a>> {
    let is_crowded = plan.measure == Measure::Time && pair.crowding().is_some();
    let mut subjects = Vec::new();
    for shared in pair.shared_tests() {
        let (workload, test) = (shared.workload.name.as_str(), shared.test);
        let always_fails = |cell: &CellSummary| {
            !cell.has_figure_of(workload, test)
                && cell.incidents_in(workload, test).any(|seen| seen.first.kind == FindingKind::Fails)
        };
        if !plan.judges(workload, test) || always_fails(pair.cell) || always_fails(pair.baseline) {
            continue;
        }
        let (headline, sizes) = (&shared.workload.headline, &shared.sizes);
        let own = headline.judged();
        let speeds = [work::THROUGHPUT.metric(), work::RATE.metric()];
        // A test may have both, and they are one measurement.
        let is_twin = |metric: &&Metric| {
            let has_own = speeds.contains(&headline.metric) && asked.contains(&headline.metric);
            has_own && speeds.contains(metric) && **metric != headline.metric
        };
        let metrics = if asked.is_empty() || headline.is_judged_alone { &own[..] } else { asked };
        for metric in metrics.iter().filter(|metric| !is_twin(metric) && (metric.is_count() || !is_crowded)) {
            let is_given = |size: &SizePair| size.cell.means_from(size.baseline, metric).is_some();
            let figure = match own.contains(metric) {
                true => Headline { metric: metric.clone(), ..headline.clone() },
                false if sizes.iter().any(is_given) => {
                    Headline { unit: sizes[0].cell.divisor.unit_of(metric), ..Headline::of(metric.clone()) }
                }
                false => continue,
            };
            subjects.push(Subject {
                pair,
                workload,
                test,
                figure,
                sizes: sizes.clone(),
                thresholds: thresholds_for(plan, pair, metric),
                is_exact: false,
            });
        }
    }
    subjects
}
