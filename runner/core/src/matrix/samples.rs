//! How many samples a plan asks of each test.

use super::{Count, Plan, Settings, Until};
use crate::units::Bytes;
use crate::workload::{Case, Purpose, Step};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

/// With `repeats: auto`, a judged test of short samples has this many in a trial, over all its sizes. On the real
/// clock they average out the host's noise. On the simulated one that is the most, and they end as soon as they agree.
const SAMPLES_A_TEST: usize = 12;
const SIMULATED_SAMPLES_A_TEST: usize = 7;
/// A trial of so few tests spends its time on the boot, and takes all its samples.
const FEW_TESTS: usize = 2;

/// Each step once, with how often it is taken.
pub(crate) fn repeated_steps<'a>(
    plan: &Plan,
    settings: &'a Settings,
    wanted: &dyn Fn(&str, &str) -> bool,
    point: Option<(Option<Bytes>, Option<Bytes>)>,
) -> Vec<(Step<'a>, u32)> {
    let tests = settings.workloads.iter().flat_map(|workload| {
        let tests = BTreeSet::from_iter(workload.kind.cases().into_iter().map(|case| case.test));
        tests.into_iter().filter(|test| wanted(&workload.name, test))
    });
    let is_spare = plan.is_simulated()
        && plan.repeats == Count::Auto
        && (tests.count() > FEW_TESTS || plan.until == Until::Best);
    let mut steps = Vec::new();
    for (workload_index, workload) in settings.workloads.iter().enumerate() {
        let mut cases = workload.kind.cases();
        // A kept mount has the caches that earlier tests left. Without those tests, a later round would measure
        // something else than the first did.
        let is_judged = |case: &Case| plan.judges(&workload.name, case.test);
        let last_wanted = cases.iter().rposition(|case| is_judged(case) && wanted(&workload.name, case.test));
        let earlier = last_wanted.filter(|_| !workload.remount && !workload.kind.rehearses()).unwrap_or(0);
        let needed =
            BTreeSet::from_iter(cases[..earlier].iter().filter(|it| is_judged(it)).map(|case| case.test));
        cases.retain(|case| wanted(&workload.name, case.test) || needed.contains(case.test));
        let step_for = |case: Case, turn: Option<u32>| Step {
            workload,
            workload_index,
            case,
            turn,
            judged: plan.judges(&workload.name, case.test),
            is_short: workload.kind.is_short(case, plan.short_file),
            is_spare,
            is_simulated: plan.is_simulated(),
            purpose: Purpose::Timing,
            asked: Default::default(),
        };
        // QEMU's first translation of some code takes no simulated time.
        if !plan.is_simulated() || !workload.remount || workload.kind.warms_its_own_caches() {
            let warm_ups = workload.kind.warm_ups(&cases, plan.short_file);
            steps.extend(warm_ups.into_iter().map(|it| (step_for(it, None), 1)));
        }
        // For each test: how many sizes it has, and how many of those have been taken.
        let mut sizes: BTreeMap<&str, (usize, usize)> = BTreeMap::new();
        cases.iter().for_each(|case| sizes.entry(case.test).or_default().0 += 1);
        for case in cases.iter().filter(|case| point.is_none_or(|point| point == (case.size, case.record))) {
            let (step, (count, taken)) = (step_for(*case, Some(1)), sizes.entry(case.test).or_default());
            let turns = turns(&step, *taken, *count, plan);
            *taken += 1;
            steps.push((step, turns));
        }
    }
    steps
}

/// What the steps of one trial come to.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub samples: u64,
    /// On any host.
    pub least_time: Duration,
}

/// One for each cell. A plan may have far more steps than fit in memory, so they are not listed.
pub fn tallies<'a>(plan: &'a Plan, wanted: &'a dyn Fn(&str, &str) -> bool) -> impl Iterator<Item = Tally> {
    let alike = plan.cells.chunk_by(|one, next| one.settings.workloads == next.settings.workloads);
    alike.flat_map(move |cells| {
        let mut tally = Tally::default();
        for (step, turns) in repeated_steps(plan, &cells[0].settings, wanted, None) {
            tally.samples += if step.is_warm_up() { 0 } else { u64::from(turns) };
            tally.least_time = tally.least_time.saturating_add(step.least_time().saturating_mul(turns));
        }
        std::iter::repeat_n(tally, cells.len())
    })
}

/// How many samples to take of a step, which has this place among so many sizes of its test.
fn turns(step: &Step, place: usize, sizes: usize, plan: &Plan) -> u32 {
    let samples = match plan.repeats {
        _ if !step.judged => return 1,
        Count::Fixed(turns) => return turns,
        // Leads are followed by further boots, and a sample that runs for a set time is long on the simulated clock.
        Count::Auto if !step.is_short || plan.follows_leads() => 1,
        Count::Auto if !plan.is_simulated() => SAMPLES_A_TEST,
        Count::Auto if step.workload.kind.least_time(step).is_zero() => SIMULATED_SAMPLES_A_TEST,
        Count::Auto => 1,
    };
    // They are dealt out in turn, so the first sizes, which are the smallest and cheapest, get the odd ones.
    (place..samples).step_by(sizes).count().max(1).try_into().unwrap_or(1)
}
