//! iozone's output: auto mode, `-R` reports and throughput mode, as printed or as mangled by mail.

use super::{Table, sample};
use kmatrix_core::metric::work;
use kmatrix_core::units::{Bytes, KIB};
use kmatrix_core::workload::files::IOZONE;

/// The second line of auto mode's heading, after the two sizes.
const HEADING: [&str; 13] = [
    "write", "rewrite", "read", "reread", "read", "write", "read", "rewrite", "read", "fwrite", "frewrite",
    "fread", "freread",
];
/// For each column, the `-i` that selects it.
const SELECTORS: [&str; 13] = ["0", "0", "1", "1", "2", "2", "3", "4", "5", "6", "6", "7", "7"];
/// As `-R` titles them, and as throughput mode does, without spaces and dashes.
const REPORTS: [&str; 13] = [
    "writer",
    "rewriter",
    "reader",
    "rereader",
    "randomread",
    "randomwrite",
    "backwardread",
    "recordrewrite",
    "strideread",
    "fwrite",
    "refwrite",
    "fread",
    "refread",
];
const CHILDREN: [&str; 13] = [
    "initialwriters",
    "rewriters",
    "readers",
    "rereaders",
    "randomreaders",
    "randomwriters",
    "reversereaders",
    "",
    "stridereaders",
    "fwriters",
    "",
    "freaders",
    "",
];

#[derive(Default)]
enum Mode {
    #[default]
    Prose,
    /// Where each word of the heading ends, if the spacing has survived.
    Auto(Option<Vec<usize>>),
    /// A test's column, and the record sizes across.
    Report(usize, Vec<u64>),
}

#[derive(Default)]
struct Reader {
    tables: Vec<Table>,
    current: Table,
    mode: Mode,
    /// The last line of prose since the last table.
    caption: Option<String>,
    /// Whether iozone's own preamble has begun, which holds no caption.
    in_preamble: bool,
    command: Vec<String>,
    /// Throughput mode's file size and record size.
    each_child: Option<[u64; 2]>,
}

pub fn tables(lines: &[String]) -> Result<Vec<Table>, String> {
    let mut reader = Reader::default();
    for (line, number) in lines.iter().zip(1..) {
        reader.line(line).map_err(|why| format!("line {number}: {why}"))?;
    }
    reader.end_table();
    Ok(reader.tables)
}

fn letters(text: &str) -> String {
    text.chars().filter(char::is_ascii_alphabetic).collect::<String>().to_lowercase()
}

/// Each word, and the column after its end.
fn words(line: &str) -> Vec<(&str, usize)> {
    line.split_whitespace()
        .map(|word| (word, word.as_ptr() as usize - line.as_ptr() as usize + word.len()))
        .collect()
}

impl Reader {
    fn end_table(&mut self) {
        let table = std::mem::take(&mut self.current);
        self.tables.extend((!table.samples.is_empty()).then_some(table));
    }

    fn add(&mut self, column: usize, [size, record]: [u64; 2], kib_a_second: f64) {
        let [size, record] = [size, record].map(|kib| Some(Bytes(kib.saturating_mul(KIB))));
        let test = IOZONE[column].name();
        // Zero is iozone's mark for a size that it skipped, and `-R` repeats what auto mode printed.
        let known = self
            .current
            .samples
            .iter()
            .rev()
            .take(4096)
            .any(|known| (known.test.as_str(), known.size, known.record) == (test, size, record));
        if kib_a_second > 0.0 && (kib_a_second * KIB as f64).is_finite() && !known {
            if self.current.samples.is_empty() {
                (self.current.title, self.in_preamble) = (self.caption.take(), false);
            }
            self.current.samples.push(sample(
                "iozone",
                test,
                size,
                record,
                [(work::THROUGHPUT.metric(), kib_a_second * KIB as f64)].into(),
            ));
        }
    }

    fn line(&mut self, line: &str) -> Result<(), String> {
        let (text, fields) = (line.trim(), words(line));
        let numbers: Option<Vec<u64>> =
            fields.iter().map(|(word, _)| word.trim_matches('"').parse().ok()).collect();
        let report = letters(text)
            .strip_suffix("report")
            .and_then(|name| REPORTS.iter().position(|known| *known == name));
        match (&mut self.mode, numbers) {
            _ if text.is_empty() => {}
            (Mode::Auto(_), Some(numbers)) => self.auto_row(line, &numbers)?,
            (Mode::Report(_, records), Some(numbers)) if records.is_empty() => *records = numbers,
            (Mode::Report(column, records), Some(numbers)) => {
                let (column, records) = (*column, records.clone());
                records
                    .iter()
                    .zip(&numbers[1..])
                    .for_each(|(record, value)| self.add(column, [numbers[0], *record], *value as f64));
            }
            (Mode::Auto(_), None)
                if fields.len() > 2 && fields[..2].iter().all(|(word, _)| word.parse::<u64>().is_ok()) =>
            {
                return Err("a row has something in it that is not a whole number".into());
            }
            _ if fields.len() > 2 && fields[0].0.eq_ignore_ascii_case("kb") && fields[1].0 == "reclen" => {
                if fields.len() > 2 + HEADING.len()
                    || fields[2..].iter().zip(HEADING).any(|((word, _), expected)| *word != expected)
                {
                    return Err("the heading is not that of iozone's 13 tests".into());
                }
                self.end_table();
                self.mode =
                    Mode::Auto(text.contains("  ").then(|| fields.iter().map(|(_, end)| *end).collect()));
            }
            _ => {
                self.mode = report.map_or(Mode::Prose, |column| Mode::Report(column, Vec::new()));
                self.prose(text, report.is_some())?;
            }
        }
        Ok(())
    }

