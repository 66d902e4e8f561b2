//! The evidence of a run's answers.

use super::finding::{Shown, Symptom};
use super::{Judged, place};
use crate::analysis::{self, Answer, Basis, Subject, Verdicts};
use crate::matrix::Until;
use crate::metric::collector::rpc;
use crate::profile::subsystems::is_of_nfs;
use crate::record::check::{Evidence, FindingKind, Standing, Topic};
use crate::role::Role;
use crate::stats::verdict::{Thresholds, Verdict};
use crate::why::{self, Explanation};
use crate::workload::{applications, command};

/// What explains less than this share of a loss is not its cause.
const LEAST_SHARE: f64 = 0.1;

/// One for each answer that still has a working pair, or shows a loss. The clearest loss comes first.
pub(super) fn judge<'a, S>(run: &Judged<'a, '_, S>, verdicts: &Verdicts<'a>) -> Vec<Symptom<'a>> {
    let leads = if run.plan.until == Until::Leads { verdicts.leads() } else { Vec::new() };
    let symptom = |(answer, index): (&Answer, usize)| {
        let (rows, verdict) = (verdicts.rows_of(answer), answer.judgement.verdict);
        let Subject { workload, test, thresholds, .. } = verdicts.subject_of(answer);
        let is_spoilt = rows.clone().any(|row| {
            row.subject
                .pair
                .cell
                .incidents_in(workload, test)
                .any(|it| it.first.kind == FindingKind::WrongData)
        });
        let is_hosts_fault = rows.clone().any(|row| row.subject.pair.is_cut_short_by_the_host());
        let has_ended = !is_hosts_fault && rows.clone().all(|row| row.subject.pair.has_failed());
        if !verdict.is_worse() && (is_spoilt || has_ended) {
            return None;
        }
        let is_clear = || match run.plan.until {
            Until::Leads => {
                rows.clone().all(|row| row.is_screened() || row.subject.pair.has_failed())
                    && !leads.iter().any(|lead| lead.answer == index && lead.is_loss)
            }
            Until::Answers | Until::Cells | Until::Best => rules_out_a_loss(answer, thresholds),
        };
        let standing = match verdict {
            Verdict::Regression => Standing::Worse,
            Verdict::Improvement => Standing::Better,
            _ if is_hosts_fault => Standing::Open,
            Verdict::Undecided if !is_clear() => Standing::Open,
            Verdict::Undecided | Verdict::Same | Verdict::Changed => Standing::Clear,
        };
        Some(of_answer(run, verdicts, index, standing))
    };
    let mut all = Vec::from_iter(verdicts.answers.iter().zip(0..).filter_map(symptom));
    let rank = |Symptom { evidence, .. }: &Symptom| match &evidence.topic {
        Topic::Metric { metric, .. } => analysis::clarity(metric, evidence.d.max(0.0)),
        Topic::Failure { .. } | Topic::Case { .. } => 0.0,
    };
    all.sort_by(|a, b| a.evidence.standing.cmp(&b.evidence.standing).then(rank(b).total_cmp(&rank(a))));
    all
}

