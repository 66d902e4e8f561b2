//! Runs the core's night on a real repository and real guests, and keeps its history. `docs/watching.md` has the method.

mod backend;
mod branch;
mod builds;
mod source;

use crate::check::CheckedMatrix;
use crate::provision::Provisioner;
use crate::report::night::NightReport;
use crate::report::night_mail;
use crate::run;
use crate::store::history::{self, History};
use crate::store::{self, Run};
use crate::vm::Hosting;
use backend::NightMachines;
use branch::Branch;
use builds::Builds;
use kmatrix_core::error::Result;
use kmatrix_core::matrix::Clock;
use kmatrix_core::record::watch::{Follows, HistoryEntry, Revision};
use kmatrix_core::units::Span;
use kmatrix_core::watch;
use source::RevisionSource;
use std::collections::BTreeSet;
use std::path::Path;

/// What is watched, as the command line has it.
pub enum Watched<'a> {
    Branch { repository: &'a Path, name: &'a str },
    Kernel(&'a str),
}

pub struct WatchOptions<'a> {
    pub history: &'a Path,
    pub watched: Watched<'a>,
    pub hosting: Hosting,
    /// For booting and measuring.
    pub budget: Span,
}

/// One night's work.
pub fn watch(
    provisioner: &Provisioner,
    mut suite: CheckedMatrix,
    mut options: WatchOptions,
) -> Result<NightReport> {
    // A night has a budget, and stops when it knows.
    suite.sets_of_run.push("rounds=auto".into());
    let (source, follows): (Box<dyn RevisionSource>, _) = match options.watched {
        Watched::Branch { repository, name } => {
            (Box::new(Branch::open(&provisioner.context, repository, name)?), Follows::Commits)
        }
        Watched::Kernel(name) => {
            (Box::new(Builds::of(provisioner, &suite, name, options.history)?), Follows::Builds)
        }
    };
    let mut history = History::open_or_create(options.history, follows, run::new_tag())?;
    let past = history::read(options.history)?;
    let tip = source.tip(&history)?;
    source.check_has(&Vec::from_iter(past.state.iter().flat_map(|state| state.revisions())))?;

    // A loss may show on only one clock, and would seem to have gone on the other.
    let first_open = past.state.iter().flat_map(|state| &state.regressions).next();
    if let Some(Ok(run)) = first_open.map(|it| Run::open(&history.folder.join(&it.run))) {
        options.hosting.clock = if run.header.plan.is_simulated() { Clock::Simulated } else { Clock::Real };
    }
    let also_needed =
        Vec::from_iter(past.last_judged().map(|(last, _)| last.clone()).into_iter().chain([tip.clone()]));
    let mut machines = NightMachines::new(provisioner, &suite, &*source, &mut history, &options, also_needed);
    let (night, state) =
        watch::night(&mut machines, &past, tip, store::to_the_second(jiff::Timestamp::now()))?;

    // A kill before the journal has the night makes the next call tell it all again, and so loses nothing.
    let mut mails = Vec::new();
    for (news, regression) in &night.news {
        let run = Run::open(&history.folder.join(&regression.run)).ok();
        let text = night_mail::mail(*news, regression, &night, &history.header, run.as_ref());
        mails.push(history.add_mail(&format!("{:04}-{news}", regression.number.unwrap_or(0)), &text)?);
    }
    if let Some(state) = &state {
        let judged = night.tested.iter().chain(past.last_judged().map(|(last, _)| last));
        source.hold(&history, &Vec::from_iter(state.revisions().chain(judged)))?;
    }
    history
        .add(HistoryEntry::Night { night: Box::new(night.clone()), state: state.clone().map(Box::new) })?;
    Ok(NightReport::of(night, state, mails, options.history))
}

/// Takes a regression as it is, or `all` of them. It gives their numbers, and the pin from now on.
pub fn accept(folder: &Path, typed: &str) -> Result<(Vec<u32>, Revision)> {
    let mut history = History::open(folder)?;
    let (state, numbers) = history::read(folder)?.accepting(typed)?;
    let (pin, date) = (state.pin.clone(), store::to_the_second(jiff::Timestamp::now()));
    history.add(HistoryEntry::Accepted { date, numbers: numbers.clone(), state: Box::new(state) })?;
    Ok((numbers, pin))
}

/// Removes old runs, bisections and kernels that no later night needs, and says how many.
pub fn prune(folder: &Path, older_than: Span) -> Result<usize> {
    let (history, past) = (History::open(folder)?, history::read(folder)?);
    let regressions = past.state.iter().flat_map(|state| &state.regressions);
    let mut needed = BTreeSet::from_iter(
        regressions
            .flat_map(|it| [Some(it.run.clone()), it.bisection.as_ref().map(|it| it.folder.clone())])
            .flatten(),
    );
    let tested = past.nights.iter().rev().find_map(|night| night.tested.as_ref());
    let revisions = past.state.iter().flat_map(|state| state.revisions()).chain(tested);
    needed.extend(revisions.chain(past.last_judged().map(|(last, _)| last)).map(builds::folder_of));
    history.prune(older_than.0, &needed)
}