    fn auto_row(&mut self, line: &str, numbers: &[u64]) -> Result<(), String> {
        let Mode::Auto(ends) = &self.mode else { return Ok(()) };
        let chosen: Vec<&str> = self
            .command
            .iter()
            .zip(self.command.iter().skip(1))
            .filter(|(flag, _)| *flag == "-i")
            .map(|(_, test)| test.as_str())
            .collect();
        let chosen: Vec<&str> = chosen
            .into_iter()
            .chain(
                self.command
                    .iter()
                    .filter_map(|word| word.strip_prefix("-i").filter(|test| !test.is_empty())),
            )
            .collect();
        let selected: Vec<usize> =
            (0..HEADING.len()).filter(|column| chosen.contains(&SELECTORS[*column])).collect();
        // Columns count from the file size's, so a test's is two more than its place in the suite.
        let in_order = |tests: Vec<usize>| {
            [0, 1]
                .into_iter()
                .chain(tests.into_iter().map(|test| test + 2))
                .zip(numbers.iter().copied())
                .collect()
        };
        let fix = "add the `Command line used` line, or paste it with its spacing";
        let fields: Vec<(usize, u64)> = match (numbers.len().saturating_sub(2), ends) {
            (13.., _) => in_order((0..HEADING.len()).collect()),
            (count, _) if count == selected.len() && count > 0 => in_order(selected),
            (_, Some(ends)) => by_position(line, ends).unwrap_or_default(),
            (count, None) => {
                return Err(format!("a row has {count} of 13 values, and nothing says which; {fix}"));
            }
        };
        let [(0, size), (1, record), ref values @ ..] = fields[..] else {
            return Err(format!("a row does not line up with the heading; {fix}"));
        };
        values.iter().for_each(|(column, value)| self.add(column - 2, [size, record], *value as f64));
        Ok(())
    }

    fn prose(&mut self, text: &str, is_report_title: bool) -> Result<(), String> {
        const PREAMBLE: [&str; 9] = [
            "Iozone:",
            "Run began",
            "Auto Mode",
            "Delay ",
            "Include ",
            "Record Size",
            "File size",
            "Using ",
            "Command line used",
        ];
        if let Some(command) = text.strip_prefix("Command line used:") {
            self.end_table();
            self.command = command.split_whitespace().map(str::to_owned).collect();
        } else if text.starts_with("Output is in") && !letters(text).contains("kbytessec") {
            return Err(format!("`{text}`: only results in kBytes/sec can be imported"));
        } else if text.starts_with("Each process writes") || text.starts_with("Each thread writes") {
            self.end_table();
            self.each_child =
                text.split(' ').filter_map(|word| word.parse().ok()).collect::<Vec<u64>>().try_into().ok();
        } else if let Some((who, result)) =
            text.strip_prefix("Children see throughput for").and_then(|rest| rest.split_once('='))
        {
            let value = result
                .split_whitespace()
                .next()
                .and_then(|value| value.parse().ok())
                .ok_or("the throughput is not a number")?;
            let sizes =
                self.each_child.ok_or("the `Each process writes` line that gives the sizes is missing")?;
            CHILDREN
                .iter()
                .position(|known| *known == letters(who))
                .into_iter()
                .for_each(|column| self.add(column, sizes, value));
        }
        self.in_preamble |= PREAMBLE.iter().any(|start| text.starts_with(start));
        let is_iozones = is_report_title
            || ["random ", "iozone test", "Excel output", "Parent ", "Min ", "Max ", "Avg ", "Children "]
                .iter()
                .any(|start| text.starts_with(start));
        if !self.in_preamble && !is_iozones {
            self.caption = Some(text.chars().take(40).collect());
        }
        Ok(())
    }
}

/// Blanks stand for tests that were left out, and old versions run large values together.
fn by_position(line: &str, ends: &[usize]) -> Option<Vec<(usize, u64)>> {
    let mut fields: Vec<(usize, u64)> = Vec::new();
    for (word, end) in words(line) {
        // A heading's word ends within a few places of its numbers.
        let (last, _) = ends
            .iter()
            .enumerate()
            .min_by_key(|(_, own)| own.abs_diff(end))
            .filter(|(_, own)| own.abs_diff(end) <= 3)?;
        let edge = |column: usize| (ends[column] + end).saturating_sub(ends[last]);
        let mut from = end - word.len();
        let first = (0..last).find(|column| edge(*column) > from + 1).unwrap_or(last);
        if fields.last().is_some_and(|(earlier, _)| *earlier >= first) {
            return None;
        }
        for column in first..=last {
            fields.push((column, line.get(from..edge(column))?.parse().ok()?));
            from = edge(column);
        }
    }
    Some(fields)
}
