//! The report as JUnit: a case for each cell, for each verdict on a pair, and for each answer that pools several.

use super::answer::Answer;
use super::comparison::Comparison;
use super::troubles::{Trouble, troubles};
use super::verdicts::Verdicts;
use crate::store::Run;
use kmatrix_core::analysis::{CellSummary, Summary};
use kmatrix_core::error::{Blame, Result};
use kmatrix_core::stats::verdict::Verdict;
use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

pub fn render(run: &Run, summary: &Summary, verdicts: &Verdicts) -> Result<String> {
    let (plan, troubles) = (&run.header.plan, troubles(run, summary));
    let [mut of_cells, mut of_verdicts, mut of_answers] =
        ["cells", "verdicts", "answers"].map(TestSuite::new);
    for (index, (cell, results)) in plan.cells.iter().zip(&summary.cells).enumerate() {
        let own: Vec<&Trouble> = troubles.iter().filter(|trouble| trouble.cell == index).collect();
        let mut case = TestCase::new(&cell.id, cell_status(results, &own));
        case.set_classname(&plan.name);
        of_cells.add_test_case(case);
    }
    of_verdicts.add_test_cases(verdicts.comparisons.iter().map(|line| verdict_case(line, verdicts)));
    let pooled = verdicts.answers.iter().filter(|answer| verdicts.question(answer.index).pairs.len() > 1);
    of_answers.add_test_cases(pooled.map(answer_case));
    let mut suites = vec![of_cells, of_verdicts];
    suites.extend(Some(of_answers).filter(|suite| !suite.test_cases.is_empty()));
    for suite in &mut suites {
        suite.add_property(("machines", verdicts.machines.as_str()));
    }
    let xml = Report::new(&plan.name).add_test_suites(suites).to_string().or_host("cannot write JUnit")?;
    // XML has no way to write these two, and the library lets them through.
    Ok(xml.replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}"))
}

fn cell_status(cell: &CellSummary, troubles: &[&Trouble]) -> TestCaseStatus {
    let fault = troubles.iter().find(|trouble| trouble.is_fault);
    let mut status = match fault {
        Some(_) => TestCaseStatus::non_success(NonSuccessKind::Error),
        None if cell.failure.is_some() || cell.boots.is_empty() => TestCaseStatus::skipped(),
        None => TestCaseStatus::success(),
    };
    if let Some(first) = fault.or(troubles.first()) {
        let lines =
            troubles.iter().flat_map(|trouble| std::iter::once(&trouble.text).chain(&trouble.console));
        status.set_message(&first.text).set_description(Vec::from_iter(lines.map(String::as_str)).join("\n"));
    }
    status
}

fn status_of(verdict: Verdict) -> TestCaseStatus {
    match verdict {
        Verdict::Regression => TestCaseStatus::non_success(NonSuccessKind::Failure),
        Verdict::Undecided => TestCaseStatus::skipped(),
        Verdict::Improvement | Verdict::Same => TestCaseStatus::success(),
    }
}

fn verdict_case(line: &Comparison, verdicts: &Verdicts) -> TestCase {
    let mut status = status_of(line.effect.verdict);
    let message = format!("{}: {} {}", line.effect.verdict.name(), line.amount(), line.remark);
    status.set_message(message.trim_end()).set_description(line.reasons().join("\n"));
    let class = match verdicts.is_of_two_runs() {
        true => {
            format!("{}: {}", line.cell, verdicts.names_of(line.cell, line.baseline).sides.join(" against "))
        }
        false => format!("{} against {}", line.cell, line.baseline),
    };
    let mut case = TestCase::new(line.subject(), status);
    case.set_classname(class).set_system_out(message);
    case
}

fn answer_case(answer: &Answer) -> TestCase {
    let mut status = status_of(answer.effect.verdict);
    let message = format!("{}: {}", answer.effect.verdict.name(), answer.sentence);
    status
        .set_message(&message)
        .set_description([&answer.remarks[..], answer.why.as_slice()].concat().join("\n"));
    let mut case = TestCase::new(&answer.what, status);
    case.set_classname(format!("{} {} against {}", answer.axis, answer.value, answer.baseline))
        .set_system_out(message);
    case
}
