//! The answer to one question, as every output shows it: in figures, and as a sentence.

use super::model::Statement;
use super::row::{TOO_NEAR, obstacle};
use super::wording::{from_to, tag};
use super::{Report, names, phrases, why};
use kmatrix_core::analysis::{Answer, Basis, Effect, Point, Subject, clarity};
use kmatrix_core::metric::{Better, Metric};
use kmatrix_core::outcome::Shown;
use kmatrix_core::stats::Paired;
use kmatrix_core::stats::judgement::Part;
use kmatrix_core::stats::verdict::Verdict;
use kmatrix_core::text::counted;
use serde::Serialize;

const MOST_PARTS: usize = 2;
const MOST_REASONS: usize = 3;

#[derive(Serialize)]
pub struct AnswerReport<'a> {
    /// `run` where two runs are compared, and then the values are their folders.
    pub axis: &'a str,
    pub value: String,
    pub baseline: String,
    pub workload: &'a str,
    pub test: &'a str,
    pub metric: Metric,
    /// The worst that is known: that of `part` if there is one, and else of all pairs and sizes.
    #[serde(flatten)]
    pub effect: Effect,
    /// How many pairs of boots it pools.
    pub pairs: usize,
    pub part: Option<AnswerPart<'a>>,
    /// Of all pairs and sizes, whatever a part says.
    pub overall: Effect,
    pub more_rounds: Option<usize>,
    pub sentence: String,
    /// Further sentences: other parts that stand apart, what is ruled out, and what moved with a difference.
    pub remarks: Vec<String>,
    /// Of a difference: where it comes from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub why: Option<String>,
    /// Of a regression in a check: the command that finds its cause.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bisect: Option<String>,
    /// False for those that a run which follows leads tells only in its JSON and its tables.
    #[serde(skip)]
    pub is_shown: bool,
    /// Such as `iozone read`.
    #[serde(skip)]
    pub what: String,
    /// The value and the baseline, as a person would name them.
    #[serde(skip)]
    pub sides: Paired<String>,
    /// Its place among the outcome's answers.
    #[serde(skip)]
    pub index: usize,
}

#[derive(Serialize)]
pub struct AnswerPart<'a> {
    /// `None` for all pairs.
    pub cell: Option<&'a str>,
    /// In bytes. `None` for all sizes.
    pub size: Option<u64>,
}

impl<'a> Report<'a> {
    pub fn answer(&self, index: usize) -> &Answer {
        &self.outcome.verdicts.answers[index]
    }

    /// What the verdict of the answer with this [`AnswerReport::index`] rests on.
    pub fn basis(&self, index: usize) -> Basis<'a, '_> {
        self.outcome.verdicts.basis(self.answer(index))
    }

    /// Such as `on v3, IPv4 at 4M`. It is empty for all the pairs and sizes of a question.
    pub fn place_of(&self, basis: &Basis<'a, '_>) -> String {
        let sizes = &basis.subject().sizes;
        let has_records = sizes.iter().any(|it| it.point.1 != sizes[0].point.1);
        let (size, record) = basis.size.unwrap_or_default();
        let words = [
            Some(names::of_some_pairs(self, &basis.pairs)).filter(|place| !place.is_empty()),
            size.map(|size| format!("at {size}")),
            record.filter(|_| has_records || size.is_none()).map(|record| format!("with {record} records")),
        ];
        Vec::from_iter(words.into_iter().flatten()).join(" ")
    }
}

/// Such as `21.3 → 24.5 MiB/s (9.0 to 21.2 % faster)`. `with_size` adds the change itself, where no sentence has it.
pub fn figures(basis: &Basis, with_size: bool) -> String {
    let (effect, figure) = (basis.effect(), &basis.subject().figure);
    let figures = effect.from.zip(effect.to).map(|figures| from_to(figures.into(), &figure.unit, effect.per));
    let size = effect.change.filter(|_| with_size).map(|change| phrases::size(&figure.metric, change));
    let words = Vec::from_iter(figures.into_iter().chain(size)).join(", ");
    match effect.interval {
        _ if words.is_empty() => "no figures".into(),
        _ if basis.is_exact() => format!("{words} on every boot"),
        Some(interval) => format!("{words} ({})", phrases::range(&figure.metric, interval)),
        None => words,
    }
}

