//! The summary that dd prints: GNU's in any language, busybox's and BSD's.

use super::document::Marks;
use super::table::{Table, Tables, sample};
use kmatrix_core::metric::work;
use kmatrix_core::record::{Sample, Status};
use kmatrix_core::units::Bytes;
use regex_lite::Regex;
use std::sync::LazyLock;

/// Its own speed has only two or three digits, so the bytes and the seconds are taken.
static SUMMARY: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"^(\d+) \D.*(?:, |transferred in )(\d+(?:[.,]\d+)?(?:e-\d+)?) (?:s|secs|seconds?|\S+)(?:,| \().*/\S+$";
    Regex::new(pattern).expect("the pattern is sound")
});

struct Summary {
    bytes: u64,
    seconds: f64,
    is_in_whole_seconds: bool,
}

fn summary(line: &str) -> Option<Summary> {
    let line =
        Some(line.trim()).filter(|it| it.starts_with(|c: char| c.is_ascii_digit()) && it.contains('/'))?;
    let found = SUMMARY.captures(line)?;
    let seconds = found[2].replace(',', ".").parse().ok()?;
    Some(Summary {
        bytes: found[1].parse().ok()?,
        seconds,
        is_in_whole_seconds: !found[2].contains(['.', ',']),
    })
}

/// The whole and the partial records of a line such as `1000+0 records out`.
fn records(line: &str) -> Option<[u64; 2]> {
    let (whole, partial) = line.trim().split_once(' ')?.0.split_once('+')?;
    Some([whole.parse().ok()?, partial.parse().ok()?])
}

#[derive(Clone)]
struct Command {
    /// `None` if it touches no file.
    test: Option<&'static str>,
    has_progress: bool,
    /// Whether it has a shell's variable, and so may have run many times at different sizes.
    varies: bool,
}

impl Command {
    /// Without its command, nothing says which way the bytes went.
    const UNKNOWN: Self = Self { test: Some("copy"), has_progress: false, varies: true };

    fn in_line(line: &str) -> Option<Self> {
        let (_, operands) =
            line.split_once("dd ").filter(|(_, it)| it.contains("if=") || it.contains("of="))?;
        let value = |name: &str| operands.split([' ', ';']).find_map(|word| word.strip_prefix(name));
        let is_made_up =
            value("if=").is_none_or(|file| ["/dev/zero", "/dev/urandom", "/dev/random"].contains(&file));
        let is_thrown_away = value("of=").is_none_or(|file| ["/dev/null", "/dev/zero"].contains(&file));
        let test = [[Some("copy"), Some("read")], [Some("write"), None]][usize::from(is_made_up)]
            [usize::from(is_thrown_away)];
        Some(Self {
            test,
            has_progress: operands.contains("status=progress"),
            varies: operands.contains('$'),
        })
    }
}

pub fn tables(lines: &[String], marks: &mut Marks) -> Vec<Table> {
    let filled = Vec::from_iter(lines.iter().enumerate().filter(|(_, line)| !line.is_empty()));
    let (mut tables, mut command, mut error) = (Tables::default(), Command::UNKNOWN, None);
    // The last summary is held back, since SIGUSR1 has dd print one while it goes on.
    let mut held: Option<(usize, Sample)> = None;
    for (place, &(at, line)) in filled.iter().enumerate() {
        let records_at = |place: Option<usize>| records(filled.get(place?)?.1);
        let Some(summary) = summary(line) else {
            let new = Command::in_line(line);
            if new.is_some() || line.ends_with(':') {
                held.take().into_iter().for_each(|(at, sample)| tables.add(at, sample));
            }
            match new {
                Some(new) => (command, error) = (new, None),
                None if line.trim_start().starts_with("dd: ") && !line.contains("warning") => {
                    error = Some(line.trim())
                }
                None if line.ends_with(':') => tables.caption = Some(line.trim().to_owned()),
                None => {}
            }
            continue;
        };
        marks.take(at);
        let counted = records_at(place.checked_sub(1));
        let goes_on = records_at(Some(place + 1)).is_some();
        if counted.is_none() && (goes_on || (summary.is_in_whole_seconds && command.has_progress)) {
            if !goes_on && filled.get(place + 1).is_none_or(|(_, next)| self::summary(next).is_none()) {
                marks.remark(at, "this is dd's progress, and no summary follows; it is not used");
            }
            continue;
        }
        let Some(sample) = command.test.and_then(|test| sample_of(test, &summary, counted, error.take()))
        else {
            marks.remark(at, "this dd moved nothing to or from a file that it could time; it is not used");
            continue;
        };
        let is_interim = |(_, earlier): &mut (usize, Sample)| !command.varies && earlier.size < sample.size;
        held.take_if(is_interim);
        held.replace((at, sample)).into_iter().for_each(|(at, sample)| tables.add(at, sample));
    }
    held.into_iter().for_each(|(at, sample)| tables.add(at, sample));
    tables.finish()
}

fn sample_of(
    test: &str,
    summary: &Summary,
    records: Option<[u64; 2]>,
    error: Option<&str>,
) -> Option<Sample> {
    let speed =
        Some(summary.bytes as f64 / summary.seconds).filter(|speed| speed.is_finite() && *speed > 0.0)?;
    let record =
        records.and_then(|[whole, partial]| summary.bytes.checked_div(whole).filter(|_| partial == 0));
    let sizes = [Some(Bytes(summary.bytes)), record.map(Bytes)];
    let sample = sample("dd", test, sizes, [(work::THROUGHPUT.metric(), speed)].into());
    Some(match error {
        Some(error) => Sample { status: Status::Invalid, note: format!("{error:.200}"), ..sample },
        None => sample,
    })
}
