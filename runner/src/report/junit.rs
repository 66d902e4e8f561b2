//! The report as JUnit: a case for each finding, each cell, each verdict on a pair, each answer that pools several,
//! and each case of a suite.

use super::answer::AnswerReport;
use super::cases::CaseReport;
use super::finding::FindingReport;
use super::row::RowReport;
use super::troubles::{self, Trouble};
use super::{Report, names};
use kmatrix_core::analysis::cases::CaseVerdict;
use kmatrix_core::error::{Blame, Result};
use kmatrix_core::record::check::Topic;
use kmatrix_core::stats::verdict::Verdict;
use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};
use std::collections::BTreeSet;

pub fn render(report: &Report) -> Result<String> {
    let (plan, troubles) = (report.plan(), troubles::of(report));
    let [mut of_findings, mut of_cells, mut of_rows, mut of_answers, mut of_cases] =
        ["findings", "cells", "verdicts", "answers", "cases"].map(TestSuite::new);
    of_findings.add_test_cases(report.findings.iter().map(|finding| finding_case(finding, &plan.name)));
    for (index, cell) in plan.cells.iter().enumerate() {
        let own: Vec<&Trouble> = troubles.iter().filter(|trouble| trouble.cell == index).collect();
        let mut case = TestCase::new(&cell.id, cell_status(report, index, &own));
        case.set_classname(&plan.name);
        of_cells.add_test_case(case);
    }
    let accepted =
        report.outcome.findings.iter().filter(|finding| finding.is_accepted).flat_map(|it| &it.symptoms);
    let accepted_cases = BTreeSet::from_iter(accepted.clone().filter_map(|it| match &it.evidence.topic {
        Topic::Case { workload, case } => Some((workload.as_str(), case.as_str())),
        _ => None,
    }));
    of_cases.add_test_cases(
        report.cases.iter().map(|it| suite_case(it, accepted_cases.contains(&(it.workload, it.name)))),
    );
    let accepted =
        BTreeSet::from_iter(accepted.filter_map(|it| it.answer()).flat_map(|at| &report.answer(at).rows));
    let status = |verdict: Verdict, row: &usize| {
        status_of(if accepted.contains(row) { Verdict::Changed } else { verdict })
    };
    of_rows.add_test_cases(
        report.comparisons.iter().map(|it| row_case(it, status(it.effect.verdict, &it.row), report)),
    );
    for answer in &report.answers {
        if let [first, _, ..] = &report.answer(answer.index).rows[..] {
            of_answers.add_test_case(answer_case(answer, status(answer.effect.verdict, first)));
        }
    }
    let mut suites = vec![of_cells, of_rows];
    suites
        .extend([of_answers, of_cases, of_findings].into_iter().filter(|suite| !suite.test_cases.is_empty()));
    for suite in &mut suites {
        suite.add_properties([("machines", report.machines.as_str()), ("tally", &report.tally)]);
    }
    let xml = quick_junit::Report::new(&plan.name)
        .add_test_suites(suites)
        .to_string()
        .or_host("cannot write JUnit")?;
    // XML has no way to write these two, and the library lets them through.
    Ok(xml.replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}"))
}

fn finding_case(finding: &FindingReport, name: &str) -> TestCase {
    let (statement, mut status) = (finding.statement(), status_of(finding.statement().verdict));
    let message = format!("{}: {}", statement.tag.to_lowercase(), finding.sentence);
    let lines = finding.symptoms.iter().map(String::as_str).chain(statement.why).chain(statement.bisect);
    status
        .set_type(finding.kind.to_string())
        .set_message(&message)
        .set_description(Vec::from_iter(lines).join("\n"));
    let mut case = TestCase::new(&finding.id, status);
    case.set_classname(name).set_system_out(message);
    case
}

/// A known or flaky case is skipped, so that it neither fails the job nor passes for sound.
fn suite_case(judged: &CaseReport, is_accepted: bool) -> TestCase {
    let CaseReport { workload, name, cell, baseline, verdict, change, runs, failures, output, .. } = judged;
    let mut status = status_of(match verdict {
        CaseVerdict::Regression if !is_accepted => Verdict::Regression,
        CaseVerdict::Fixed | CaseVerdict::Same if runs[1] > 0 => Verdict::Same,
        _ => Verdict::Undecided,
    });
    let counts = format!(
        "it failed in {} of {} runs, and in {} of the baseline's {}",
        failures[1], runs[1], failures[0], runs[0]
    );
    status
        .set_message(format!("{}: {counts}", change.map_or(verdict.to_string(), |it| it.to_string())))
        .set_description(*output);
    let mut case = TestCase::new(*name, status);
    case.set_classname(format!("{workload}: {cell} against {baseline}"));
    case
}

/// A fault that is a finding fails the case of that finding, and its cell is only skipped.
fn cell_status(report: &Report, index: usize, troubles: &[&Trouble]) -> TestCaseStatus {
    let (cell, fault) = (&report.summary.cells[index], troubles.iter().find(|trouble| trouble.is_fault));
    let mut status = match () {
        () if report.outcome.failed_cells.contains(&index) => {
            TestCaseStatus::non_success(NonSuccessKind::Error)
        }
        () if fault.is_some() || cell.failure.is_some() || cell.boots.is_empty() => TestCaseStatus::skipped(),
        () => TestCaseStatus::success(),
    };
    if let Some(first) = fault.or(troubles.first()) {
        let each = troubles
            .iter()
            .map(|it| format!("{}{}", it.line_by_id(), it.console.join("\n")).trim_end().to_owned());
        status.set_message(first.line_by_id().trim_end()).set_description(Vec::from_iter(each).join("\n"));
    }
    status
}

fn status_of(verdict: Verdict) -> TestCaseStatus {
    match verdict {
        Verdict::Regression => TestCaseStatus::non_success(NonSuccessKind::Failure),
        Verdict::Undecided => TestCaseStatus::skipped(),
        Verdict::Changed | Verdict::Improvement | Verdict::Same => TestCaseStatus::success(),
    }
}

fn row_case<'a>(line: &RowReport<'a>, mut status: TestCaseStatus, report: &Report<'a>) -> TestCase {
    let message = format!("{}: {} {}", line.effect.verdict.name(), line.amount(), line.remark);
    status.set_message(message.trim_end()).set_description(line.reasons().join("\n"));
    let class = match report.is_of_two_runs() {
        true => format!("{}: {}", line.cell, names::against(&report.names_of(line.ids()).sides)),
        false => names::against(&line.ids()),
    };
    let mut case = TestCase::new(line.subject(), status);
    case.set_classname(class).set_system_out(message);
    case
}

/// CI systems follow a case by its name, so that has the metric's id and not our words for it.
fn answer_case(answer: &AnswerReport, mut status: TestCaseStatus) -> TestCase {
    let message = format!("{}: {}", answer.effect.verdict.name(), answer.sentence);
    status
        .set_message(&message)
        .set_description([&answer.remarks[..], answer.why.as_slice()].concat().join("\n"));
    let test = super::phrases::test_name(answer.workload, answer.test);
    let mut case = TestCase::new(
        if answer.what == test { test } else { format!("{} of {test}", answer.metric) },
        status,
    );
    case.set_classname(format!("{} {} against {}", answer.axis, answer.value, answer.baseline))
        .set_system_out(message);
    case
}