/// Such as `On v3, iozone read is 50.0 % slower`, from its `place` and the `rest`. A name of the user's keeps its case.
pub fn opening(place: &str, rest: &str, starts_with_our_word: bool) -> String {
    match place {
        "" if starts_with_our_word => phrases::capitalised(rest),
        "" => rest.to_owned(),
        _ => format!("{}, {rest}", phrases::capitalised(place)),
    }
}

/// What moved along with a difference, apart from its own metric.
pub fn moved_with(basis: &Basis) -> Option<String> {
    let mut movers = basis.movers();
    movers.retain(|mover| mover.metric != basis.subject().figure.metric);
    let reasons = Vec::from_iter(movers.iter().take(MOST_REASONS).map(phrases::mover));
    (!reasons.is_empty()).then(|| format!("With it: {}.", reasons.join("; ")))
}

/// A single pair of boots can make any part look different.
pub fn is_worth_a_word(part: &Part<Point>) -> bool {
    part.estimate.verdict != Verdict::Undecided || part.estimate.d.len() > 1
}

impl<'a> AnswerReport<'a> {
    /// The worst first.
    pub(super) fn all(report: &Report<'a>) -> Vec<Self> {
        let mut all =
            Vec::from_iter((0..report.outcome.verdicts.answers.len()).map(|index| Self::of(report, index)));
        let distance = |it: &Self| if it.effect.verdict == Verdict::Same { 0.0 } else { it.distance() };
        all.sort_by(|a, b| a.effect.verdict.cmp(&b.effect.verdict).then(distance(b).total_cmp(&distance(a))));
        // A run that follows leads has a hundred answers or more. It tells only the clearest difference of each test.
        let is_told = |own: &Self| {
            let key = |it: &Self| (it.axis, it.value.clone(), it.workload, it.test, it.effect.verdict);
            let rank = |it: &&Self| clarity(&it.metric, it.distance());
            let clearest =
                || all.iter().filter(|it| key(it) == key(own)).max_by(|a, b| rank(a).total_cmp(&rank(b)));
            !report.follows_leads()
                || (own.effect.verdict.is_a_difference()
                    && clearest().is_some_and(|it| it.index == own.index))
        };
        let shown = Vec::from_iter(all.iter().map(is_told));
        all.into_iter().zip(shown).map(|(answer, is_shown)| Self { is_shown, ..answer }).collect()
    }

    fn of(report: &Report<'a>, index: usize) -> Self {
        let (answer, basis) = (report.answer(index), report.basis(index));
        let Subject { pair, workload, test, figure, .. } = basis.subject();
        let folders = || report.runs.map(|run| run.folder.display().to_string());
        let values = pair
            .step
            .map_or_else(folders, |it| Paired { baseline: it.baseline.into(), cell: it.value.into() });
        let names = report.names_of(pair.ids);
        // Two runs have no axis to pool along, so each cell is a question of its own.
        let setting =
            (pair.step.is_none() && !names.setting.is_empty()).then(|| format!(" on {}", names.setting));
        let more_rounds = more_rounds(report, answer, &basis);
        let mut symptoms = report.outcome.findings.iter().flat_map(|finding| &finding.symptoms);
        let own = symptoms.find(|symptom| symptom.answer() == Some(index));
        Self {
            axis: pair.step.map_or("run", |step| step.axis),
            value: values.cell,
            baseline: values.baseline,
            workload,
            test,
            metric: figure.metric.clone(),
            effect: basis.effect(),
            pairs: answer.judgement.pool.d.len(),
            part: answer.judgement.decisive_part().map(|part| AnswerPart {
                cell: part.row.map(|_| pair.ids.cell),
                size: part.size.and_then(|(size, _)| Some(size?.0)),
            }),
            overall: report.outcome.verdicts.basis_of_part(answer, None).effect(),
            more_rounds,
            sentence: sentence(report, &basis),
            remarks: remarks(report, answer, &basis, more_rounds),
            why: match own.map(|symptom| &symptom.shown) {
                Some(Shown::Figure { explanation, .. }) => why::sentence(explanation),
                _ => report.why(&basis),
            },
            bisect: own.and_then(|symptom| report.bisect_command(&symptom.evidence)),
            is_shown: true,
            what: phrases::what(&figure.metric, &phrases::test_name(workload, test))
                + &setting.unwrap_or_default(),
            sides: names.sides.clone(),
            index,
        }
    }

