//! From cells to a round of trials. Runs and bisections differ only in which round they ask for next.

use super::{batches, host};
use crate::analysis::Point;
use crate::error::Result;
use crate::matrix::{Plan, Tests};
use crate::store::{self, Trial};
use crate::trial::{self, Entrant, Lab};
use std::collections::BTreeMap;
use std::path::Path;

pub struct Round {
    pub number: u32,
    /// The cells, each with the tests that it needs.
    pub tests: BTreeMap<usize, Tests>,
    /// Set where only one size is wanted.
    pub point: Option<Point>,
    pub last_batch: u32,
}

/// Logs go under `folder`, and each batch's trials to `keep` as soon as it ends.
pub fn run_round(
    lab: &Lab,
    plan: &Plan,
    round: &Round,
    folder: &Path,
    keep: &mut dyn FnMut(Vec<Trial>) -> Result<()>,
) -> Result<()> {
    let batches = batches::batches(plan, &round.tests.keys().copied().collect(), host::free_memory());
    for (cells, part) in batches.iter().zip(1..) {
        // All of a batch run the same tests, so that their turns line up.
        let tests: Tests = cells.iter().flat_map(|cell| round.tests[cell].iter().cloned()).collect();
        let wanted = |workload: &str, test: &str| tests.contains(&(workload.to_owned(), test.to_owned()));
        let entrant = |&index: &usize| {
            let cell = &plan.cells[index];
            let logs = store::log_folder(folder, round.number, index, &cell.id)?;
            let mut steps = trial::steps(plan, &cell.settings, &wanted);
            steps.retain(|step| {
                step.turn.is_none() || round.point.is_none_or(|point| point == step.case.size_and_record())
            });
            Ok(Entrant {
                cell,
                steps,
                logs: folder.join(&logs),
                trial: Trial {
                    cell: index,
                    round: round.number,
                    batch: round.last_batch + part,
                    logs,
                    ..Trial::default()
                },
            })
        };
        let part =
            if batches.len() > 1 { format!(", part {part} of {}", batches.len()) } else { String::new() };
        keep(trial::run_batch(
            lab,
            cells.iter().map(entrant).collect::<Result<_>>()?,
            &format!("round {}{part}", round.number),
        )?)?;
    }
    Ok(())
}
