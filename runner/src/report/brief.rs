//! The outcome on one screen: each finding, and a sentence for each other question.

use super::answer::AnswerReport;
use super::grid::{hanging, paragraph};
use super::model::Statement;
use super::time::TestTime;
use super::troubles::{self, Trouble};
use super::wording::{at_most, tag};
use super::{Report, counts, leads, names};
use kmatrix_core::text::{counted, shell_word};

/// With more answers than this, those that show no difference are only listed.
const MOST_IN_FULL: usize = 6;
/// A run that follows leads may have dozens, and must still fit a screen.
const MOST_LEADS_LISTED: usize = 4;
/// Of more findings than the first number, a screen has only the second in full.
const FINDINGS_IN_FULL: [usize; 2] = [4, 2];
/// So many more get a sentence each, and the rest are only counted.
const FINDINGS_IN_A_SENTENCE: usize = 8;
const MOST_SYMPTOMS: usize = 4;
const MOST_COUNTS: usize = 3;
const MOST_NOTES: usize = 4;
const MOST_TIMES: usize = 8;
const MOST_SUITES: usize = 8;
/// The longest verdict, and a gap.
const TAG_WIDTH: usize = 13;

/// All that `run --brief` prints of the results.
pub fn render(report: &Report, width: usize) -> String {
    let mut times = time_sentences(report).into_iter();
    let headline = Vec::from_iter([report.headline()].into_iter().chain(times.next())).join(" ");
    let mut text = format!("{headline}\n{}", String::from_iter(times.map(|line| paragraph(&line, width))));
    text += &paragraph(&report.runs.cell.header.provenance()[0], width);
    text += &answers(report, width, report.follows_leads());
    let (notes, mut troubles) = (shortened(report.notes.clone(), MOST_NOTES, "note"), troubles::of(report));
    troubles.retain(|it| !(report.follows_leads() && it.only_repeats_a_finding(report)));
    text += if notes.is_empty() && troubles.is_empty() { "" } else { "\n" };
    text.extend(notes.iter().map(|note| paragraph(note, width)));
    text.extend(troubles.iter().map(Trouble::line_by_name));
    text + &conclusion(report, width)
}

fn time_sentences(report: &Report) -> Vec<String> {
    shortened(report.times_unless_compared().iter().map(TestTime::sentence).collect(), MOST_TIMES, "test")
}

fn as_list(title: &str, lines: &[String], width: usize) -> String {
    format!(
        "\n{}{}",
        paragraph(title, width),
        String::from_iter(lines.iter().map(|line| hanging("- ", line, width)))
    )
}

/// What a reader is to act on comes last, where the screen ends.
fn conclusion(report: &Report, width: usize) -> String {
    let upgrade = report.upgrade_list().map(|(title, lines)| as_list(&title, &lines, width));
    upgrade.into_iter().chain(report.ranking.as_ref().map(|it| it.as_text(width))).collect()
}

/// What follows the verdicts on pairs, where those are printed.
pub fn after_tables(report: &Report, width: usize) -> String {
    if report.answers.is_empty() && report.findings.is_empty() && report.suites.is_empty() {
        let times = Some(time_sentences(report)).filter(|times| !times.is_empty());
        return times
            .map_or_else(|| conclusion(report, width), |it| as_list("Where the time goes:", &it, width));
    }
    format!(
        "\n{}{}{}",
        paragraph(&format!("Answers: {}", report.tally), width),
        answers(report, width, false).trim_start(),
        conclusion(report, width)
    )
}

fn tagged(tag: &str, text: &str, width: usize) -> String {
    hanging(&format!("{tag:TAG_WIDTH$}"), text, width)
}

fn in_full(statement: Statement, width: usize) -> String {
    let mut text = tagged(statement.tag, &statement.in_full(), width);
    let symptoms = shortened(statement.symptoms.to_vec(), MOST_SYMPTOMS, "symptom");
    text.extend(symptoms.iter().map(|symptom| hanging(&format!("{:TAG_WIDTH$}- ", ""), symptom, width)));
    text.extend(statement.why.map(|why| tagged("", why, width)));
    // Neither is wrapped, so that each can be pasted.
    text.extend(statement.bisect.map(|command| format!("{:TAG_WIDTH$}{command}\n", "")));
    text.extend(statement.id.map(|id| format!("{:TAG_WIDTH$}If it is intended: --accept {id}\n", "")));
    text
}

