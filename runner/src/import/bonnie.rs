//! bonnie++'s CSV lines and its tables of text, from version 1.03 to 2.

use super::document::{Marks, fields};
use super::table::{Table, sample, with_headline};
use kmatrix_core::metric::collector::cpu;
use kmatrix_core::metric::{Metrics, work};
use kmatrix_core::record::Sample;
use kmatrix_core::role::Role;
use kmatrix_core::units::{Bytes, KIB};

/// In the order of the columns. Since 1.90 the tests by the character make a system call for each byte.
const BY_BYTE: [&str; 6] = ["byte-write", "block-write", "block-rewrite", "byte-read", "block-read", SEEKS];
const BY_STDIO: [&str; 6] = ["putc", "block-write", "block-rewrite", "getc", "block-read", SEEKS];
const SEEKS: &str = "seeks";
const OF_FILES: [&str; 6] = ["create", "stat", "delete", "random-create", "random-stat", "random-delete"];

pub fn tables(lines: &[String], marks: &mut Marks) -> Vec<Table> {
    let mut text = TextReader::default();
    let mut tables = Vec::new();
    for (at, line) in lines.iter().enumerate() {
        match csv_line(line) {
            Some(Ok(table)) => {
                // A run prints its text first, with the same figures less exactly.
                let is_same = |earlier: &mut Table| {
                    let sizes =
                        [&*earlier, &table].map(|table| table.samples.first().map(|sample| sample.size));
                    let names = [&*earlier, &table].map(|table| table.title.as_deref().unwrap_or_default());
                    sizes[0] == sizes[1] && names[1].starts_with(names[0])
                };
                text.tables.pop_if(is_same);
                text.doubtful.take();
                tables.extend(text.tables.drain(..).chain([Table { line: at, ..table }]));
                marks.take(at);
            }
            Some(Err(why)) => marks.remark(at, why),
            None => text.read(lines, at, marks),
        }
    }
    text.tell_doubt(marks);
    tables.into_iter().chain(text.tables).filter(|table| !table.samples.is_empty()).collect()
}

/// Such as `4G`, or `512M:16k` with the size of a chunk.
fn file_size(word: &str) -> Option<Bytes> {
    word.split(':').next().filter(|size| size.ends_with(['M', 'G']))?.parse().ok()
}

/// Such as `1.97` or `2.00a`. A spreadsheet may have given it a decimal comma.
fn version(word: &str) -> Option<f64> {
    let number = word.trim_end_matches(char::is_alphabetic).replace(',', ".");
    number.get(..4).unwrap_or(&number).parse().ok().filter(|version| (1.0..3.0).contains(version))
}

/// In K a second, or in operations. The text of 1.98 and later has a letter for the unit.
fn speed(word: &str, is_rate: bool) -> Option<f64> {
    let (digits, unit) = word.split_at(word.find(char::is_alphabetic).unwrap_or(word.len()));
    let scale = ["k", "m", "g"].iter().position(|it| *it == unit).or(unit.is_empty().then_some(0))?;
    // Only the seeks have decimals in the CSV, so only there is a comma no separator of thousands.
    let is_plain = is_rate || !unit.is_empty() || !digits.contains(['.', ',']);
    let number = digits
        .replace(',', ".")
        .parse::<f64>()
        .ok()
        .filter(|number| is_plain && (0.0..1e15).contains(number));
    Some(number? * (1u64 << (10 * scale)) as f64)
}

/// Each test has a speed and then a CPU percentage. `+++++` is bonnie++'s word for too fast to measure.
fn samples(tests: &[&str], words: &[impl AsRef<str>], size: Option<Bytes>) -> Result<Vec<Sample>, String> {
    let mut samples = Vec::new();
    for (test, pair) in tests.iter().zip(words.chunks_exact(2)) {
        let [word, percent] = [0, 1].map(|at| pair[at].as_ref());
        // A spreadsheet takes the plus signs for a formula.
        if word.is_empty() || [word, percent].iter().any(|it| it.starts_with(['+', '#', '\''])) {
            continue;
        }
        let is_rate = *test == SEEKS || OF_FILES.contains(test);
        let speed = speed(word, is_rate)
            .ok_or(format!("`{word:.20}` is no speed of bonnie++'s, so the line is not used"))?;
        let figure = if is_rate {
            (work::RATE.metric(), speed)
        } else {
            (work::THROUGHPUT.metric(), speed * KIB as f64)
        };
        let share = percent
            .parse::<u32>()
            .ok()
            .map(|it| (cpu::PART.of(Role::Client, "workload"), f64::from(it) / 100.0));
        let metrics = Metrics::from_iter([figure].into_iter().chain(share));
        samples.extend((speed > 0.0).then(|| match is_rate {
            true => with_headline(sample("bonnie-ops", test, [None; 2], metrics), work::RATE.metric()),
            false => sample("bonnie", test, [size, None], metrics),
        }));
    }
    Ok(samples)
}