fn of_answer<'a, S>(
    run: &Judged<'a, '_, S>,
    verdicts: &Verdicts<'a>,
    index: usize,
    standing: Standing,
) -> Symptom<'a> {
    let answer = &verdicts.answers[index];
    let (basis, is_worse) = (verdicts.basis(answer), answer.judgement.verdict.is_worse());
    let (effect, Subject { pair, workload, test, figure, .. }) = (basis.effect(), basis.subject());
    let each = verdicts.rows_of(answer).map(|row| (&row.subject.pair, row.judgement.estimate().typical()));
    let each = Vec::from_iter(each);
    let best = each[place::best(run.plan, &each)].0;
    let explanation = if is_worse { (run.explain)(&basis) } else { Explanation::default() };
    let (side, metric) = (pair.step.and_then(|step| step.role()), figure.metric.clone());
    let mut place = place::of(run.plan, best);
    place.pins.extend(place::program_pin(run.plan, Some(workload), None));
    let evidence = Evidence {
        topic: Topic::Metric { side, workload: (*workload).to_owned(), test: (*test).to_owned(), metric },
        standing,
        d: basis.estimate.typical(),
        change: effect.change,
        interval: effect.interval,
        figures: effect.from.zip(effect.to).map(Into::into),
        unit: figure.unit.clone(),
        per: effect.per,
        place,
        failure_kind: None,
        outside_nfs: is_worse && is_outside_nfs(&basis, &explanation),
    };
    let mut pairs = Vec::from_iter(basis.pairs.iter().map(|pair| **pair));
    pairs.sort_by_key(|pair| pair.indexes != best.indexes);
    let cause = is_worse.then(|| cause_of(&basis, &explanation)).flatten();
    Symptom {
        evidence,
        pairs,
        shown: Shown::Figure { answer: index, explanation: Box::new(explanation), cause },
    }
}

/// Whether it may still be a gain, but no loss as large as the margin.
fn rules_out_a_loss(Answer { judgement, .. }: &Answer, thresholds: &Thresholds) -> bool {
    let mut suspects = judgement.parts.iter().filter(|part| part.is_suspect);
    judgement.pool.typical() < thresholds.floor
        && thresholds.shows(&judgement.pool.d, -1.0, thresholds.bound(), 1.0 / thresholds.alpha)
        && suspects.all(|part| part.estimate.typical() < 0.0)
}

/// The operation that has more calls or bytes, or else the one that is waited for, or else the busiest function.
fn cause_of(basis: &Basis, found: &Explanation) -> Option<String> {
    let is_of_bytes = FindingKind::of_metric(&basis.subject().figure.metric) == FindingKind::MoreBytes;
    let has_grown = |mover: &analysis::Mover| {
        mover.cell > mover.baseline
            && (mover.metric.is(&rpc::CALLS) || (is_of_bytes && mover.metric.is(&rpc::PAYLOAD)))
    };
    let counted = basis.movers().into_iter().find(has_grown).map(|mover| mover.metric.detail().to_owned());
    let waited_for = || Some(found.waiting.as_ref()?.calls.as_ref()?.operation.clone());
    let function = || Some(found.sides.get(&found.side?)?.functions.first()?.name.clone());
    counted.or_else(waited_for).or_else(function)
}

/// Whether a user's program is slower, or works harder, while its calls, their times and the work in NFS and RPC
/// explain none of that. A built-in test does nothing but call NFS, so whatever slows it is NFS's concern.
fn is_outside_nfs(basis: &Basis, found: &Explanation) -> bool {
    let Subject { test, figure, thresholds, .. } = basis.subject();
    let Some(client) =
        found.sides.get(&Role::Client).filter(|_| *test == command::TEST || applications::has_test(test))
    else {
        return false;
    };
    let loss = basis.estimate.typical().exp_m1();
    // The calls of a short command take a few whole milliseconds, so the pairs are taken together.
    let in_calls = basis.largest_sizes().map(|size| why::growth_of_time_in_calls(size.cell, size.baseline));
    let in_calls = in_calls.sum::<Option<f64>>().map(|sum| sum / basis.rows.len() as f64);
    let groups = found.sides.values().flat_map(|side| side.groups.iter().chain(&side.unclear));
    let in_nfs: f64 = groups.filter(|it| is_of_nfs(&it.name)).map(|it| it.estimate.change()).sum();
    let all_work = client.total.baseline + client.apart.iter().map(|it| it.estimate.baseline).sum::<f64>();
    matches!(FindingKind::of_metric(&figure.metric), FindingKind::Slower | FindingKind::MoreWork)
        && !basis.largest_sizes().any(|size| size.has_more_calls(thresholds.floor))
        && in_calls.is_some_and(|growth| growth < why::LEAST_SHARE * loss)
        && in_nfs < LEAST_SHARE * loss * all_work
}
