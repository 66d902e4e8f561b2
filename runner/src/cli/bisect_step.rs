//! `kmatrix bisect-step`, which speaks git's exit codes.

use super::bisect::SearchFlags;
use super::{Exit, output};
use crate::bisect;
use crate::context::Context;
use kmatrix_core::bisect::StepAnswer;
use kmatrix_core::error::Result;
use std::ffi::OsString;
use std::path::PathBuf;

const NAME: &str = "bisect-step";
const GOOD: u8 = 0;
const BAD: u8 = 1;
const SKIP: u8 = 125;
/// Git stops at this and above. Anything lower would be taken as an answer.
pub const ABORT: u8 = 128;

#[derive(clap::Args)]
pub struct Arguments {
    /// The matrix file, or a stock matrix's name
    matrix: PathBuf,
    #[command(flatten)]
    search: SearchFlags,
}

/// Whether git may be reading the exit code. It is asked of a command line that may be mistyped anywhere.
pub fn is_meant(arguments: impl Iterator<Item = OsString>) -> bool {
    let words: Vec<String> = arguments
        .map(|word| word.to_string_lossy().into_owned())
        .filter(|word| !word.starts_with('-'))
        .collect();
    words.first().is_some_and(|word| strsim::damerau_levenshtein(word, NAME) <= 2)
        || words.starts_with(&["bisect".into(), "step".into()])
}

pub(super) fn run(Arguments { matrix, search }: &Arguments, context: &Context) -> Result<Exit> {
    context.cancel_on_signals()?;
    let (commit, answer) = bisect::step(context, matrix, &search.request(), &search.hosting.hosting())?;
    let (code, verdict, why) = match answer {
        StepAnswer::Good(why) => (GOOD, "is like the good end", why),
        StepAnswer::Bad(why) => (BAD, "is like the bad end", why),
        StepAnswer::Skip(why) => (SKIP, "is skipped", why),
    };
    output::print(&format!("{commit:.12} {verdict}: {why}\n"))?;
    Ok(Exit::Verbatim(code))
}
