//! What pynfs, fstests and pjdfstest print as they go. Their own reports come only at the end, and are lost in a crash.

use super::{ParsedSuite, Printed, case_name, result};
use crate::record::{CaseOutcome, CaseResult, EndPlace};
use std::collections::HashMap;

/// A case's own line, and those that follow it. It has no outcome while it runs.
struct CaseLines<'a> {
    name: &'a str,
    outcome: Option<CaseOutcome>,
    lines: Vec<&'a str>,
}

/// `heading` knows a case's own line. `belongs` says whether another line is about the case before it.
fn sections<'a>(
    printed: &'a Printed,
    heading: impl Fn(&'a str) -> Option<CaseLines<'a>>,
    belongs: impl Fn(&str) -> bool,
) -> Vec<CaseLines<'a>> {
    let (mut all, mut is_open) = (Vec::<CaseLines>::new(), false);
    for line in printed.lines() {
        match heading(line.text).filter(|_| !line.is_error) {
            Some(case) => {
                all.push(case);
                is_open = true;
            }
            None => {
                is_open &= line.is_error || belongs(line.text);
                all.last_mut().filter(|_| is_open).into_iter().for_each(|case| case.lines.push(line.text));
            }
        }
    }
    all
}

/// A case that is told of several times keeps its first place, and gets its last result.
fn parsed(all: &[CaseLines], when_none_runs: fn(Option<String>) -> EndPlace) -> ParsedSuite {
    let (mut cases, mut places) = (Vec::<CaseResult>::new(), HashMap::new());
    for CaseLines { name, outcome, lines } in all {
        let Some(result) = outcome.map(|outcome| result(name, outcome, lines.iter().copied())) else {
            continue;
        };
        let place = *places.entry(name).or_insert(cases.len());
        match cases.get_mut(place) {
            Some(earlier) => *earlier = result,
            None => cases.push(result),
        }
    }
    let place = match all.last() {
        Some(CaseLines { name, outcome: None, .. }) => EndPlace::In(case_name(name)),
        last => when_none_runs(last.map(|last| case_name(last.name))),
    };
    ParsedSuite { cases, place, bail_out: None }
}

/// Such as `WRT5     st_write.testLargeData       : FAILURE`. Its summary counts UNSUPPORTED among the warnings.
pub(super) fn pynfs(printed: &Printed) -> ParsedSuite {
    let heading = |line| {
        let (case, state) = str::rsplit_once(line, " : ").filter(|_| !line.starts_with(' '))?;
        let outcome = match state {
            "RUNNING" => None,
            "PASS" => Some(CaseOutcome::Passed),
            "WARNING" | "UNSUPPORTED" => Some(CaseOutcome::Warned),
            "OMIT" | "WAITING TO RUN" => Some(CaseOutcome::Skipped),
            "FAILURE" => Some(CaseOutcome::Failed),
            _ => return None,
        };
        Some(CaseLines { name: case.split(' ').next()?, outcome, lines: Vec::new() })
    };
    let mut parsed =
        parsed(&sections(printed, heading, |line| line.starts_with(' ')), |_| EndPlace::BetweenCases);
    // It wraps each message to a narrow column.
    parsed.cases.iter_mut().for_each(|case| case.output = case.output.replace('\n', " "));
    parsed
}

/// Such as `generic/001 4s ...  5s`. The name is printed first, and then the time that it took or what went wrong.
pub(super) fn fstests(printed: &Printed) -> ParsedSuite {
    let is_time = |word: &str| word.strip_suffix('s').is_some_and(|seconds| seconds.parse::<u32>().is_ok());
    let heading = |line| {
        let (name, rest) = str::split_once(line, ' ').unwrap_or((line, ""));
        let (kind, number) = name.split_once('/')?;
        let is_name =
            !kind.is_empty() && number.starts_with(|c: char| c.is_ascii_digit()) && !number.contains(':');
        let earlier = rest.split_once(" ...").filter(|(time, _)| is_time(time.trim()));
        let rest = Some(earlier.map_or(rest, |(_, rest)| rest).trim()).filter(|_| is_name)?;
        let outcome = match rest {
            "" => None,
            _ if is_time(rest) => Some(CaseOutcome::Passed),
            _ if rest.starts_with("[not run]") || rest.starts_with("[expunged]") => {
                Some(CaseOutcome::Skipped)
            }
            _ => Some(CaseOutcome::Failed),
        };
        Some(CaseLines { name, outcome, lines: vec![rest] })
    };
    let mut all = sections(printed, heading, |line| !line.starts_with("Ran: "));
    // A case that failed a check after its own run may have only its name on the first line.
    let finished =
        all.len() - usize::from(!all.is_empty() && printed.lines().all(|it| !it.text.starts_with("Ran: ")));
    all[..finished].iter_mut().for_each(|case| _ = case.outcome.get_or_insert(CaseOutcome::Failed));
    parsed(&all, |_| EndPlace::BetweenCases)
}

/// Such as `chmod::enoent        ok`.
pub(super) fn pjdfstest(printed: &Printed) -> ParsedSuite {
    let heading = |line| {
        let (name, state) = str::split_once(line, ' ').filter(|(name, _)| name.contains("::"))?;
        let outcome = match state.trim() {
            "ok" | "PASSED UNEXPECTEDLY" => CaseOutcome::Passed,
            "skipped" => CaseOutcome::Skipped,
            "FAILED" | "failed as expected" => CaseOutcome::Failed,
            _ => return None,
        };
        Some(CaseLines { name, outcome: Some(outcome), lines: Vec::new() })
    };
    parsed(&sections(printed, heading, |line| !line.starts_with("Summary")), EndPlace::After)
}
