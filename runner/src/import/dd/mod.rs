//! The summary that dd prints: GNU's, also translated, busybox's and BSD's.

mod command;

use super::document::Marks;
use super::table::{Table, Tables, sample};
use command::DdCommand;
use kmatrix_core::metric::work;
use kmatrix_core::record::{Sample, Status};
use kmatrix_core::units::Bytes;
use regex_lite::Regex;
use std::sync::LazyLock;

/// Its own speed has only two or three digits, so the bytes and the seconds are taken.
static SUMMARY: LazyLock<Regex> = LazyLock::new(|| {
    let pattern =
        r"^(?:[^ -~]+ )?(\d+) ?\D.*(?:, |transferred in )(\d+(?:[.,]\d+)?(?:e-\d+)?) \S+(?:,| \().*/\S+$";
    Regex::new(pattern).expect("the pattern is sound")
});

#[derive(Clone, Copy)]
struct Summary {
    bytes: u64,
    seconds: f64,
    is_in_whole_seconds: bool,
}

enum Line<'a> {
    Commands(Vec<DdCommand>),
    /// The whole and the partial ones of a line such as `1000+0 records out`.
    Records([u64; 2]),
    Summary(Summary),
    Error(&'a str),
    Prose(&'a str),
}

fn summary(text: &str) -> Option<Summary> {
    let text =
        Some(text).filter(|it| !it.starts_with(|c: char| c.is_ascii_alphabetic()) && it.contains('/'))?;
    let text = text.replace(['，', '、'], ", ").replace("  ", " ");
    let found = SUMMARY.captures(&text)?;
    let seconds = found[2].replace(',', ".").parse().ok()?;
    Some(Summary {
        bytes: found[1].parse().ok()?,
        seconds,
        is_in_whole_seconds: !found[2].contains(['.', ',']),
    })
}

fn records(text: &str) -> Option<[u64; 2]> {
    let (whole, partial) =
        text.split(' ').find_map(|word| word.split_once('+')).filter(|_| text.len() < 80)?;
    Some([whole.trim_start_matches(|c: char| !c.is_ascii()).parse().ok()?, partial.parse().ok()?])
}

/// `None` for a line that says nothing, such as one of `time`'s.
fn line(lines: &[String], at: usize) -> Option<Line<'_>> {
    let text = lines[at].trim();
    match DdCommand::all_in(text, lines.get(at + 1).map_or("", String::as_str)) {
        commands if !commands.is_empty() => Some(Line::Commands(commands)),
        _ if text.starts_with("dd: ") => (!text.contains("warning")).then_some(Line::Error(text)),
        _ => summary(text).map(Line::Summary).or(records(text).map(Line::Records)).or_else(|| {
            let is_idle =
                ["real", "user", "sys"].iter().any(|start| text.starts_with(start)) || text.contains('=');
            (!is_idle && text.contains(char::is_alphabetic)).then_some(Line::Prose(text))
        }),
    }
}

/// One dd that came to its end.
struct Run<'a> {
    line: usize,
    summary: Summary,
    records: Option<[u64; 2]>,
    error: Option<&'a str>,
    /// The last prose since the run or the command before.
    prose: Option<&'a str>,
}

pub fn tables(lines: &[String], marks: &mut Marks) -> Vec<Table> {
    let parsed = Vec::from_iter((0..lines.len()).filter_map(|at| Some((at, line(lines, at)?))));
    let (mut tables, mut commands, mut runs) = (Tables::default(), Vec::new(), Vec::new());
    let (mut error, mut prose) = (None, None);
    for (place, (at, line)) in parsed.iter().enumerate() {
        match line {
            Line::Commands(more) => {
                if !runs.is_empty() {
                    add(&mut tables, &std::mem::take(&mut commands), std::mem::take(&mut runs), marks);
                }
                commands.extend(more);
                tables.caption = prose.take().filter(|it: &&str| it.ends_with(':')).map(str::to_owned);
            }
            Line::Records(_) => {}
            Line::Error(text) => error = Some(*text),
            Line::Prose(text) => prose = Some(*text),
            Line::Summary(summary) => {
                marks.take(*at);
                let before = parsed[..place].last().map(|(_, line)| line);
                let records = if let Some(Line::Records(records)) = before { Some(*records) } else { None };
                // Progress has no counts of records before it, and is in whole seconds.
                match parsed.get(place + 1).map(|(_, line)| line) {
                    Some(Line::Records(_)) if records.is_none() => {}
                    Some(Line::Summary(next))
                        if records.is_none() && summary.is_in_whole_seconds && next.bytes > summary.bytes => {
                    }
                    _ if records.is_none()
                        && summary.is_in_whole_seconds
                        && commands.iter().any(|it| it.has_progress) =>
                    {
                        marks.remark(*at, "this is dd's progress, and no summary follows; it is not used");
                    }
                    _ => runs.push(Run {
                        line: *at,
                        summary: *summary,
                        records,
                        error: error.take(),
                        prose: prose.take(),
                    }),
                }
            }
        }
    }
    add(&mut tables, &commands, runs, marks);
    tables.finish()
}

/// Adds the runs that follow some commands. Those that are listed together have their runs in turn.
fn add(tables: &mut Tables, commands: &[DdCommand], runs: Vec<Run>, marks: &mut Marks) {
    let in_turn = match commands {
        [.., last] if runs.len() == 1 => std::slice::from_ref(last),
        [_, ..] if runs.len().is_multiple_of(commands.len()) => commands,
        [first, rest @ ..] if rest.iter().all(|it| it.test == first.test) => std::slice::from_ref(first),
        _ => &[DdCommand::UNKNOWN],
    };
    for (index, (run, command)) in runs.iter().zip(in_turn.iter().cycle()).enumerate() {
        // SIGUSR1 has dd print a summary while it goes on.
        let goes_on = |next: &Run| next.prose.is_none() && next.summary.bytes > run.summary.bytes;
        if in_turn.len() == 1 && !command.varies && runs.get(index + 1).is_some_and(goes_on) {
            marks.remark(
                run.line,
                "this is taken as an interim report of the dd whose summary follows, and is not used",
            );
            continue;
        }
        let Some(sample) = command.test.and_then(|test| run.sample(test)) else {
            marks.remark(
                run.line,
                "this dd moved nothing to or from a file that it could time; it is not used",
            );
            continue;
        };
        if run.prose.is_some() && index >= in_turn.len() && sample.test != "copy" {
            marks.remark(
                run.line,
                format!("this has no command of its own, and is taken as another `{}`", sample.test),
            );
        }
        tables.caption =
            run.prose.filter(|it| it.ends_with(':')).map(str::to_owned).or(tables.caption.take());
        tables.add(run.line, sample);
    }
}

impl Run<'_> {
    fn sample(&self, test: &str) -> Option<Sample> {
        let Summary { bytes, seconds, .. } = self.summary;
        let speed = Some(bytes as f64 / seconds).filter(|speed| speed.is_finite() && *speed > 0.0)?;
        let record =
            self.records.and_then(|[whole, partial]| bytes.checked_div(whole).filter(|_| partial == 0));
        let sample = sample(
            "dd",
            test,
            [Some(Bytes(bytes)), record.map(Bytes)],
            [(work::THROUGHPUT.metric(), speed)].into(),
        );
        Some(match self.error {
            Some(error) => Sample { status: Status::Invalid, note: format!("{error:.200}"), ..sample },
            None => sample,
        })
    }
}
