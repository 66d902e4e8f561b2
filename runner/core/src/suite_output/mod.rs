//! From what a test suite printed to a result for each of its cases.

mod junit;
mod known;
mod tap;
#[cfg(test)]
mod tests;

use crate::record::{CaseOutcome, CaseResult, EarlyEnd, EndPlace, Failure, SuiteRun};
use crate::text::{one_line, printable};
use crate::units::Bytes;
use crate::workload::suite::SuiteFormat;
use kmatrix_protocol::MOST_SUITE_OUTPUT;
use std::collections::HashSet;

pub const MOST_CASES: usize = 250_000;
/// Besides its own bytes.
const BYTES_FOR_A_LINE: u64 = 32;
const LONGEST_NAME: usize = 1000;
/// Of each case that does not pass. The trial's log has the rest.
const MOST_LINES: usize = 12;
const LONGEST_LINE: usize = 300;
/// Starts a line that names a case which is still to come.
const ANNOUNCEMENT: &str = "# case: ";

/// What a suite has printed, with its two streams in the order in which their lines ended.
#[derive(Default)]
pub struct Printed {
    lines: Vec<(bool, String)>,
    /// The unfinished line of standard output, and that of standard error.
    rests: [Vec<u8>; 2],
    results: Vec<u8>,
    /// What those come to, once this is closed. It is `None` if there are none.
    junit: Option<Result<Vec<junit::JunitCase>, String>>,
    bytes: u64,
}

/// A line, without its end.
#[derive(Clone, Copy)]
struct PrintedLine<'a> {
    is_error: bool,
    text: &'a str,
}

impl Printed {
    fn has_room_for(&mut self, bytes: &[u8]) -> bool {
        let lines = bytes.iter().filter(|byte| **byte == b'\n').count() as u64;
        self.bytes += bytes.len() as u64 + lines * BYTES_FOR_A_LINE;
        self.bytes <= MOST_SUITE_OUTPUT
    }

    pub fn add(&mut self, is_error: bool, bytes: &[u8]) {
        if !self.has_room_for(bytes) {
            return;
        }
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            self.rests[usize::from(is_error)].extend(piece);
            if piece.ends_with(b"\n") {
                self.end_line(is_error);
            }
        }
    }

    /// The next bytes of the file `$RESULTS`.
    pub fn add_results(&mut self, bytes: &[u8]) {
        if self.has_room_for(bytes) {
            self.results.extend(bytes);
        }
    }

    fn end_line(&mut self, is_error: bool) {
        let bytes = std::mem::take(&mut self.rests[usize::from(is_error)]);
        let text = String::from_utf8_lossy(&bytes);
        self.lines.extend(
            (!bytes.is_empty()).then(|| (is_error, text.trim_start_matches('\u{feff}').trim_end().into())),
        );
    }

    /// Takes in the unfinished lines, hides what `mask` hides, and gives all as one text.
    pub fn close(&mut self, mask: impl Fn(&str) -> String) -> String {
        [false, true].into_iter().for_each(|is_error| self.end_line(is_error));
        self.lines.iter_mut().for_each(|(_, line)| *line = mask(line));
        self.junit =
            junit::test_cases(&crate::text::decode_anyhow(&std::mem::take(&mut self.results)).0, &mask);
        self.lines.iter().flat_map(|(_, line)| [line, "\n"]).collect()
    }

    fn lines(&self) -> impl Iterator<Item = PrintedLine<'_>> {
        self.lines.iter().map(|(is_error, text)| PrintedLine { is_error: *is_error, text })
    }
}

/// What a parser makes of a suite's output.
struct ParsedSuite {
    cases: Vec<CaseResult>,
    /// Where the suite stood at the end of its output.
    place: EndPlace,
    /// What a suite that gave up has said.
    bail_out: Option<String>,
}

fn case_name(text: &str) -> String {
    format!("{:.LONGEST_NAME$}", one_line(text.trim()))
}

fn result<'a>(name: &str, outcome: CaseOutcome, lines: impl IntoIterator<Item = &'a str>) -> CaseResult {
    let lines = lines.into_iter().filter(|line| outcome != CaseOutcome::Passed && !line.trim().is_empty());
    let lines = lines.take(MOST_LINES).map(|line| printable(&format!("{:.LONGEST_LINE$}", line.trim())));
    CaseResult { name: case_name(name), outcome, output: Vec::from_iter(lines).join("\n") }
}

/// `printed` must be closed. `failure` is what ended the guests, if anything did, and `bailed` makes one of the suite's
/// own words. The error says why the output is of no use.
pub fn read(
    format: SuiteFormat,
    printed: &Printed,
    asked: &[String],
    failure: Option<Failure>,
    bailed: impl Fn(String) -> Failure,
) -> Result<SuiteRun, String> {
    if printed.bytes > MOST_SUITE_OUTPUT {
        return Err(format!("the suite printed more than the limit of {}", Bytes(MOST_SUITE_OUTPUT)));
    }
    let wanted: HashSet<&str> = asked.iter().map(String::as_str).collect();
    let ParsedSuite { mut cases, mut place, bail_out } = match format {
        SuiteFormat::Tap => tap::parse(printed),
        SuiteFormat::Junit if failure.is_some() => {
            ParsedSuite { cases: Vec::new(), place: EndPlace::Anywhere, bail_out: None }
        }
        SuiteFormat::Junit => match &printed.junit {
            Some(cases) => junit::named(cases.as_ref()?, &wanted),
            None => return Err("the suite wrote no JUnit to the file $RESULTS".into()),
        },
        SuiteFormat::Pynfs => known::pynfs(printed),
        SuiteFormat::Fstests => known::fstests(printed),
        SuiteFormat::Pjdfstest => known::pjdfstest(printed),
    };
    if cases.len() > MOST_CASES {
        return Err(format!("the suite has more than the limit of {MOST_CASES} cases"));
    }
    let reported: HashSet<&str> = cases.iter().map(|case| case.name.as_str()).collect();
    let announced = printed.lines().filter_map(|line| line.text.strip_prefix(ANNOUNCEMENT)).map(case_name);
    let unreached =
        Vec::from_iter(announced.filter(|name| !reported.contains(name.as_str())).take(MOST_CASES));
    if let (EndPlace::After(_), Some(next)) = (&place, unreached.first()) {
        place = EndPlace::In(next.clone());
    }
    // A suite that stops in the middle of a case has died, whatever its exit status.
    let bail_out =
        bail_out.or_else(|| matches!(place, EndPlace::In(_)).then(|| "it ended without a result".into()));
    let ending =
        failure.or_else(|| bail_out.map(bailed)).map(|failure| EarlyEnd { failure, place, unreached });
    let is_rightly_empty = !asked.is_empty() || printed.lines().any(|line| line.text.starts_with("1..0"));
    if cases.is_empty() && ending.is_none() && !is_rightly_empty {
        return Err(match format {
            _ if printed.bytes == 0 => "the suite printed nothing".into(),
            SuiteFormat::Tap => "the suite printed no line of TAP, such as `ok 1 - name`".into(),
            _ => "the suite gave no result for any case".into(),
        });
    }
    let count = cases.len();
    cases.retain(|case| asked.is_empty() || wanted.contains(case.name.as_str()));
    Ok(SuiteRun {
        asked: asked.to_vec(),
        ran_others: cases.len() < count,
        cases,
        ending,
        logs: String::new(),
    })
}