    /// Such as `iozone read, IPv6 against IPv4`.
    pub fn title(&self) -> String {
        format!("{}, {}", self.what, names::against(&self.sides))
    }

    /// Such as `12.0 % slower`.
    pub fn amount(&self) -> String {
        let from_zero = if self.pairs > 0 { "up from zero" } else { "no figures" };
        self.effect.change.map_or(from_zero.into(), |change| phrases::size(&self.metric, change))
    }

    pub fn statement(&self) -> Statement<'_> {
        let Self { effect: Effect { verdict, .. }, sentence, remarks, why, .. } = self;
        let (tag, why) = (tag(*verdict), why.as_deref());
        Statement { tag, verdict: *verdict, sentence, symptoms: &[], remarks, why, bisect: None, id: None }
    }

    /// How far it is from no change, for putting the largest first.
    fn distance(&self) -> f64 {
        let from_zero = if self.pairs > 0 { f64::INFINITY } else { 0.0 };
        self.effect.change.map_or(from_zero, |change| change.ln_1p().abs())
    }
}

/// It is about one place only, so that it cannot contradict itself. The remarks have the others.
fn sentence<'a>(report: &Report<'a>, basis: &Basis<'a, '_>) -> String {
    let Subject { pair, workload, test, figure, .. } = basis.subject();
    let (Paired { baseline, cell }, effect) = (&report.names_of(pair.ids).sides, basis.effect());
    let test = phrases::test_name(workload, test);
    let what = phrases::what(&figure.metric, &test);
    let rest = match effect.verdict {
        Verdict::Undecided if effect.from.is_none() => {
            format!("{what} with {cell}, against {baseline}, has no figures.")
        }
        Verdict::Undecided => {
            format!("{what} with {cell}, against {baseline}: so far {}.", figures(basis, true))
        }
        Verdict::Same => {
            format!("{what} is the same with {cell} as with {baseline}: {}.", figures(basis, true))
        }
        _ => {
            let predicate = phrases::predicate(&figure.metric, effect.change);
            format!("{test} {predicate} with {cell} than with {baseline}: {}.", figures(basis, false))
        }
    };
    opening(&report.place_of(basis), &rest, !rest.starts_with(&test))
}

fn more_rounds(report: &Report, answer: &Answer, basis: &Basis) -> Option<usize> {
    let going_on = basis.rows.iter().filter(|row| obstacle(row, report.is_measured()).is_none()).count();
    let is_open = answer.judgement.verdict == Verdict::Undecided && going_on > 0;
    let values = is_open.then(|| basis.subject().values_wanted(&basis.estimate))??;
    // A count is decided as soon as a second boot gives it again.
    let may_repeat = basis.rows.iter().all(|row| row.subject.is_steady_count());
    Some(if may_repeat { 1 } else { values.div_ceil(going_on) })
}

