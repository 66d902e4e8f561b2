//! The report as plain text that can be sent to a mailing list as it is.

use super::grid::hanging;
use super::model::Statement;
use super::troubles::{self, Trouble};
use super::{Report, counts, repeat_command, setup};
use crate::store::Run;
use kmatrix_core::error::Result;
use kmatrix_core::matrix::Count;
use kmatrix_core::text::{counted, quoted, slug};
use kmatrix_core::units::Span;

const WIDTH: usize = 72;
const MOST_COUNTS: usize = 8;

/// Wrapped after the change to ASCII, which makes lines longer.
pub(super) fn wrapped(label: &str, text: &str) -> String {
    // An arrow that began a line would pass for a mark of quoting or of a list.
    hanging(label, &text.replace(" → ", "\u{a0}-> ").replace('\n', " "), WIDTH).replace('\u{a0}', " ")
}

pub(super) fn section(title: &str, lines: impl IntoIterator<Item = String>) -> String {
    let body: String = lines.into_iter().map(|line| wrapped("  - ", &line)).collect();
    if body.is_empty() { body } else { format!("\n{}{body}", wrapped("", title)) }
}

/// A mail's header and the empty line after it. A line break in a user's text would begin another header.
pub(super) fn header(subject: &str, others: &[String]) -> String {
    const MIME: &str =
        "MIME-Version: 1.0\nContent-Type: text/plain; charset=UTF-8\nContent-Transfer-Encoding: 8bit";
    let words = subject.split(|c: char| c.is_control() || c.is_whitespace()).filter(|word| !word.is_empty());
    let subject = Vec::from_iter(words).join(" ");
    let subject =
        if subject.is_ascii() && !subject.contains("=?") { subject } else { encoded_words(&subject) };
    format!(
        "Subject: {subject}\n{}{MIME}\n\n",
        String::from_iter(others.iter().map(|line| format!("{line}\n")))
    )
}

/// As RFC 2047 has it: each line is a word of at most 76 bytes, and holds whole characters.
fn encoded_words(text: &str) -> String {
    let escaped = |c: char| match c {
        ' ' => "_".to_owned(),
        c if c.is_ascii_alphanumeric() => c.to_string(),
        c => c.to_string().bytes().map(|byte| format!("={byte:02X}")).collect(),
    };
    let mut words: Vec<String> = Vec::new();
    for piece in text.chars().map(escaped) {
        match words.last_mut().filter(|word| word.len() + piece.len() <= 54) {
            Some(word) => *word += &piece,
            None => words.push(piece),
        }
    }
    Vec::from_iter(words.iter().map(|word| format!("=?UTF-8?Q?{word}?="))).join("\n ")
}

fn told(statement: Statement, console: &[String]) -> String {
    let mut text = format!("\n{}", wrapped("", &format!("{}: {}", statement.tag, statement.in_full())));
    text.extend(statement.symptoms.iter().map(|symptom| wrapped("  - ", symptom)));
    text.extend(statement.why.map(|why| wrapped("", why)));
    text.extend((!console.is_empty()).then(|| format!("\n    {}\n\n", console.join("\n    "))));
    text.extend(statement.bisect.map(|bisect| format!("To find the cause:\n{}", command(bisect))));
    text.extend(statement.id.map(|id| format!("If it is intended:\n  --accept {id}\n")));
    text
}

