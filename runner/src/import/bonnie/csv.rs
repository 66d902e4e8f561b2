//! bonnie++'s CSV line, in each of its formats.

use super::{BY_BYTE, BY_STDIO, OF_FILES, file_size, samples, version};
use crate::import::document::fields;
use crate::import::table::Table;

/// `None` if it is none of bonnie++'s. The name is not quoted, and may have commas of its own.
pub fn table(line: &str) -> Option<Result<Table, String>> {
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
            // Anything may come before a size, even the first fields of a later format.
            let is_whole = size == 1 || fields.len() == size + 26;
            let places = (BY_STDIO, 0..size, size, size + 1, size + 14);
            (is_whole && fields[size + 1..].iter().all(is_figure)).then_some(places)?
        }
    };
    let from = |start: usize| fields.get(start..).unwrap_or_default();
    let both =
        [samples(&tests, from(speeds), file_size(&fields[size])), samples(&OF_FILES, from(files), None)];
    let title = Some(fields[name].join(",")).filter(|name| !name.is_empty());
    Some(both.into_iter().collect::<Result<Vec<_>, _>>().map(|both| Table {
        title,
        samples: both.concat(),
        ..Table::default()
    }))
}