/// The sentences on the places that an answer's own sentence is not about.
pub fn elsewhere<'a>(report: &Report<'a>, answer: &Answer, own: &Basis<'a, '_>) -> Vec<String> {
    let (judgement, verdicts) = (&answer.judgement, &report.outcome.verdicts);
    let say = |place: &str, basis: &Basis| match basis.estimate.verdict {
        Verdict::Same => format!("{place} it is the same: {}.", figures(basis, true)),
        Verdict::Undecided => format!("{place} it is undecided: so far {}.", figures(basis, true)),
        _ => format!("{place}: {}.", figures(basis, true)),
    };
    let pool = verdicts.basis_of_part(answer, None);
    let rest = judgement.decisive_part().map(|_| judgement.pool.verdict);
    let mut remarks = Vec::from_iter((rest == Some(Verdict::Improvement)).then(|| say("Over all", &pool)));
    let mut others = Vec::from_iter(
        judgement
            .other_parts()
            .filter(|part| is_worth_a_word(part))
            .map(|part| verdicts.basis_of_part(answer, Some(part))),
    );
    let is_told = |it: &Basis| {
        it.size == own.size
            && it.estimate.verdict == own.estimate.verdict
            && own.pairs.iter().any(|pair| pair.ids == it.pairs[0].ids)
    };
    others.retain(|it| !is_told(it));
    others.sort_by_key(|it| it.estimate.verdict);
    let more = others.split_off(others.len().min(MOST_PARTS)).len();
    remarks.extend(others.iter().map(|it| say(&phrases::capitalised(&report.place_of(it)), it)));
    remarks.extend((more > 0).then(|| format!("The report has {} like these.", counted(more, "more part"))));
    remarks.extend((rest == Some(Verdict::Same)).then(|| "In the rest it is the same.".to_owned()));
    remarks
        .extend((rest == Some(Verdict::Regression)).then(|| "In the rest the loss is smaller.".to_owned()));
    remarks
}

fn remarks<'a>(
    report: &Report<'a>,
    answer: &Answer,
    basis: &Basis<'a, '_>,
    more_rounds: Option<usize>,
) -> Vec<String> {
    let (mut remarks, verdict) = (elsewhere(report, answer, basis), basis.estimate.verdict);
    let rows = report.outcome.verdicts.rows_of(answer);
    let stopped = Vec::from_iter(rows.filter_map(|row| obstacle(row, report.is_measured())));
    if verdict == Verdict::Undecided {
        let place = Some(report.place_of(basis)).filter(|place| !place.is_empty());
        let scope = place.or_else(|| (!remarks.is_empty()).then(|| "over all".into()));
        remarks.push(ruled_out(basis, &scope.map(|scope| format!(" {scope}")).unwrap_or_default()));
        remarks.push(match (more_rounds, stopped.first()) {
            (Some(rounds), _) => format!("It needs about {}.", counted(rounds, "more round")),
            (None, Some(why)) => format!("No round can decide it: {why}."),
            (None, None) => format!("It is {TOO_NEAR}."),
        });
    }
    if let Some(why) = stopped.first().filter(|_| stopped.len() < answer.rows.len()) {
        remarks.push(format!(
            "It lacks rounds of {} of its {} pairs: {why}.",
            stopped.len(),
            answer.rows.len()
        ));
    }
    remarks.extend(verdict.is_a_difference().then(|| moved_with(basis)).flatten());
    remarks
}

/// Only a loss is named. The sentence has both ends of the interval.
fn ruled_out(basis: &Basis, scope: &str) -> String {
    let Some([low, high]) = basis.effect().interval else {
        return format!("Nothing is ruled out{scope} yet.");
    };
    match if basis.subject().figure.better == Better::Higher { -low } else { high } {
        loss if loss > 0.0 => {
            format!("Ruled out{scope}: a loss of more than {:.0} %.", (loss * 100.0).ceil())
        }
        _ => format!("Ruled out{scope}: any loss."),
    }
}
