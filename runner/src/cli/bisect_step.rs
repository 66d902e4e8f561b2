//! `kmatrix bisect-step`, which speaks git's exit codes.

use super::bisect::Quarry;
use super::progress::Progress;
use super::{Exit, output};
use crate::bisect::{Answer, Between, GitState, Halt, Lineup, Stepper, Workshop};
use crate::provision::cache::{self, Cache};
use kmatrix_core::error::{Error, Result};
use crate::event::Event;
use crate::store::bisection::{Journal, Record};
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
    quarry: Quarry,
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

pub(super) fn run(arguments: &Arguments) -> Result<Exit> {
    crate::interrupt::install()?;
    let state = GitState::find()?;
    // Git runs the command from the top of the work tree, wherever it was typed.
    let typed_in = PathBuf::from(std::env::var_os("GIT_PREFIX").unwrap_or_default()).join(&arguments.matrix);
    let matrix = if typed_in.is_file() { typed_in } else { super::matrix_file(&arguments.matrix)? };
    let question = arguments.quarry.question(&matrix, Between::Commits(state.commits.clone()))?;
    let folder = state.folder.join("kmatrix").join(&cache::key_of(&(&question, state.began))[..16]);

    let answered =
        |record: Record| if let Record::Answered { commit } = record { Some(commit) } else { None };
    let mut asked: Vec<String> = Journal::records_in(&folder)?.into_iter().filter_map(answered).collect();
    asked.push(state.current.clone());
    let lineup = Lineup::of_steps(&state.commits, &asked)?;
    let progress = Progress::default();
    let events = |event: Event| progress.show(event);
    let cache = Cache::open(&events)?;
    let mut workshop = Workshop::open(&cache, &question, &lineup, &folder, &arguments.quarry.hosting, None)?;

    // The earlier commits come from the journal, and teach it the effect and the noise again.
    let answer =
        Stepper::new(&mut workshop, &lineup.graph, &question.aim, question.side).and_then(|stepper| {
            let mut stepper = stepper.map_err(Halt::Undecided)?;
            let last = lineup.revisions.len() - 1;
            (2..last).try_for_each(|revision| stepper.judge(revision).map(drop))?;
            let answer = stepper.judge(last)?;
            Ok(match answer {
                Answer::Good(d) => (GOOD, format!("is like the good end: {}", stepper.describe(&d))),
                Answer::Bad(d) => (BAD, format!("is like the bad end: {}", stepper.describe(&d))),
                Answer::Skip(why) => (SKIP, format!("is skipped: {why}")),
            })
        });
    let (code, words) = match answer {
        Ok(answer) => answer,
        Err(Halt::Error(error)) => return Err(error),
        Err(Halt::Undecided(why)) => return Err(Error::Input(format!("there is nothing to bisect: {why}"))),
        Err(Halt::Broken(why)) => return workshop.journal.add(&Record::Broke).and(Err(Error::Host(why))),
    };
    workshop.journal.add(&Record::Answered { commit: state.current.clone() })?;
    output::print(&format!("{:.12} {words}\n", state.current))?;
    Ok(Exit::Verbatim(code))
}
