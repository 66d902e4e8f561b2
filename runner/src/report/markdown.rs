//! The report as Markdown, for a pull request.

use super::{Report, counts, repeat_command, troubles};
use kmatrix_core::error::Result;
use kmatrix_core::stats::Paired;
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

pub fn render(report: &Report) -> Result<String> {
    let bold = |verdict: Verdict, tag: &str| match verdict {
        Verdict::Regression => {
            format!("**{}**", tag.replace("REGRESSION", "regression").replace("OUTSIDE", "outside"))
        }
        _ => tag.to_owned(),
    };
    let mut text = format!("## {}: {}\n\n", plain(&report.plan().name), report.tally);
    for it in report.statements() {
        text += &format!("- {}: {}\n", bold(it.verdict, it.tag), plain(&it.in_full()));
        let details = it.symptoms.iter().map(String::as_str).chain(it.why);
        text.extend(details.map(|detail| format!("  - {}\n", plain(detail))));
        text.extend(it.id.map(|id| format!("  - If it is intended: `--accept {id}`\n")));
        text.extend(it.bisect.map(|command| {
            format!("\n  To find the cause:\n\n      {}\n\n", command.replace('\n', "\n      "))
        }));
    }
    text.extend(
        counts::sentences(report, false).iter().map(|calls| format!("- calls of {}\n", plain(calls))),
    );
    text.extend(report.suites.iter().map(|counts| format!("- {}\n", plain(&counts.sentence))));
    text.extend(report.times_unless_compared().iter().map(|it| format!("- {}\n", plain(&it.sentence()))));
    text.extend(report.ranking.iter().map(|ranking| ranking.as_text(100).replace('\n', "\n    ") + "\n"));
    let lists = report.exploring_lists().into_iter().map(|(title, lines)| (title.to_owned(), lines));
    for (title, lines) in report.upgrade_list().into_iter().chain(lists) {
        text += &format!(
            "\n{}\n\n{}",
            plain(&title),
            String::from_iter(lines.iter().map(|line| format!("- {}\n", plain(line))))
        );
    }
    text += &format!("\n{}\n\n", plain(&report.provenance().join(" ")));
    if report.shown_pairs().next().is_some() {
        text += "| Verdict | Cell | Baseline | Test | Change | Moved with it |\n|---|---|---|---|---|---|\n";
    }
    for line in report.shown_pairs() {
        let verdict = [bold(line.effect.verdict, line.effect.verdict.name()), line.remark.clone()].join(" ");
        let Paired { baseline, cell } = &report.names_of(line.ids()).whole;
        let cells =
            [cell, baseline, &line.subject(), &line.amount(), &line.reasons().join("; ")].map(|it| plain(it));
        text += &format!("| {} | {} |\n", verdict.trim_end(), cells.join(" | "));
    }
    let differences = report.distinct_kernel_differences();
    let differences =
        differences.iter().flat_map(|(pair, lines)| lines.iter().map(move |line| format!("{pair}: {line}")));
    let points = troubles::of(report)
        .into_iter()
        .map(|trouble| trouble.in_words())
        .chain(report.notes.iter().cloned())
        .chain(differences);
    text.push('\n');
    text.extend(points.map(|point| format!("- {}\n", plain(&point))));
    Ok(text
        + &format!("\nTo repeat it:\n\n    {}\n", repeat_command(report.runs.cell)?.replace('\n', "\n    ")))
}
