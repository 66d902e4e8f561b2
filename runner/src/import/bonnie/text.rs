//! bonnie++'s tables of text.

use super::{BY_BYTE, BY_STDIO, OF_FILES, file_size, samples, version};
use crate::import::document::Marks;
use crate::import::table::Table;

fn is_figure(word: &&str) -> bool {
    word.starts_with(|c: char| c.is_ascii_digit() || c == '+') && !word.contains(',')
}

#[derive(Default)]
pub struct TextReader {
    pub tables: Vec<Table>,
    version: Option<f64>,
    /// Whether the last heading was that of the tests on files, once there has been one.
    is_of_files: Option<bool>,
    /// The line of figures that 2.00 prints wrongly, unless a CSV line follows.
    pub doubtful: Option<usize>,
}

impl TextReader {
    pub fn read(&mut self, lines: &[String], at: usize, marks: &mut Marks) {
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
                let rest = Vec::from_iter(lines.get(at + 1).iter().flat_map(|line| line.split_whitespace()));
                let is_wrapped = (1..=6).contains(&rest.len()) && rest.iter().all(is_figure);
                let words = if is_wrapped { [&words[..], &rest].concat() } else { words.clone() };
                // Only 1.90 and later have that line.
                let has_latency =
                    lines[at + 1..].iter().take(2).any(|line| line.trim_start().starts_with("Latency"));
                match self.row(&words, at, self.version.map_or(has_latency, |version| version >= 1.9), marks)
                {
                    Some(Ok(())) => {}
                    Some(Err(why)) => marks.remark(at, why),
                    None => return,
                }
                if is_wrapped {
                    marks.take(at + 1);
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
        Some(samples.map(|samples| self.tables.push(Table { title, line: at, samples, ..Table::default() })))
    }

    pub fn tell_doubt(&mut self, marks: &mut Marks) {
        if let Some(at) = self.doubtful.take() {
            marks.remark(
                at,
                "this version of bonnie++ prints wrong figures for files in its text; add its CSV line",
            );
        }
    }
}