/// The gravest come first.
fn losses(report: &Report, width: usize, must_fit: bool) -> String {
    let (mut all, [most, first]) = (Vec::from_iter(report.losses()), FINDINGS_IN_FULL);
    let rest = all.split_off(if must_fit && all.len() > most { first } else { all.len() });
    let mut text = String::from_iter(all.into_iter().map(|statement| in_full(statement, width)));
    text.extend(
        rest.iter()
            .take(FINDINGS_IN_A_SENTENCE)
            .map(|statement| tagged(statement.tag, &statement.in_full(), width)),
    );
    if !rest.is_empty() {
        let (more, folder) = (rest.len(), shell_word(&report.runs.cell.folder.to_string_lossy()));
        let words = match more.saturating_sub(FINDINGS_IN_A_SENTENCE) {
            0 => format!("The last {more} have their figures, causes and commands in the mail:"),
            unlisted => format!("The mail has these in full, and {unlisted} more that are less grave:"),
        };
        text += &format!(
            "{}{:TAG_WIDTH$}kmatrix compare {folder} --format text\n",
            tagged("", &words, width),
            ""
        );
    }
    text
}

/// The findings and the answers, and then the counts that differ, each after an empty line.
fn answers(report: &Report, width: usize, must_fit: bool) -> String {
    let is_in_full = |answer: &&AnswerReport| {
        let is_telling = answer.effect.verdict.is_a_difference() || answer.part.is_some();
        !report.follows_leads() && (is_telling || report.answers.len() <= MOST_IN_FULL)
    };
    let (whole, listed): (Vec<_>, Vec<_>) = report.other_answers().partition(is_in_full);
    let statements = report.other_cases().chain(whole.into_iter().map(AnswerReport::statement));
    let mut text = String::from(if report.statements().next().is_none() { "" } else { "\n" });
    text += &losses(report, width, must_fit);
    text.extend(statements.map(|statement| in_full(statement, width)));
    let key = |it: &AnswerReport| (it.effect.verdict, names::against(&it.sides));
    for (verdict, sides) in names::each_once(listed.iter().map(|it| key(it))) {
        let group = listed.iter().filter(|it| key(it) == (verdict, sides.clone()));
        let most = if report.follows_leads() { MOST_LEADS_LISTED } else { listed.len() };
        let list = at_most(group.map(|it| format!("{}, {}", it.what, it.amount())), most).join("; ");
        text += &tagged(tag(verdict), &format!("{sides}: {list}."), width);
    }
    let counts = shortened(counts::sentences(report, false), MOST_COUNTS, "test");
    text += if counts.is_empty() { "" } else { "\nCalls that differ:\n" };
    text.extend(counts.iter().map(|sentence| hanging("- ", sentence, width)));
    let suites =
        shortened(report.suites.iter().map(|it| it.sentence.clone()).collect(), MOST_SUITES, "count");
    text += if suites.is_empty() { "" } else { "\nCases:\n" };
    text.extend(suites.iter().map(|sentence| hanging("- ", sentence, width)));
    for (title, lines) in report.exploring_lists() {
        text += &as_list(title, &shortened(lines, MOST_NOTES, "line"), width);
    }
    text
}

fn shortened(mut lines: Vec<String>, most: usize, noun: &str) -> Vec<String> {
    let more = lines.split_off(lines.len().min(most)).len();
    lines.extend((more > 0).then(|| format!("The report has {}.", counted(more, &format!("more {noun}")))));
    lines
}

/// A short line for each finding and each question while the rounds go on, and for the most telling counts.
pub fn standing(report: &Report) -> Vec<String> {
    let line = |tag: &str, text: &str| format!("  {tag:TAG_WIDTH$}{text}");
    let of_answer = |answer: &AnswerReport| {
        let more = answer.more_rounds.map(|rounds| format!(", about {} to go", counted(rounds, "round")));
        let part = if answer.part.is_some() { " in one part" } else { "" };
        line(
            tag(answer.effect.verdict),
            &format!("{}: {}{part}{}", answer.title(), answer.amount(), more.unwrap_or_default()),
        )
    };
    let mut lines =
        vec![format!("after {}: {}", counted(report.summary.rounds() as usize, "round"), report.tally)];
    let losses = report.losses().chain(report.other_cases()).map(|it| line(it.tag, it.sentence));
    lines.extend(losses.chain(report.other_answers().map(of_answer)).take(MOST_IN_FULL));
    lines.extend(report.ranking.iter().map(|ranking| line("", &ranking.sentence)));
    lines.extend(leads::open(report).iter().take(MOST_COUNTS).map(|lead| line("looks worse", lead)));
    lines.extend(counts::sentences(report, false).iter().take(MOST_COUNTS).map(|calls| line("calls", calls)));
    lines
}