pub fn render(report: &Report) -> Result<String> {
    let (run, summary) = (report.runs.cell, report.summary);
    let rounds = counted(summary.rounds() as usize, "round");
    let mut text = wrapped("", &format!("NFS, {}: {}, after {rounds}.", run.header.plan.name, report.tally));
    text.extend(report.upgrade_list().map(|(title, lines)| section(&title, lines)));
    text.extend(report.ranking.iter().map(|ranking| ranking.as_text(WIDTH)));
    text += &section(
        "Where the time goes:",
        report.times_unless_compared().iter().take(MOST_COUNTS).map(|it| it.sentence()),
    );
    text.extend(report.findings.iter().chain(&report.changes).map(|it| told(it.statement(), &it.console)));
    text.extend(report.other_cases().map(|cases| told(cases, &[])));
    text.extend(report.other_answers().map(|answer| told(answer.statement(), &[])));
    text += &section("Calls that differ:", counts::sentences(report, false).into_iter().take(MOST_COUNTS));
    text += &section("Cases:", report.suites.iter().map(|counts| counts.sentence.clone()));
    text.extend(report.exploring_lists().into_iter().map(|(title, lines)| section(title, lines)));
    for (pair, lines) in report.distinct_kernel_differences() {
        text += &section(&format!("The kernels differ, {pair}:"), lines);
    }
    let troubles = troubles::of(report);
    text += &section("Also:", report.notes.iter().cloned().chain(troubles.iter().map(Trouble::in_words)));
    let runs = &[run, report.runs.baseline][..if report.is_of_two_runs() { 2 } else { 1 }];
    text += &section("Set-up:", setup::with_drivers(run, summary));
    text.extend(runs.get(1).map(|baseline| section("Set-up of the baseline:", setup::facts(baseline))));
    if !report.answers.is_empty() && run.header.host.is_some() {
        text += &format!("\n{}", wrapped("", METHOD));
    }
    for (run, what) in runs.iter().zip(["it", "the baseline"]) {
        text += &reproducer(run, what)?;
    }
    Ok(text)
}

const METHOD: &str = "Each round boots every cell afresh. A change is the median over the pairs of boots, with \
    the interval that they leave open. The first figure is the baseline's geometric mean over sizes and \
    pairs, and the second is that with the change applied.";

/// A shell's command, indented and on as many lines as it needs. It is broken only between its words, and a flag
/// stays with its value.
pub(super) fn command(command: &str) -> String {
    const CONTINUED: &str = " \\";
    let mut words: Vec<String> = Vec::new();
    for piece in command.split(' ') {
        let wants_value =
            |word: &str| word.starts_with("--") && !word.contains(' ') && !piece.starts_with("--");
        match words.last_mut().filter(|word| shlex::split(word).is_none() || wants_value(word)) {
            Some(unfinished) => *unfinished += &format!(" {piece}"),
            None => words.push(piece.to_owned()),
        }
    }
    let mut lines = vec![" ".to_owned()];
    for word in words {
        match lines.last_mut().filter(|line| line.len() + 1 + word.len() + CONTINUED.len() <= WIDTH) {
            Some(line) => *line += &format!(" {word}"),
            None => lines.push(format!("  {word}")),
        }
    }
    lines.join(&format!("{CONTINUED}\n")) + "\n"
}

fn reproducer(run: &Run, what: &str) -> Result<String> {
    let Some(matrix) = run.matrix() else {
        return Ok(format!("\nTo repeat {what}:\n{}", command(&repeat_command(run)?)));
    };
    let plan = &run.header.plan;
    // A name that began with a dash would pass for a flag.
    let file = format!("{}.yaml", slug(&plan.name).trim_start_matches('-'));
    let mut words = vec!["kmatrix run".to_owned(), quoted(&file)];
    if let Some(limits) = run.invocations()?.last().map(|last| last.limits) {
        let is_lifted = limits.budget.is_none() && matches!(limits.rounds, Count::Fixed(_));
        words.extend(
            (limits.rounds != plan.rounds || is_lifted).then(|| format!("--rounds {}", limits.rounds)),
        );
        words.extend(
            limits
                .budget
                .filter(|budget| *budget != plan.budget)
                .map(|budget| format!("--budget {}", Span::about(budget.0))),
        );
    }
    words.extend(run.header.host.iter().flat_map(|host| host.placement.flags()));
    let matrix: String = matrix.lines().map(|line| format!("  {line}\n")).collect();
    let opening = wrapped("", &format!("To repeat {what}, save this as {file}:"));
    Ok(format!("\n{opening}\n{matrix}\nand run:\n\n{}", command(&words.join(" "))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn command_is_never_broken_inside_quotes() {
        let typed = "kmatrix bisect regressions --side client --set 'kernels.old={git: /src/my linux, ref: v6.12}' --json";
        let shown = command(typed);
        let is_whole = |line: &str| line.matches('\'').count().is_multiple_of(2);
        assert!(
            shown.lines().count() == 2 && shown.lines().all(is_whole) && shown.contains("\n  --set '"),
            "{shown}"
        );
        assert_eq!(shlex::split(&shown.replace("\\\n", "")), shlex::split(typed));
    }
}
