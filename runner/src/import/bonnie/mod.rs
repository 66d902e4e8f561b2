//! bonnie++'s CSV lines and its tables of text, from version 1.03 to 2.

mod csv;
mod text;

use super::document::Marks;
use super::table::{Table, sample, with_headline};
use kmatrix_core::metric::collector::cpu;
use kmatrix_core::metric::{Metrics, work};
use kmatrix_core::record::Sample;
use kmatrix_core::role::Role;
use kmatrix_core::units::{Bytes, KIB};
use text::TextReader;

/// In the order of the columns. Since 1.90 the tests by the character make a system call for each byte.
const BY_BYTE: [&str; 6] = ["byte-write", "block-write", "block-rewrite", "byte-read", "block-read", SEEKS];
const BY_STDIO: [&str; 6] = ["putc", "block-write", "block-rewrite", "getc", "block-read", SEEKS];
const SEEKS: &str = "seeks";
const OF_FILES: [&str; 6] = ["create", "stat", "delete", "random-create", "random-stat", "random-delete"];

pub fn tables(lines: &[String], marks: &mut Marks) -> Vec<Table> {
    let mut text = TextReader::default();
    let mut tables = Vec::new();
    for (at, line) in lines.iter().enumerate() {
        match csv::table(line) {
            Some(Ok(table)) => {
                text.tables.pop_if(|earlier| is_text_of(earlier, &table));
                text.doubtful.take();
                tables.extend(text.tables.drain(..).chain([Table { line: at, ..table }]));
                marks.take(at);
            }
            Some(Err(why)) => marks.remark(at, why),
            None if marks.is_taken(at) => {}
            None => text.read(lines, at, marks),
        }
    }
    text.tell_doubt(marks);
    let (empty, tables): (Vec<Table>, _) =
        tables.into_iter().chain(text.tables).partition(|it| it.samples.is_empty());
    empty
        .iter()
        .for_each(|table| marks.remark(table.line, "all these tests were too fast for bonnie++ to measure"));
    tables
}

/// A run prints its text and then its CSV. The text has a shorter name, and as few as two digits.
fn is_text_of(text: &Table, csv: &Table) -> bool {
    let speed = |sample: &Sample| sample.metrics.get(&work::THROUGHPUT.metric()).copied().unwrap_or(1.0);
    let is_in_csv = |own: &Sample| {
        let twin = csv.samples.iter().find(|it| (&it.test, it.size) == (&own.test, own.size));
        twin.is_some_and(|twin| {
            (speed(twin) / speed(own) - 1.0).abs() < if speed(own) < 1e9 { 0.01 } else { 0.06 }
        })
    };
    let names = [text, csv].map(|table| table.title.as_deref().unwrap_or_default());
    names[1].starts_with(names[0]) && text.samples.iter().filter(|it| it.size.is_some()).all(is_in_csv)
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
