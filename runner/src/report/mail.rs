//! The report as plain text, for a mailing list.

use super::grid::paragraph;
use super::{Verdicts, repeat_command, troubles};
use crate::store::Run;
use kmatrix_core::analysis::Summary;
use kmatrix_core::error::Result;

const WIDTH: usize = 72;

pub fn render(run: &Run, summary: &Summary, verdicts: &Verdicts) -> Result<String> {
    const CONTINUED: &str = " \\";
    let wrapped = |line: &str| paragraph(line, WIDTH);
    let mut text: String = run.header.provenance().iter().map(|line| wrapped(line)).collect();
    text.push('\n');
    // Wrapped after the change to ASCII, which makes lines longer.
    text.extend(verdicts.as_text(usize::MAX).replace('→', "->").lines().map(wrapped));
    text.extend(troubles(run, summary).iter().map(|trouble| wrapped(&trouble.text)));
    let command = paragraph(&format!("  {}", repeat_command(run)?), WIDTH - CONTINUED.len());
    let command = command.trim_end().replace('\n', &format!("{CONTINUED}\n"));
    Ok(format!("{text}\nTo repeat it:\n{command}\n"))
}
