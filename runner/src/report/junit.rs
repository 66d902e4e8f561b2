//! The report as JUnit: a case for each cell, and one for each verdict.

use super::troubles::{Trouble, troubles};
use super::verdicts::{Line, Verdicts};
use crate::store::Run;
use kmatrix_core::analysis::{CellSummary, Summary};
use kmatrix_core::error::{Blame, Result};
use kmatrix_core::stats::verdict::Verdict;
use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

pub fn render(run: &Run, summary: &Summary, verdicts: &Verdicts) -> Result<String> {
    let (plan, troubles) = (&run.header.plan, troubles(run, summary));
    let [mut of_cells, mut of_verdicts] = ["cells", "verdicts"].map(TestSuite::new);
    for (index, (cell, results)) in plan.cells.iter().zip(&summary.cells).enumerate() {
        let own: Vec<&Trouble> = troubles.iter().filter(|trouble| trouble.cell == index).collect();
        let mut case = TestCase::new(&cell.id, cell_status(results, &own));
        case.set_classname(&plan.name);
        of_cells.add_test_case(case);
    }
    of_verdicts.add_test_cases(verdicts.comparisons.iter().map(verdict_case));
    let mut suites = [of_cells, of_verdicts];
    for suite in &mut suites {
        suite.add_property(("machines", verdicts.machines.as_str()));
    }
    Report::new(&plan.name).add_test_suites(suites).to_string().or_host("cannot write JUnit")
}

fn cell_status(cell: &CellSummary, troubles: &[&Trouble]) -> TestCaseStatus {
    let fault = troubles.iter().find(|trouble| trouble.is_fault);
    let mut status = match fault {
        Some(_) => TestCaseStatus::non_success(NonSuccessKind::Error),
        None if cell.failure.is_some() || cell.batches.is_empty() => TestCaseStatus::skipped(),
        None => TestCaseStatus::success(),
    };
    if let Some(first) = fault.or(troubles.first()) {
        let lines =
            troubles.iter().flat_map(|trouble| std::iter::once(&trouble.text).chain(&trouble.console));
        status.set_message(&first.text).set_description(Vec::from_iter(lines.map(String::as_str)).join("\n"));
    }
    status
}

fn verdict_case(line: &Line) -> TestCase {
    let mut status = match line.verdict {
        Verdict::Regression => TestCaseStatus::non_success(NonSuccessKind::Failure),
        Verdict::Undecided => TestCaseStatus::skipped(),
        Verdict::Improvement | Verdict::Same => TestCaseStatus::success(),
    };
    let message = format!("{}: {} {}", line.verdict.name(), line.amount(), line.remark);
    status.set_message(message.trim_end()).set_description(line.reasons().join("\n"));
    let mut case = TestCase::new(line.subject(), status);
    case.set_classname(format!("{} against {}", line.cell, line.baseline)).set_system_out(message);
    case
}
