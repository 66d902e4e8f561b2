//! One answer for `git bisect run`. The journal lives in the repository's git folder.

use super::backend::JournaledBackend;
use super::candidates::commits;
use super::git_state::GitState;
use crate::context::Context;
use crate::provision::{Provisioner, cache, stock};
use crate::store::bisection as stored;
use crate::vm::Hosting;
use kmatrix_core::bisect::{BisectRequest, Candidates, Halt, StepAnswer, Stepper};
use kmatrix_core::error::{Error, Result};
use kmatrix_core::record::bisection::{Between, Question, SearchEntry};
use std::path::{Path, PathBuf};

/// The commit that git asks about, and the answer.
pub fn step(
    context: &Context,
    matrix: &Path,
    request: &BisectRequest,
    hosting: &Hosting,
) -> Result<(String, StepAnswer)> {
    let state = GitState::find(context)?;
    let question = Question::new(
        &matrix_file(context, matrix)?,
        request,
        Between::Commits(state.commits.clone()),
        |warning| context.warn(warning),
    )?;
    let folder = state.folder.join("kmatrix").join(&cache::key_of(&(&question, state.began))[..16]);

    let mut asked = answered_in(&folder)?;
    asked.push(state.current.clone());
    let candidates = commits::of_steps(context, &state.commits, &asked)?;
    let provisioner = Provisioner::open(context)?;
    let mut backend = JournaledBackend::open(&provisioner, &question, &candidates, &folder, hosting, None)?;
    match judge_last(&mut backend, &candidates, &question) {
        Ok(answer) => {
            backend.record(&SearchEntry::Answered { commit: state.current.clone() })?;
            Ok((state.current, answer))
        }
        Err(Halt::Error(error)) => Err(error),
        Err(Halt::Undecided(why)) => {
            let advice = backend.kernels().config_advice().map(|advice| format!("\n{advice}"));
            Err(Error::Input(format!("there is nothing to bisect: {why}{}", advice.unwrap_or_default())))
        }
        Err(Halt::Broken(why)) => {
            backend.record(&SearchEntry::Aborted)?;
            Err(Error::Host(why))
        }
    }
}

/// Git runs the command from the top of the work tree, wherever it was typed.
fn matrix_file(context: &Context, typed: &Path) -> Result<PathBuf> {
    let where_typed = PathBuf::from(std::env::var_os("GIT_PREFIX").unwrap_or_default()).join(typed);
    if where_typed.is_file() { Ok(where_typed) } else { stock::matrix_file(context, typed) }
}

fn answered_in(folder: &Path) -> Result<Vec<String>> {
    let commit = |entry| if let SearchEntry::Answered { commit } = entry { Some(commit) } else { None };
    Ok(stored::entries_in(folder)?.into_iter().filter_map(commit).collect())
}

/// The earlier commits are judged again from the journal, which teaches the stepper the effect and the noise.
fn judge_last(
    backend: &mut JournaledBackend,
    candidates: &Candidates,
    question: &Question,
) -> Result<StepAnswer, Halt> {
    let target = backend.header().target();
    let mut stepper = Stepper::new(backend, &candidates.graph, &target, question.side)?;
    let last = candidates.revisions.len() - 1;
    for earlier in candidates.graph.bad + 1..last {
        stepper.judge(earlier)?;
    }
    stepper.judge(last)
}