/// `None` if it is none of bonnie++'s. The name is not quoted, and may have commas of its own.
fn csv_line(line: &str) -> Option<Result<Table, String>> {
    let fields =
        Some(line).filter(|line| line.matches([',', ';', '\t']).count() >= 13).map(|it| fields(it.trim()))?;
    let is_size = |at: usize| fields[at].is_empty() || file_size(&fields[at]).is_some();
    let is_count = |at: usize| fields[at].parse::<u32>().is_ok();
    let format = fields
        .first()
        .and_then(|word| version(word))
        .filter(|_| fields.get(1).and_then(|it| version(it)).is_some());
    let (tests, name, size, speeds, files) = match format {
        Some(format) => {
            let size = (5..fields.len())
                .find(|at| is_count(at - 2) && !fields[at - 1].is_empty() && is_size(*at))?;
            // 1.98 added two fields about the seeks.
            let speeds = size + if format < 1.98 { 2 } else { 4 };
            (BY_BYTE, 2..size - 2, size, speeds, speeds + 17)
        }
        // 1.03 has no version, and 26 fields after the name.
        None => {
            let is_figure = |word: &String| {
                word.is_empty() || word.starts_with(|c: char| c.is_ascii_digit() || "+#'".contains(c))
            };
            let last = fields
                .len()
                .checked_sub(26)
                .filter(|at| *at > 0 && is_size(*at) && !fields[at + 13].is_empty());
            let size =
                (1..fields.len().saturating_sub(12)).find(|at| file_size(&fields[*at]).is_some()).or(last)?;
            fields[size + 1..].iter().all(is_figure).then_some((
                BY_STDIO,
                0..size,
                size,
                size + 1,
                size + 14,
            ))?
        }
    };
    let from = |start: usize| fields.get(start..).unwrap_or_default();
    let both =
        [samples(&tests, from(speeds), file_size(&fields[size])), samples(&OF_FILES, from(files), None)];
    let title = Some(fields[name].join(",")).filter(|name| !name.is_empty());
    Some(both.into_iter().collect::<Result<Vec<_>, _>>().map(|both| Table {
        title,
        line: 0,
        samples: both.concat(),
    }))
}

#[derive(Default)]
struct TextReader {
    tables: Vec<Table>,
    version: Option<f64>,
    /// Whether the last heading was that of the tests on files, once there has been one.
    is_of_files: Option<bool>,
    /// The line of figures that 2.00 prints wrongly, unless a CSV line follows.
    doubtful: Option<usize>,
}

impl TextReader {
    fn read(&mut self, lines: &[String], at: usize, marks: &mut Marks) {
        let (line, words) = (&lines[at], Vec::from_iter(lines[at].split_whitespace()));
        match words[..] {
            ["Version", number, ..] if line.contains("-Sequential") => self.version = version(number),
            ["Latency", ..] if self.is_of_files.is_some() => {}
            _ if line.contains("%CP") => {
                self.is_of_files =
                    Some(line.contains("files") || self.is_of_files == Some(true) && words.len() < 5)
            }
            _ if line.contains("-Create--") || line.contains("-Per Chr-") => {}
            [_, _, _, _, _, _, ..] if self.is_of_files.is_some() => {
                // Only 1.90 and later have that line.
                let has_latency =
                    lines[at + 1..].iter().take(2).any(|line| line.trim_start().starts_with("Latency"));
                match self.row(&words, at, self.version.map_or(has_latency, |version| version >= 1.9), marks)
                {
                    Some(Ok(())) => {}
                    Some(Err(why)) => marks.remark(at, why),
                    None => return,
                }
            }
            _ => return,
        }
        marks.take(at);
    }

    fn row(
        &mut self,
        words: &[&str],
        at: usize,
        is_by_byte: bool,
        marks: &mut Marks,
    ) -> Option<Result<(), String>> {
        let is_figure = |word: &&str| word.starts_with(|c: char| c.is_ascii_digit() || c == '+');
        if self.is_of_files == Some(true) {
            let figures = words.get(words.len().checked_sub(12).filter(|at| (1..=2).contains(at))?..)?;
            figures.iter().all(is_figure).then_some(())?;
            if self.version >= Some(1.98) {
                self.tell_doubt(marks);
                self.doubtful = Some(at);
                return Some(Ok(()));
            }
            if self
                .tables
                .last()
                .is_none_or(|last| last.samples.iter().any(|it| OF_FILES.contains(&&*it.test)))
            {
                self.tables.push(Table { line: at, ..Table::default() });
            }
            let table = self.tables.last_mut()?;
            return Some(samples(&OF_FILES, figures, None).map(|more| table.samples.extend(more)));
        }
        let size = words.iter().rposition(|word| file_size(word).is_some())?;
        let figures = Some(&words[size + 1..]).filter(|figures| figures.iter().all(is_figure))?;
        let mut tests = if is_by_byte { BY_BYTE } else { BY_STDIO }.to_vec();
        // Only `-f` leaves columns blank, and those are the two by the character.
        match figures.len() {
            10.. => {}
            8 => tests = vec![tests[1], tests[2], tests[4], tests[5]],
            _ => {
                return Some(Err("this row of bonnie++'s has too few figures to tell which they are".into()));
            }
        }
        let title = Some(words[..size].join(" ")).filter(|name| !name.is_empty());
        let samples = samples(&tests, figures, file_size(words[size]));
        Some(samples.map(|samples| self.tables.push(Table { title, line: at, samples })))
    }

    fn tell_doubt(&mut self, marks: &mut Marks) {
        if let Some(at) = self.doubtful.take() {
            marks.remark(
                at,
                "this version of bonnie++ prints wrong figures for files in its text; add its CSV line",
            );
        }
    }
}
