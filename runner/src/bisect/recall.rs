//! A bisection's result from its folder alone, with no kernel, cache or network.

use super::candidates;
use super::kernels::{Kernels, cell_name};
use crate::context::Context;
use crate::provision::Provisioner;
use crate::report;
use crate::store::bisection::{self as stored, Results};
use kmatrix_core::bisect::{Built, Ending, Halt, Replay, SearchBackend, SearchProgress, Setup, bisect};
use kmatrix_core::error::{Error, Result};
use kmatrix_core::record::Trial;
use kmatrix_core::record::bisection::{Scope, SearchHeader};
use std::path::Path;

pub struct Recalled {
    pub results: Results,
    pub ending: Ending,
    /// Whether the search wants no further build or boot.
    pub is_finished: bool,
}

/// Answers the search from the journal, and halts where that ends.
struct JournalAlone<'a> {
    kernels: Kernels<'a>,
    replay: Replay,
    has_run_out: bool,
}

impl JournalAlone<'_> {
    fn or_halt<T>(&mut self, known: Option<T>) -> Result<T, Halt> {
        self.has_run_out |= known.is_none();
        known.ok_or_else(|| Halt::Undecided("it was stopped; --resume goes on".into()))
    }
}

impl SearchBackend for JournalAlone<'_> {
    fn build(&mut self, setup: Setup) -> Result<Built, Halt> {
        let kernels = self.kernels.of(setup)?;
        if let Some(why) = Kernels::obstacle_to_second_builds(setup, &kernels) {
            return Ok(Err(why));
        }
        for kernel in kernels {
            let known = self.replay.build_of(&kernel.name_in_journal).cloned();
            if let Err(why) = self.or_halt(known)? {
                return Ok(Err(why));
            }
        }
        Ok(Ok(()))
    }

    fn boot(&mut self, setups: &[Setup], scope: &Scope) -> Result<Vec<Trial>, Halt> {
        let names = setups.iter().map(|setup| Ok(cell_name(&self.kernels.of(*setup)?)));
        let known = self.replay.take_round(&names.collect::<Result<Vec<_>>>()?, scope);
        self.or_halt(known).map(|trials| self.kernels.with_whole_paths(trials))
    }

    fn report(&mut self, _: SearchProgress) {}
}

/// The journal is replayed, so that the result has today's wording. That takes the repository or the patches, and
/// takes today's search to go the way that the journal did. Failing either, the results that were saved stand.
pub fn recall(context: &Context, header: &SearchHeader, folder: &Path) -> Result<Recalled> {
    let saved = Results::saved_in(folder).map(|(results, ending, is_finished)| Recalled {
        results,
        ending,
        is_finished,
    });
    match (replayed(context, header, folder), saved) {
        (Ok(replayed), _) if replayed.is_finished => Ok(replayed),
        (Ok(replayed), Some(saved)) => Ok(if saved.is_finished { saved } else { replayed }),
        (Err(Error::Input(_) | Error::Host(_)), Some(saved)) => Ok(saved),
        (replayed, _) => replayed,
    }
}

fn replayed(context: &Context, header: &SearchHeader, folder: &Path) -> Result<Recalled> {
    let question = &header.question;
    let candidates = &candidates::list(&Provisioner::open(context)?, &question.between)?;
    let (kernels, replay) =
        (Kernels { question, candidates, folder }, Replay::new(stored::entries_in(folder)?));
    let mut backend = JournalAlone { kernels, replay, has_run_out: false };
    let explored = match bisect(&mut backend, &candidates.graph, &header.target(), question.side) {
        Ok(explored) => explored,
        Err(Halt::Error(error)) => return Err(error),
        Err(Halt::Broken(why) | Halt::Undecided(why)) => {
            return Err(Error::Input(format!("{} has no result: {why}", folder.display())));
        }
    };
    let mut conclusion = backend.kernels.conclusion(&explored, header, &backend.replay);
    backend.kernels.add_advice(&mut conclusion);
    // A search among prebuilt releases has its journals in subfolders, and only its saved results tell of those.
    let is_finished = !backend.has_run_out && !question.prebuilt;
    Ok(Recalled { results: report::bisection::render(&conclusion)?, ending: conclusion.outcome, is_finished })
}
