//! Runs a plan into a run folder, round by round.

mod batches;
mod history;
pub mod host;

pub use history::{History, Next};

use crate::cache::Cache;
use crate::error::{Error, Result};
use crate::event::Event;
use crate::kernel::{self, Kernel};
use crate::machine::{AccelChoice, Hypervisor};
use crate::matrix::{Measure, Plan};
use crate::store::{self, Header, KernelRecord, Limits, Trial, Writer};
use crate::trial::{self, Entrant, Lab};

pub fn hypervisor(plan: &Plan, choice: AccelChoice) -> Result<Hypervisor> {
    match (plan.measure, choice) {
        (Measure::Time, _) => Hypervisor::detect(choice),
        (Measure::Cost, AccelChoice::Kvm) => {
            Err(Error::Input("`measure: cost` needs emulation; leave --accel out".into()))
        }
        (Measure::Cost, _) => {
            Ok(Hypervisor { reason: "to count instructions".into(), ..Hypervisor::detect(AccelChoice::Tcg)? })
        }
    }
}

/// Gets every kernel that a plan names, and describes the run that is about to begin.
pub fn equip<'a>(
    cache: &'a Cache,
    hypervisor: Hypervisor,
    plan: &Plan,
    refresh: bool,
) -> Result<(Lab<'a>, Header)> {
    let mut lab = Lab::new(cache, hypervisor, plan, format!("kmatrix-{:016x}", fastrand::u64(..)), refresh)?;
    let mut records = Vec::new();
    for spec in plan.kernels() {
        let kernel = kernel::resolve(cache, spec, refresh)?;
        records.push(KernelRecord { spec: spec.clone(), identity: kernel.identity.clone() });
        lab.kernels.insert(spec.clone(), kernel);
    }
    let plan = plan.convert(|settings| Some(Some(settings.clone()))).expect("no cell is refused");
    let header = Header {
        format: store::FORMAT,
        host: Some(host::facts(&lab.hypervisor)),
        kernels: records,
        inputs: lab.inputs(),
        tag: lab.tag.clone(),
        plan,
    };
    Ok((lab, header))
}

/// Gets the very kernels that a run began with, on a host that gives the same numbers.
pub fn re_equip<'a>(
    cache: &'a Cache,
    hypervisor: Hypervisor,
    header: &Header,
    then: &store::Host,
    plan: &Plan,
) -> Result<Lab<'a>> {
    let now = host::facts(&hypervisor);
    let facts = [
        ("CPU", &then.cpu, &now.cpu),
        ("QEMU", &then.qemu, &now.qemu),
        ("guest CPU", &then.guest_cpu, &now.guest_cpu),
    ];
    if let Some((what, then, now)) = facts.iter().find(|(_, then, now)| then != now) {
        let fix = "their numbers cannot be mixed, so start a new run";
        return Err(Error::Input(format!(
            "the run began with the {what} \"{then}\", and here it is \"{now}\": {fix}"
        )));
    }
    let mut lab = Lab::new(cache, hypervisor, plan, header.tag.clone(), false)?;
    if let Some((name, _)) =
        lab.inputs().iter().find(|(name, now)| header.inputs.get(*name).is_some_and(|then| then != *now))
    {
        return Err(Error::Input(format!(
            "{name} has changed since the run began; put it back, or start a new run"
        )));
    }
    for KernelRecord { spec, identity } in &header.kernels {
        let kernel =
            Kernel::find(cache, identity)?.map_or_else(|| kernel::resolve(cache, spec, false), Ok)?;
        if (&kernel.identity.key, &kernel.identity.sha256) != (&identity.key, &identity.sha256) {
            return Err(Error::Input(format!(
                "the run's kernel `{}` ({}) has left the cache, and its source now gives another; start a new run",
                spec.name, identity.origin
            )));
        }
        lab.kernels.insert(spec.clone(), kernel);
    }
    match plan.kernels().into_iter().find(|spec| !lab.kernels.contains_key(spec)) {
        Some(spec) => Err(Error::Input(format!(
            "the run has no record of its kernel `{}`, so it cannot go on",
            spec.name
        ))),
        None => Ok(lab),
    }
}

pub fn history(run: &store::Run) -> Result<History> {
    let mut history = History::new(run.header.plan.cells.len());
    for trial in run.trials()? {
        history.add(trial?);
    }
    Ok(history)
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
        let (round, owed) = match history.next(plan, limits) {
            Next::Round(round, cells) => (round, cells),
            end => return Ok(end),
        };
        let batches = batches::batches(plan, &owed.keys().copied().collect(), host::free_memory());
        for (number, cells) in batches.iter().enumerate() {
            // All of a batch run the same tests, so that their turns line up.
            let tests: history::Tests = cells.iter().flat_map(|cell| owed[cell].iter().cloned()).collect();
            let wanted = |workload: &str, test: &str| tests.contains(&(workload.to_owned(), test.to_owned()));
            let entrant = |&index: &usize| {
                let (cell, logs) = (&plan.cells[index], writer.log_folder(round, index)?);
                Ok(Entrant {
                    cell,
                    steps: trial::steps(plan, &cell.settings, &wanted),
                    logs: writer.run.folder.join(&logs),
                    trial: Trial {
                        cell: index,
                        round,
                        batch: history.last_batch + 1,
                        logs,
                        ..Trial::default()
                    },
                })
            };
            let part = if batches.len() > 1 {
                format!(", part {} of {}", number + 1, batches.len())
            } else {
                String::new()
            };
            let trials = trial::run_batch(
                lab,
                cells.iter().map(entrant).collect::<Result<_>>()?,
                &format!("round {round}{part}"),
            )?;
            writer.add_trials(&trials)?;
            trials.into_iter().for_each(|trial| history.add(trial));
        }
        let more = matches!(history.next(plan, limits), Next::Round(..));
        (lab.cache.events)(Event::RoundStored { round, more });
    }
}
