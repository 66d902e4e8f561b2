//! The table of auto mode: its heading, and which test each number of a row belongs to.
//!
//! A test that was left out is blank, so a row with few numbers is read by the command's `-i` or by its spacing.

use super::preamble::Preamble;
use super::suite::{TESTS, Test};
use crate::import::document::fields;

pub struct Heading {
    columns: Vec<&'static Test>,
    /// Where each of its words ends, if the spacing has survived.
    ends: Option<Vec<usize>>,
    /// Whether a spreadsheet has saved it, and whether mail has wrapped it.
    is_delimited: bool,
    is_wrapped: bool,
    /// Those that the last command chose, and whether that is known to be this table's.
    chosen: Vec<&'static Test>,
    has_own_command: bool,
}

pub struct SizeRow {
    /// In KiB: the file's and the record's.
    pub sizes: [u64; 2],
    pub values: Vec<(&'static Test, u64)>,
    /// More than one if mail has wrapped it.
    pub lines: usize,
    /// Whether only the command of an earlier table says which tests these are.
    pub is_guessed: bool,
}

/// Each word, and the column after its end, with tabs as a terminal shows them.
fn words(line: &str) -> Vec<(&str, usize)> {
    let mut column = 0;
    let mut found = Vec::new();
    for piece in line.split_inclusive([' ', '\t']) {
        let word = piece.trim_end();
        column += word.len();
        found.extend((!word.is_empty()).then_some((word, column)));
        column = if piece.ends_with('\t') { (column + 1).next_multiple_of(8) } else { column + 1 };
    }
    found
}

/// Whether a row lines up with the row above it, but for its last number, which ends too soon.
pub fn is_cut_short(row: &str, above: &str) -> bool {
    let [own, theirs] = [row, above].map(|line| Vec::from_iter(words(line).into_iter().map(|(_, end)| end)));
    let Some((last, others)) = own.split_last() else { return false };
    let is_spaced = row.trim().contains("  ") && numbers(above).is_some();
    is_spaced && theirs.starts_with(others) && theirs.get(others.len()).is_some_and(|end| last < end)
}

fn numbers(line: &str) -> Option<Vec<u64>> {
    line.split_whitespace().map(|word| word.parse().ok()).collect()
}

impl Heading {
    /// If the first of these lines begins one: that, unless its words are not iozone's, and how many lines it has.
    pub fn at(lines: &[String], preamble: &Preamble) -> Option<(Option<Self>, usize)> {
        let line = Some(&lines[0]).filter(|line| line.contains("reclen"))?;
        let is_start = |names: &[String]| matches!(names, [kb, it, ..] if kb.eq_ignore_ascii_case("kb") && it == "reclen");
        let in_fields = Vec::from_iter(fields(line).into_iter().filter(|field| !field.is_empty()));
        let is_delimited = is_start(&in_fields) && !line.contains("  ");
        let mut names =
            if is_delimited { in_fields } else { line.split_whitespace().map(str::to_owned).collect() };
        let is_more = |line: &&String| {
            !line.is_empty()
                && line.split_whitespace().all(|word| TESTS.iter().any(|test| test.heading == word))
        };
        let more = Vec::from_iter(lines[1..].iter().take(3).take_while(is_more));
        names.extend(more.iter().flat_map(|line| line.split_whitespace()).map(str::to_owned));
        let names = is_start(&names).then(|| &names[2..])?;
        let chosen = Vec::from_iter(
            TESTS.iter().filter(|test| preamble.selectors.iter().any(|it| it == test.selector)),
        );
        // People cut the heading down to the columns that have numbers.
        let candidates = [TESTS.iter().take(names.len()).collect(), chosen.clone()];
        let columns =
            candidates.into_iter().find(|tests: &Vec<&Test>| tests.iter().map(|it| it.heading).eq(names));
        let heading = columns.map(|columns| Self {
            ends: (more.is_empty() && line.trim().contains("  "))
                .then(|| words(line).iter().map(|it| it.1).collect()),
            chosen: chosen.into_iter().filter(|test| columns.iter().any(|it| it.name == test.name)).collect(),
            columns,
            is_delimited,
            is_wrapped: !more.is_empty(),
            has_own_command: preamble.has_own_command,
        });
        Some((heading, 1 + more.len()))
    }

