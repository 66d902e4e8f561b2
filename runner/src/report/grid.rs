//! Plain-text tables and paragraphs that fit a given width.

use unicode_width::UnicodeWidthStr;

/// A longer text sticks out, so that it does not have every other row padded to its length.
const WIDEST_COLUMN: usize = 200;

/// Rows of text, headings included. The first `keys` columns say what a row is.
pub struct Grid {
    pub rows: Vec<Vec<String>>,
    pub keys: usize,
    pub numeric: bool,
}

impl Grid {
    /// Columns that do not fit go in a further block below, with the key columns again.
    pub fn render(&self, width: usize) -> String {
        let gap = if self.numeric { 1 } else { 2 };
        let columns = self.rows.iter().map(Vec::len).max().unwrap_or(0);
        let widths: Vec<usize> = (0..columns)
            .map(|column| {
                self.rows
                    .iter()
                    .filter_map(|row| row.get(column))
                    .map(|text| text.width())
                    .max()
                    .unwrap_or(0)
                    .min(WIDEST_COLUMN)
            })
            .collect();
        let keys: Vec<usize> = (0..self.keys.min(columns)).collect();
        let mut blocks = vec![keys.clone()];
        for column in keys.len()..columns {
            let fits = |block: &Vec<usize>| {
                block.len() == keys.len()
                    || block.iter().map(|c| widths[*c] + gap).sum::<usize>() + widths[column] <= width
            };
            match blocks.last_mut().filter(|block| fits(block)) {
                Some(block) => block.push(column),
                None => blocks.push([&keys[..], &[column]].concat()),
            }
        }
        let line = |row: &Vec<String>, block: &[usize]| {
            let padded = block.iter().map(|&column| {
                let text = row.get(column).map_or("", String::as_str);
                let padding = " ".repeat(widths[column].saturating_sub(text.width()));
                if self.numeric { padding + text } else { format!("{text}{padding}") }
            });
            padded.collect::<Vec<_>>().join(&" ".repeat(gap)).trim_end().to_owned()
        };
        let lines = blocks.iter().flat_map(|block| self.rows.iter().map(|row| line(row, block)));
        lines.filter(|line| !line.is_empty()).map(|line| line + "\n").collect()
    }
}

/// Wraps at spaces only, so that paths stay whole. Further lines are indented.
pub fn paragraph(text: &str, width: usize) -> String {
    let options = textwrap::Options::new(width).subsequent_indent("  ").break_words(false);
    textwrap::fill(text, options.word_splitter(textwrap::WordSplitter::NoHyphenation)) + "\n"
}

/// A paragraph beside a label, which must be ASCII. A number stays on one line with its `%`.
pub fn hanging(label: &str, text: &str, width: usize) -> String {
    const GLUED: &str = "\u{a0}%";
    let indent = " ".repeat(label.len());
    let options =
        textwrap::Options::new(width).initial_indent(label).subsequent_indent(&indent).break_words(false);
    let options = options.word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::fill(&text.replace(" %", GLUED), options).replace(GLUED, " %") + "\n"
}

/// Three significant digits, or more before the point.
pub fn figure(value: f64) -> String {
    let decimals =
        [99.95, 9.995, 0.9995, 0.09995, 0.009995].iter().take_while(|limit| value.abs() < **limit).count();
    if value == 0.0 { "0".into() } else { format!("{value:.decimals$}") }
}
