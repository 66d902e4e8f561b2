//! The report as Markdown, as text for a mailing list, as JUnit, and in iozone's own layout.

use super::grid::paragraph;
use super::verdicts::Verdicts;
use super::{repeat_command, troubles};
use kmatrix_core::analysis::Summary;
use kmatrix_core::error::{Blame, Result};
use kmatrix_core::matrix::IOZONE;
use kmatrix_core::stats::verdict::Verdict;
use crate::store::Run;
use kmatrix_core::units::KIB;
use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

/// A backslash makes any punctuation plain text.
fn plain(text: &str) -> String {
    let escape = |c: char| match c {
        '\n' => " ".to_owned(),
        c if "\\`*_[]<>|&#~!@$".contains(c) => format!("\\{c}"),
        c => c.to_string(),
    };
    text.chars().map(escape).collect()
}

pub fn markdown(run: &Run, summary: &Summary) -> Result<String> {
    let verdicts = Verdicts::within(run, summary);
    let mut text = format!(
        "## {}: {}\n\n{}\n\n",
        plain(&run.header.plan.name),
        verdicts.tally(),
        plain(&run.header.provenance().join(" "))
    );
    if !verdicts.comparisons.is_empty() {
        text += "| Verdict | Cell | Baseline | Test | Change | Moved with it |\n|---|---|---|---|---|---|\n";
    }
    for line in &verdicts.comparisons {
        let verdict = match line.verdict {
            Verdict::Regression => "**regression**".to_owned(),
            other => [other.name(), &line.remark].join(" ").trim_end().to_owned(),
        };
        let cells = [line.cell, line.baseline, &line.subject(), &line.amount(), &line.reasons().join("; ")]
            .map(plain);
        text += &format!("| {verdict} | {} |\n", cells.join(" | "));
    }
    let differences = verdicts
        .kernel_differences
        .iter()
        .flat_map(|pair| pair.lines.iter().map(|line| format!("{}: {line}", pair.cell)));
    let points = troubles(run, summary)
        .into_iter()
        .map(|trouble| trouble.text)
        .chain(verdicts.notes.iter().cloned())
        .chain(differences);
    text.push('\n');
    text.extend(points.map(|point| format!("- {}\n", plain(&point))));
    Ok(text + &format!("\nTo repeat it:\n\n    {}\n", repeat_command(run)?.replace('\n', "\n    ")))
}

pub fn mail(run: &Run, summary: &Summary) -> Result<String> {
    const WIDTH: usize = 72;
    let mut text: String = run.header.provenance().iter().map(|line| paragraph(line, WIDTH)).collect();
    // Wrapped after the change to ASCII, which makes lines longer.
    let verdicts = Verdicts::within(run, summary).as_text(usize::MAX).replace('→', "->");
    text.push('\n');
    text.extend(
        verdicts
            .lines()
            .chain(troubles(run, summary).iter().map(|trouble| trouble.text.as_str()))
            .map(|line| paragraph(line, WIDTH)),
    );
    Ok(text
        + "\nTo repeat it:\n"
        + &paragraph(&format!("  {}", repeat_command(run)?), WIDTH - 2).trim_end().replace('\n', " \\\n")
        + "\n")
}

pub fn junit(run: &Run, summary: &Summary) -> Result<String> {
    let (verdicts, troubles) = (Verdicts::within(run, summary), troubles(run, summary));
    let mut suites = ["cells", "verdicts"].map(TestSuite::new);
    for (index, cell) in run.header.plan.cells.iter().enumerate() {
        let own: Vec<_> = troubles.iter().filter(|trouble| trouble.cell == index).collect();
        let mut status = match &summary.cells[index].failure {
            _ if own.iter().any(|trouble| trouble.is_fault) => {
                TestCaseStatus::non_success(NonSuccessKind::Error)
            }
            Some(_) => TestCaseStatus::skipped(),
            None if summary.cells[index].batches.is_empty() => TestCaseStatus::skipped(),
            None => TestCaseStatus::success(),
        };
        if let Some(first) = own.iter().find(|trouble| trouble.is_fault).or(own.first()) {
            let all: Vec<&str> = own
                .iter()
                .flat_map(|trouble| std::iter::once(&trouble.text).chain(&trouble.console))
                .map(String::as_str)
                .collect();
            status.set_message(&first.text).set_description(all.join("\n"));
        }
        let mut case = TestCase::new(&cell.id, status);
        case.set_classname(&run.header.plan.name);
        suites[0].add_test_case(case);
    }
    for line in &verdicts.comparisons {
        let mut status = match line.verdict {
            Verdict::Regression => TestCaseStatus::non_success(NonSuccessKind::Failure),
            Verdict::Undecided => TestCaseStatus::skipped(),
            Verdict::Improvement | Verdict::Same => TestCaseStatus::success(),
        };
        let message = format!("{}: {} {}", line.verdict.name(), line.amount(), line.remark);
        status.set_message(message.trim_end()).set_description(line.reasons().join("\n"));
        let mut case = TestCase::new(line.subject(), status);
        case.set_classname(format!("{} against {}", line.cell, line.baseline)).set_system_out(message);
        suites[1].add_test_case(case);
    }
    suites.iter_mut().for_each(|suite| _ = suite.add_property(("machines", verdicts.machines.as_str())));
    Report::new(&run.header.plan.name).add_test_suites(suites).to_string().or_host("cannot write JUnit")
}

/// As `iozone -a` prints it. A test that was left out, or has no valid sample, is blank.
pub fn iozone(run: &Run, summary: &Summary) -> String {
    let row = |first: &str, fields: &mut dyn Iterator<Item = String>| {
        format!("{first:>16}{}", fields.map(|field| format!("{field:>10}")).collect::<String>())
            .trim_end()
            .to_owned()
            + "\n"
    };
    let words = |line: &str| line.split(',').map(str::to_owned).collect::<Vec<_>>().into_iter();
    let mut text = run.header.provenance().join("\n") + "\n";
    for (cell, results) in run.header.plan.cells.iter().zip(&summary.cells) {
        let is_iozone = |test: &String| IOZONE.iter().any(|known| known.name() == test);
        for workload in results.workloads.iter().filter(|workload| {
            workload.headline.metric == "throughput" && workload.tests.iter().any(|(test, _)| is_iozone(test))
        }) {
            text += &format!("\n{} ({})\n\tOutput is in kBytes/sec\n", cell.id, workload.name);
            text += &row("", &mut words(",,,,,random,random,bkwd,record,stride"));
            text += &row(
                "kB",
                &mut words(
                    "reclen,write,rewrite,read,reread,read,write,read,rewrite,read,fwrite,frewrite,fread,freread",
                ),
            );
            for point in workload.points() {
                let [size, record] =
                    [point.0, point.1].map(|bytes| bytes.map_or(0, |bytes| bytes.0 / KIB).to_string());
                let value = |test: &str| {
                    workload.get(test, point)?.median().map(|value| format!("{:.0}", value / KIB as f64))
                };
                text += &row(
                    &size,
                    &mut std::iter::once(record)
                        .chain(IOZONE.iter().map(|test| value(test.name()).unwrap_or_default())),
                );
            }
        }
    }
    text
}