    /// `None` unless the first of these lines starts as a row does.
    pub fn row(&self, lines: &[String]) -> Option<Result<SizeRow, String>> {
        let line = &lines[0];
        let own: Vec<String> = match self.is_delimited {
            true => fields(line).into_iter().skip_while(String::is_empty).collect(),
            false => line.split_whitespace().map(str::to_owned).collect(),
        };
        own.get(..2)?.iter().try_for_each(|word| word.parse::<u64>().ok().map(drop))?;
        let row = self.read_row(&own, lines);
        Some(row.and_then(|row| match row.sizes {
            [size, record] if (1..=size).contains(&record) => Ok(row),
            _ => Err("this row does not start with a file size and a record size".into()),
        }))
    }

    fn read_row(&self, own: &[String], lines: &[String]) -> Result<SizeRow, String> {
        let given = own.iter().filter(|word| !word.is_empty()).map(|word| word.parse().ok());
        let given: Vec<u64> =
            given.collect::<Option<_>>().ok_or("a row has something in it that is not a whole number")?;
        let row = |tests: &[&'static Test], numbers: &[u64], lines: usize| SizeRow {
            sizes: [numbers[0], numbers[1]],
            values: tests.iter().copied().zip(numbers[2..].iter().copied()).collect(),
            lines,
            is_guessed: false,
        };
        let expected =
            if self.has_own_command && !self.chosen.is_empty() { &self.chosen } else { &self.columns };
        if given.len() == self.columns.len() + 2 {
            return Ok(row(&self.columns, &given, 1));
        }
        if let Some((numbers, count)) = self.joined(&given, expected.len() + 2, &lines[1..]) {
            return Ok(row(expected, &numbers, count));
        }
        let (count, fix) =
            (given.len() - 2, "add the `Command line used` line, or paste it with its spacing");
        let by_column = match &self.ends {
            _ if own.len() > given.len() => {
                Some(own.iter().enumerate().filter_map(|(at, it)| Some((at, it.parse().ok()?))).collect())
            }
            Some(ends) => by_position(&lines[0], ends),
            None if count == self.chosen.len() && count > 0 => {
                return Ok(SizeRow { is_guessed: true, ..row(&self.chosen, &given, 1) });
            }
            None => {
                return Err(format!(
                    "a row has {count} of {} values, and nothing says which; {fix}",
                    self.columns.len()
                ));
            }
        };
        let askew = || format!("a row does not line up with the heading; {fix}");
        let Some([(0, size), (1, record), values @ ..]) = by_column.as_deref() else { return Err(askew()) };
        let values = values.iter().map(|(column, value)| Some((*self.columns.get(column - 2)?, *value)));
        Ok(SizeRow {
            values: values.collect::<Option<_>>().ok_or_else(askew)?,
            ..row(&[], &[*size, *record], 1)
        })
    }

    /// A row's numbers with those that mail has put on the next lines, if that makes just so many.
    fn joined(&self, given: &[u64], wanted: usize, after: &[String]) -> Option<(Vec<u64>, usize)> {
        let (mut all, mut lines) = (given.to_vec(), 1);
        while all.len() < wanted {
            // Under a whole heading, a line as long as the first is another row.
            let is_rest = |more: &Vec<u64>| !more.is_empty() && (self.is_wrapped || more.len() < given.len());
            all.extend(numbers(after.get(lines - 1)?).filter(is_rest)?);
            lines += 1;
        }
        (all.len() == wanted).then_some((all, lines))
    }
}

/// Each number with its column, counted from the file size's. Old versions run large values together.
fn by_position(line: &str, ends: &[usize]) -> Option<Vec<(usize, u64)>> {
    let mut fields: Vec<(usize, u64)> = Vec::new();
    for (word, end) in words(line) {
        // A heading's word ends within a few places of its numbers.
        let nearest = ends.iter().enumerate().min_by_key(|(_, own)| own.abs_diff(end));
        let (last, _) = nearest.filter(|(_, own)| own.abs_diff(end) <= 3)?;
        // Within the word.
        let edge = |column: usize| (ends[column] + word.len()).saturating_sub(ends[last]);
        let first = (0..last).find(|column| edge(*column) > 1).unwrap_or(last);
        if fields.last().is_some_and(|(earlier, _)| *earlier >= first) {
            return None;
        }
        let mut from = 0;
        for column in first..=last {
            fields.push((column, word.get(from..edge(column))?.parse().ok()?));
            from = edge(column);
        }
    }
    Some(fields)
}
