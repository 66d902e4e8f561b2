//! The Test Anything Protocol. Subtests are indented, and count as their case's output.

use super::{ParsedSuite, Printed, PrintedLine, result};
use crate::record::{CaseOutcome, EndPlace};

struct TestPoint<'a> {
    name: String,
    outcome: CaseOutcome,
    /// Its directive, and what was printed since the last one.
    before: Vec<&'a str>,
    /// The comments and the YAML that follow it.
    after: Vec<&'a str>,
}

/// `number` is its place in the output, for a case that has neither a description nor a number.
fn test_point(line: &str, number: usize) -> Option<TestPoint<'_>> {
    let (is_ok, rest) = line
        .strip_prefix("not ok")
        .map(|rest| (false, rest))
        .or(line.strip_prefix("ok").map(|rest| (true, rest)))?;
    let rest = Some(rest).filter(|rest| rest.is_empty() || rest.starts_with([' ', '\t']))?.trim_start();
    let (first, others) = rest.split_once([' ', '\t']).unwrap_or((rest, ""));
    let (number, rest) = first.parse().map_or((number, rest), |own| (own, others.trim_start()));
    let is_comment = |(at, _): &(usize, &str)| *at == 0 || rest[..*at].ends_with([' ', '\t']);
    let is_directive = |(at, _): &(usize, &str)| {
        let words = rest[at + 1..].trim_start().to_lowercase();
        ["skip", "todo", "time=", "timeout", "exit="].iter().any(|word| words.starts_with(word))
    };
    let (name, directive) = rest.split_at(
        rest.match_indices('#').filter(is_comment).find(is_directive).map_or(rest.len(), |(at, _)| at),
    );
    let directive = directive.trim_start_matches(['#', ' ']);
    let name = name.strip_prefix("- ").unwrap_or(name).trim().replace("\\#", "#");
    let outcome = match is_ok {
        _ if directive.to_lowercase().starts_with("skip") => CaseOutcome::Skipped,
        true => CaseOutcome::Passed,
        false => CaseOutcome::Failed,
    };
    let name = if matches!(&*name, "" | "-") { number.to_string() } else { name };
    Some(TestPoint { name, outcome, before: vec![directive], after: Vec::new() })
}

pub(super) fn parse(printed: &Printed) -> ParsedSuite {
    let (mut points, mut pending, mut bail_out) = (Vec::<TestPoint>::new(), Vec::new(), None);
    for PrintedLine { is_error, text } in printed.lines() {
        let is_diagnostic = text.starts_with(['#', ' ', '\t']);
        if let Some(mut point) = test_point(text, points.len() + 1).filter(|_| !is_error) {
            point.before.append(&mut pending);
            points.push(point);
        } else if let Some(why) = text.strip_prefix("Bail out!").filter(|_| !is_error) {
            bail_out = Some(format!("it bailed out: {:.200}", why.trim()));
            break;
        } else if let Some(last) = points
            .last_mut()
            .filter(|last| is_diagnostic && pending.is_empty() && last.outcome == CaseOutcome::Failed)
        {
            last.after.push(text);
        } else if !["1..", "TAP version", super::ANNOUNCEMENT].iter().any(|start| text.starts_with(start)) {
            pending.push(text);
        }
    }
    let cases = points.iter().map(|TestPoint { name, outcome, before, after }| {
        // The end of what came before a result is nearest to its cause.
        let room = super::MOST_LINES.saturating_sub(after.len()).max(super::MOST_LINES / 2);
        result(name, *outcome, before[before.len().saturating_sub(room)..].iter().chain(after).copied())
    });
    let cases = Vec::from_iter(cases);
    let place = match bail_out {
        Some(_) => EndPlace::BetweenCases,
        None => EndPlace::After(cases.last().map(|case| case.name.clone())),
    };
    ParsedSuite { cases, place, bail_out }
}
