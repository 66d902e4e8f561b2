//! The reports that `-R` adds: one for each test of auto mode, or one for all of throughput mode.

use super::preamble::kib;
use super::suite::{letters, titled};
use super::{Mode, Reader};
use crate::import::document::fields;

/// The words of a line of a `-R` report, which has quotes, and may have been through a spreadsheet.
fn cells(text: &str) -> Vec<String> {
    match text.contains([';', '\t']) || (text.contains(',') && !text.contains(' ')) {
        true if !text.contains("  ") => fields(text),
        _ => text.split_whitespace().map(|word| word.trim_matches('"').to_owned()).collect(),
    }
}

/// Each says whether it has understood the line.
impl Reader<'_> {
    pub(super) fn report_title(&mut self, text: &str) -> bool {
        let name = letters(text);
        let mode = match name.strip_suffix("report").and_then(titled) {
            Some(test) => Mode::Report(test, Vec::new()),
            None if name.contains("cpuutilizationreport") => Mode::Needless,
            None if name.starts_with("throughputreport") && self.has_results => Mode::Needless,
            None if name.starts_with("throughputreport") => Mode::Runs(Vec::new()),
            None => return false,
        };
        self.switch_to(mode);
        true
    }

    pub(super) fn report_row(&mut self, text: &str, at: usize) -> bool {
        let (label, rest) = text.split_at(text.find(|c: char| c.is_ascii_digit()).unwrap_or(0));
        let number = |word: &String| {
            if word.is_empty() { Some(0.0) } else { word.parse().ok().filter(|it: &f64| it.is_finite()) }
        };
        let numbers = |text: &str| cells(text).iter().map(number).collect::<Option<Vec<f64>>>();
        match (&mut self.mode, titled(label)) {
            (Mode::Needless, test) => {
                numbers(if test.is_some() { rest } else { text }).is_some() || text.contains("CPU%")
            }
            (Mode::Runs(runs), Some(test)) => numbers(rest).is_some_and(|values| {
                runs.resize_with(runs.len().max(values.len()), Vec::new);
                runs.iter_mut().zip(values).for_each(|(run, value)| run.push((at, test, value)));
                true
            }),
            (Mode::Report(test, records), _) => {
                let whole = |word: &String| if word.is_empty() { Some(0) } else { word.parse().ok() };
                let Some(row) = cells(text).iter().map(whole).collect::<Option<Vec<u64>>>() else {
                    return false;
                };
                // The record sizes are all in quotes, and in a row only the file's size is.
                let quotes = text.matches('"').count();
                let are_sizes = |sizes: &[u64]| match quotes {
                    0 => sizes.iter().all(|size| *size == 0 || size.is_power_of_two()),
                    _ => quotes >= 2 * sizes.iter().filter(|size| **size > 0).count(),
                };
                let (test, known) = (*test, records.clone());
                match &row[..] {
                    _ if known.is_empty() && (are_sizes(&row) || row.first() == Some(&0)) => {
                        *records = row.iter().copied().filter(|record| *record > 0).collect();
                    }
                    [size, values @ ..]
                        if (are_sizes(&[*size]) || !text.contains(' '))
                            && !values.is_empty()
                            && values.iter().skip(known.len()).all(|value| *value == 0) =>
                    {
                        for (record, value) in known.iter().zip(values) {
                            self.add(at, test, [*size, *record].map(kib), *value as f64, None);
                        }
                    }
                    _ => self
                        .marks
                        .remark(at, "this does not fit under the report's record sizes, and is not used"),
                }
                true
            }
            _ => false,
        }
    }
}
