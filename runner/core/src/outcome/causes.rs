//! Which symptoms have one cause. Only a bisection can prove that, so these are the likenesses that a person goes by.

use super::Judged;
use super::finding::{Finding, Shown, Symptom};
use crate::record::bisection::Side;
use crate::record::check::FindingKind;
use crate::role::Role;

/// Losses in two tests of one workload are alike if their log ratios differ by less than this share.
const ALIKE: f64 = 0.25;

pub(super) fn findings<'a, S>(symptoms: Vec<Symptom<'a>>, run: &Judged<S>) -> Vec<Finding<'a>> {
    let (of_cases, symptoms): (Vec<_>, Vec<_>) =
        symptoms.into_iter().partition(|it| matches!(it.shown, Shown::Case(_)));
    let mut groups: Vec<Vec<Symptom>> = Vec::new();
    // Exploring has told its programs apart already, by more than a run keeps of them.
    // A program's extra WRITE calls and a test's extra work name the same operation far too easily.
    let are_kept_apart =
        |one: &Symptom, other: &Symptom| match [one, other].map(|it| explored_program(it, run)) {
            [Some(first), Some(second)] => first != second,
            [None, None] => false,
            _ => one.evidence.kind() != other.evidence.kind(),
        };
    for symptom in symptoms {
        let is_related = |group: &mut Vec<Symptom>| {
            group.iter().any(|other| {
                fail_with_one_errno(&symptom, other)
                    || (have_one_cause(&symptom, other) && !are_kept_apart(&symptom, other))
            })
        };
        let mut group = Vec::from_iter(groups.extract_if(.., is_related).flatten());
        group.push(symptom);
        groups.push(group);
    }
    let mut findings = Vec::from_iter(groups.into_iter().map(|group| finding(group, run)));
    findings.extend(super::cases::findings(of_cases, run));
    let rank = |it: &Finding| (it.is_accepted, it.is_outside_nfs(), it.kind().min(FindingKind::MoreCalls));
    let size = |it: &Finding| it.symptoms.iter().map(|symptom| symptom.evidence.d).fold(0.0, f64::max);
    findings.sort_by(|a, b| rank(a).cmp(&rank(b)).then(size(b).total_cmp(&size(a))));
    findings
}

/// The name of its workload, if exploring found that.
fn explored_program<'a, S>(symptom: &'a Symptom, run: &'a Judged<S>) -> Option<&'a str> {
    symptom.workload(run.plan).filter(|name| run.plan.suspects.contains_key(*name))
}

fn finding<'a, S>(mut symptoms: Vec<Symptom<'a>>, run: &Judged<S>) -> Finding<'a> {
    let rank = |it: &Symptom| (it.evidence.kind(), it.evidence.place.side == Some(Side::Both));
    symptoms.sort_by(|a, b| rank(a).cmp(&rank(b)).then(b.evidence.d.total_cmp(&a.evidence.d)));
    // Which symptom is the largest may change from day to day, and the id must not. Nor may it be that of an
    // explored program, which the next check may not find, while a test of the matrix shows the loss too.
    let is_explored = |it: &Symptom| explored_program(it, run).is_some();
    let ids = Vec::from_iter(symptoms.iter().map(|it| ((is_explored(it), rank(it)), it.id(run.is_check))));
    let by_work = || match &symptoms[0].shown {
        Shown::Figure { explanation, .. } => explanation.side,
        Shown::Failure(_) | Shown::Case(_) => None,
    };
    let by_work = || by_work().map(|role| if role == Role::Client { Side::Client } else { Side::Server });
    Finding {
        is_accepted: ids.iter().any(|(_, id)| run.accepted.contains(id)),
        id: ids.into_iter().min().map(|(_, id)| id).unwrap_or_default(),
        side: symptoms[0].evidence.place.side.or_else(by_work),
        symptoms,
    }
}

/// Whether two tests get the same errno from one change, in the very same cells.
fn fail_with_one_errno<'a>(one: &Symptom<'a>, other: &Symptom<'a>) -> bool {
    let key = |it: &Symptom<'a>| {
        let Shown::Failure(seen) = it.shown else { return None };
        let errno = seen.first.title.rsplit_once(" (")?.0.rsplit(": ").next()?;
        let is_errno = kmatrix_protocol::is_errno(errno) && !errno.contains(|it: char| it.is_lowercase());
        is_errno.then(|| (errno, it.step(), Vec::from_iter(it.pairs.iter().map(|pair| pair.indexes.cell))))
    };
    key(one).is_some() && key(one) == key(other)
}

fn have_one_cause(one: &Symptom, other: &Symptom) -> bool {
    let share_a_cell = one.pairs.iter().any(|own| other.pairs.iter().any(|it| it.ids.cell == own.ids.cell));
    let is_of_one_step = one.step().is_some() && one.step() == other.step();
    // What takes the new kernel on both sides shows as a loss on each.
    let takes_both = [one, other].iter().all(|it| it.evidence.place.side == Some(Side::Both));
    let is_in_one_place = share_a_cell && (one.step() == other.step() || takes_both);
    match (&one.shown, &other.shown) {
        (Shown::Failure(first), Shown::Failure(second)) => {
            let (own, theirs) = (&first.first, &second.first);
            let values = [one, other].map(|it| it.step().map(|step| step.value));
            let is_same_fault = own.signature == theirs.signature && (values[0] == values[1] || share_a_cell);
            // A kernel often warns of what it is about to die of.
            let is_forewarned = first.logs == second.logs
                && own.node == theirs.node
                && [(own, theirs), (theirs, own)]
                    .iter()
                    .any(|(a, b)| a.kind == FindingKind::Warning && b.test.is_none());
            let fail_alike = own.kind == theirs.kind
                && own.title == theirs.title
                && one.test().map(|it| it.0) == other.test().map(|it| it.0);
            is_same_fault || (share_a_cell && is_forewarned) || (is_in_one_place && fail_alike)
        }
        (Shown::Figure { cause, .. }, Shown::Figure { cause: theirs, .. }) => {
            let ([own, other_d], workloads) =
                ([one, other].map(|it| it.evidence.d), [one, other].map(|it| it.test().map(|it| it.0)));
            let look_alike = workloads[0] == workloads[1]
                && one.evidence.kind() == other.evidence.kind()
                && (own - other_d).abs() <= ALIKE * own.max(other_d);
            let is_of_one_test = one.test() == other.test();
            let has_one_cause =
                if cause.is_some() && theirs.is_some() { cause == theirs } else { look_alike };
            (is_of_one_test && is_of_one_step)
                || (is_in_one_place
                    && (is_of_one_test
                        || (has_one_cause && one.evidence.outside_nfs == other.evidence.outside_nfs)))
        }
        _ => false,
    }
}
