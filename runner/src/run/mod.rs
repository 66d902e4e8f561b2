//! Runs a plan into a run folder, round by round.

mod batches;
mod equipment;
mod history;
pub mod host;
mod round;

pub use equipment::{check_unchanged, equip, hypervisor, new_tag, re_equip, same_accel, same_placement};
pub use history::{History, Next};
pub use round::{Round, run_round};

use kmatrix_core::error::Result;
use crate::event::Event;
use kmatrix_core::matrix::Plan;
use crate::store::{self, Limits, Writer};
use crate::trial::Lab;

pub fn history(run: &store::Run) -> Result<History> {
    let mut history = History::new(run.header.plan.cells.len());
    for trial in run.trials()? {
        history.add(trial?);
    }
    Ok(history)
}

/// The limits that a run was last given.
pub fn limits(run: &store::Run) -> Result<Limits> {
    let planned = Limits { rounds: run.header.plan.rounds, budget: Some(run.header.plan.budget) };
    Ok(run.invocations()?.last().map_or(planned, |last| last.limits))
}

/// Whether resuming it would do nothing.
pub fn is_finished(run: &store::Run) -> Result<bool> {
    let Some(plan) = run.header.plan.convert(Clone::clone) else { return Ok(true) };
    Ok(!matches!(history(run)?.next(&plan, limits(run)?), Next::Round(..)))
}

/// Runs rounds until none is wanted or the budget is used, and says which it was.
pub fn run(
    lab: &Lab,
    plan: &Plan,
    writer: &mut Writer,
    mut history: History,
    limits: Limits,
) -> Result<Next> {
    loop {
        let round = match history.next(plan, limits) {
            Next::Round(number, tests) => {
                Round { number, tests, point: None, last_batch: history.last_batch }
            }
            end => return Ok(end),
        };
        run_round(lab, plan, &round, &writer.run.folder.clone(), &mut |trials| {
            writer.add_trials(&trials)?;
            trials.into_iter().for_each(|trial| history.add(trial));
            Ok(())
        })?;
        let more = matches!(history.next(plan, limits), Next::Round(..));
        (lab.cache.events)(Event::RoundStored { round: round.number, more });
    }
}
