//! iozone's output: auto mode, throughput mode, the `-R` reports of both, and that of version 2.

mod auto;
mod excel;
mod preamble;
mod suite;

use super::document::Marks;
use super::table::{Table, Tables, sample};
use auto::Heading;
use kmatrix_core::units::{Bytes, MIB};
use preamble::{IozoneUnit, Preamble, kib};
use suite::{TESTS, Test, titled};

/// How the lines start that stand among results, and add nothing to them.
const BESIDE_RESULTS: [&str; 13] = [
    "random ",
    "Parent sees",
    "Min ",
    "Max ",
    "Avg ",
    "Child[",
    "CPU Utilization",
    "CPU utilization",
    "Excel ",
    "IOZONE",
    "Reading the file",
    "Test running",
    "Test cleanup",
];

/// What a line of numbers would belong to.
#[derive(Default)]
enum Mode {
    #[default]
    Prose,
    Auto(Heading),
    /// A test's `-R` report, with the record sizes across.
    Report(&'static Test, Vec<u64>),
    /// The `-R` report of throughput mode, with a run in each column.
    Runs(Vec<Vec<(usize, &'static Test, f64)>>),
    /// A report of CPU use, or one that repeats the lines before it.
    Needless,
    /// Version 2's table, in MiB and bytes.
    Old,
}

struct Reader<'a> {
    marks: &'a mut Marks,
    tables: Tables,
    mode: Mode,
    preamble: Preamble,
    /// Whether the lines since the last result began with iozone's own.
    in_preamble: bool,
    /// Whether there have been results since the last command, which a `-R` report then only repeats.
    has_results: bool,
    /// Of throughput mode's last result.
    children: Option<String>,
}

pub fn tables(lines: &[String], marks: &mut Marks) -> Vec<Table> {
    let (tables, mode, preamble) = Default::default();
    let mut reader =
        Reader { marks, tables, mode, preamble, in_preamble: false, has_results: false, children: None };
    let mut at = 0;
    while at < lines.len() {
        let taken = reader.read(lines, at);
        (at..at + taken).for_each(|line| reader.marks.take(line));
        at += taken.max(1);
    }
    reader.switch_to(Mode::Prose);
    reader.tables.finish()
}

fn is_command(text: &str) -> bool {
    text.starts_with("Command line used") || text.contains("iozone -")
}

/// Mail may have wrapped it.
fn is_rest_of_command(start: &str, rest: &str) -> bool {
    let is_flag =
        rest.strip_prefix('-').is_some_and(|it| it.starts_with(|c: char| c.is_alphabetic() || c == '+'));
    is_command(start) && (is_flag || (start.ends_with(" -i") && rest.starts_with(char::is_numeric)))
}

impl Reader<'_> {
    /// Says how many lines it has understood, from this one on.
    fn read(&mut self, lines: &[String], at: usize) -> usize {
        let text = lines[at].trim();
        if text.is_empty() {
            return 0;
        }
        if let Some((heading, count)) = Heading::at(&lines[at..], &self.preamble) {
            if heading.is_none() {
                self.marks.remark(at, "the heading is not that of iozone's tests");
            }
            self.switch_to(heading.map_or(Mode::Prose, Mode::Auto));
            self.tables.end();
            self.preamble.has_own_command = false;
            return count;
        }
        if let Some(count) = self.auto_row(lines, at) {
            return count;
        }
        let rest = lines.get(at + 1).map(|line| line.trim()).filter(|rest| is_rest_of_command(text, rest));
        if let Some(rest) = rest {
            self.own_line(&format!("{text} {rest}"));
            return 2;
        }
        let is_known = self.report_row(text, at)
            || self.report_title(text)
            || self.children(text, at)
            || self.version_2(text, at)
            || self.own_line(text.trim_matches(['"', ',', ';', '\t']));
        if !is_known {
            self.prose(&lines[at], at.checked_sub(1).is_none_or(|before| lines[before].is_empty()));
        }
        is_known.into()
    }

    fn switch_to(&mut self, mode: Mode) {
        let Mode::Runs(runs) = std::mem::replace(&mut self.mode, mode) else { return };
        for run in runs {
            self.tables.end();
            run.into_iter()
                .for_each(|(at, test, value)| self.add(at, test, self.preamble.sizes, value, None));
        }
    }

    /// `unit` is the line's own, if it has one.
    fn add(
        &mut self,
        at: usize,
        test: &Test,
        sizes: [Option<Bytes>; 2],
        value: f64,
        unit: Option<IozoneUnit>,
    ) {
        let Some(unit) = unit.or(self.preamble.unit()) else {
            return self.marks.remark(at, "this is in a unit that iozone does not have, and is not used");
        };
        // Zero is also its mark for a size or a second pass that it skipped.
        if value <= 0.0 {
            if unit == IozoneUnit::Microseconds
                && !test.heading.contains("rewrite")
                && !test.heading.contains("reread")
            {
                self.marks
                    .remark(at, format!("`{}` took under a microsecond, which gives no speed", test.name));
            }
            return;
        }
        let Some(metrics) = unit.metrics(value, sizes[1]) else {
            return self.marks.remark(
                at,
                "this gives no speed; if it counts operations, add the line with the record size",
            );
        };
        let sample = sample("iozone", test.name, sizes, metrics);
        let is_repeated = self.tables.twin_of(&sample).is_some_and(|twin| twin.metrics == sample.metrics);
        if !(is_repeated && matches!(self.mode, Mode::Report(..))) {
            self.tables.add(at, sample);
        }
        (self.in_preamble, self.has_results) = (false, true);
    }

    fn auto_row(&mut self, lines: &[String], at: usize) -> Option<usize> {
        let Mode::Auto(heading) = &self.mode else { return None };
        let mut row = match heading.row(&lines[at..])? {
            Ok(row) => row,
            Err(why) => {
                self.marks.remark(at, format!("{why}; it is not used"));
                return Some(1);
            }
        };
        if at + 1 == lines.len() && auto::is_cut_short(&lines[at], &lines[at - 1]) {
            row.values.pop();
            self.marks.remark(at, "the file ends within this row's last number, which is not used");
        }
        if row.is_guessed {
            self.marks.remark(
                at,
                "this row has lost its spacing, so its tests are taken from an earlier command's `-i`",
            );
        }
        row.values
            .iter()
            .for_each(|(test, value)| self.add(at, test, row.sizes.map(kib), *value as f64, None));
        Some(row.lines)
    }

    fn children(&mut self, text: &str, at: usize) -> bool {
        let text = text.trim_start_matches('"');
        let Some((who, result)) =
            text.strip_prefix("Children see throughput for").and_then(|it| it.split_once('='))
        else {
            return false;
        };
        let (value, unit) = result.trim().split_once(char::is_whitespace).unwrap_or((result.trim(), ""));
        let known = IozoneUnit::named(unit);
        let Some((test, value)) =
            titled(who).zip(value.parse().ok()).filter(|_| known.is_some() || unit.is_empty())
        else {
            self.marks.remark(at, "this is no test with a speed that iozone has, and is not used");
            return true;
        };
        // `-l` and `-u` make a run for each number of children.
        let count = who.split_whitespace().next().unwrap_or_default().to_owned();
        if self.children.replace(count.clone()).is_some_and(|before| before != count) {
            self.tables.end();
            self.tables.caption.get_or_insert(format!("{count} children"));
        }
        self.switch_to(Mode::Prose);
        self.add(at, test, self.preamble.sizes, value, known);
        true
    }

    fn version_2(&mut self, text: &str, at: usize) -> bool {
        let mib = |word: &str| word.parse::<u64>().ok()?.checked_mul(MIB).map(Bytes);
        let [write, _, read, ..] = &TESTS;
        let (sizes, values) = match Vec::from_iter(text.split_whitespace())[..] {
            ["Writing", "the", size, "Megabyte", ..] => {
                self.preamble.sizes = [mib(size), None];
                return true;
            }
            ["MB", "reclen", "bytes/sec", ..] => {
                self.switch_to(Mode::Old);
                self.tables.end();
                return true;
            }
            [value, "bytes/second", "for", "writing", ..] => (self.preamble.sizes, vec![(write, value)]),
            [value, "bytes/second", "for", "reading", ..] => (self.preamble.sizes, vec![(read, value)]),
            [size, record, written, was_read] if matches!(self.mode, Mode::Old) && mib(size).is_some() => {
                ([mib(size), record.parse().ok().map(Bytes)], vec![(write, written), (read, was_read)])
            }
            _ => return false,
        };
        let values = values.into_iter().map(|(test, value)| Some((test, value.parse::<u64>().ok()? as f64)));
        let Some(values) = values.collect::<Option<Vec<_>>>() else { return false };
        values
            .into_iter()
            .for_each(|(test, value)| self.add(at, test, sizes, value, Some(IozoneUnit::BytesPerSecond)));
        true
    }

    fn own_line(&mut self, text: &str) -> bool {
        if text.starts_with("iozone test complete") {
            self.switch_to(Mode::Prose);
            return true;
        }
        if is_command(text) {
            self.switch_to(Mode::Prose);
            self.tables.end();
            (self.has_results, self.children) = (false, None);
        }
        let is_preamble = self.preamble.read(text);
        self.in_preamble |= is_preamble;
        is_preamble || BESIDE_RESULTS.iter().any(|start| text.starts_with(start))
    }

    /// The preamble has more lines than can be listed, but none of those begins a paragraph at the margin.
    fn prose(&mut self, line: &str, begins_paragraph: bool) {
        self.in_preamble &= !begins_paragraph || line.starts_with(['\t', ' ']);
        if !self.in_preamble && line.contains(char::is_alphabetic) {
            self.tables.caption = Some(line.trim().to_owned());
        }
    }
}
