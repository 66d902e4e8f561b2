//! The report as Markdown, for a pull request.

use super::{Verdicts, repeat_command, troubles};
use crate::store::Run;
use kmatrix_core::analysis::Summary;
use kmatrix_core::error::Result;
use kmatrix_core::stats::verdict::Verdict;

/// A backslash makes any punctuation plain text.
fn plain(text: &str) -> String {
    let escape = |c: char| match c {
        '\n' => " ".to_owned(),
        c if "\\`*_[]<>|&#~!@$".contains(c) => format!("\\{c}"),
        c => c.to_string(),
    };
    text.chars().map(escape).collect()
}

pub fn render(run: &Run, summary: &Summary, verdicts: &Verdicts) -> Result<String> {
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
