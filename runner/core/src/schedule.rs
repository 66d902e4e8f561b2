//! Which samples a trial takes, and in what order.

pub use crate::matrix::samples::{Tally, tallies};
pub use crate::workload::{Case, Purpose, Step, SuiteRequest, SuiteRequests};

use crate::matrix::samples::repeated_steps;
use crate::matrix::{Plan, Settings};
use crate::profile::Method;
use crate::record::CaptureKind;
use crate::units::{Bytes, MIB};
use std::collections::BTreeSet;

/// The packets of a larger file would not fit in a recording.
const LARGEST_CAPTURED: Bytes = Bytes(16 * MIB);

/// `wanted` takes the names of a workload and of a test.
pub fn steps<'a>(plan: &Plan, settings: &'a Settings, wanted: &dyn Fn(&str, &str) -> bool) -> Vec<Step<'a>> {
    steps_at(plan, settings, wanted, None)
}

/// With a `point`, only the samples of that file and record size are taken, after all the warm-ups.
pub fn steps_at<'a>(
    plan: &Plan,
    settings: &'a Settings,
    wanted: &dyn Fn(&str, &str) -> bool,
    point: Option<(Option<Bytes>, Option<Bytes>)>,
) -> Vec<Step<'a>> {
    let each_turn = |(step, turns): (Step<'a>, u32)| {
        (1..=turns).map(move |turn| Step { turn: step.turn.map(|_| turn), ..step.clone() })
    };
    repeated_steps(plan, settings, wanted, point).into_iter().flat_map(each_turn).collect()
}

/// Puts the runs that are asked of a suite in place of its usual ones.
pub fn with_requests<'a>(steps: Vec<Step<'a>>, requests: &SuiteRequests) -> Vec<Step<'a>> {
    let runs_of = |step: Step<'a>| match requests.get(&step.workload.name) {
        None => vec![step],
        Some(own) => {
            let runs = own.iter().flat_map(|request| (0..request.times).map(|_| request.cases.clone()));
            let runs = runs.zip(1..).filter(|_| step.turn == Some(1));
            runs.map(|(asked, turn)| Step { asked, turn: Some(turn), ..step.clone() }).collect()
        }
    };
    steps.into_iter().flat_map(runs_of).collect()
}

/// The first sample of each judged test at each size, less those for which `prefers` has another of that test.
fn firsts<'a>(steps: &[Step<'a>], prefers: impl Fn(Case, Case) -> bool) -> Vec<Step<'a>> {
    let is_first =
        |step: &&Step| step.judged && step.turn == Some(1) && step.workload.kind.procedure().is_none();
    let firsts = Vec::from_iter(steps.iter().filter(is_first));
    let is_beaten = |step: &Step| {
        let test = |step: &Step| (step.workload_index, step.case.test);
        firsts.iter().any(|other| test(other) == test(step) && prefers(other.case, step.case))
    };
    firsts.iter().copied().filter(|step| !is_beaten(step)).cloned().collect()
}

fn is_larger(one: Case, other: Case) -> bool {
    (one.size, one.record) > (other.size, other.record)
}

/// Adds the samples that a profiler needs for itself. They come last, so that nothing of it is left in a timed one.
pub fn with_profiling(mut steps: Vec<Step>, method: Option<Method>) -> Vec<Step> {
    let own = match method {
        None | Some(Method::Counting) => Vec::new(),
        Some(Method::CountingApart) => firsts(&steps, |_, _| false),
        // A small file is done between two looks at the call chain.
        Some(Method::Sampling(_)) => firsts(&steps, is_larger),
    };
    steps.extend(own.into_iter().map(|step| Step { purpose: Purpose::Profile, ..step }));
    steps
}

/// In place of timed `steps`: their warm-ups, and one sample of each judged test, at the largest size that fits.
pub fn for_capture<'a>(mut steps: Vec<Step<'a>>, kinds: &BTreeSet<CaptureKind>) -> Vec<Step<'a>> {
    let prefers = |one: Case, other: Case| match other.size > Some(LARGEST_CAPTURED) {
        true => is_larger(other, one),
        false => is_larger(one, other) && one.size <= Some(LARGEST_CAPTURED),
    };
    let chosen = firsts(&steps, prefers);
    let id = |step: &Step| (step.workload_index, step.case, step.turn);
    steps.retain(|step| step.is_warm_up() || chosen.iter().any(|chosen| id(chosen) == id(step)));
    for step in steps.iter_mut().filter(|step| !step.is_warm_up()) {
        step.purpose = Purpose::Capture(kinds.clone());
    }
    steps
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn judged_tests_are_repeated_and_unwanted_ones_left_out() {
        let plan = crate::matrix::tests::plan("judge: [read]");
        let count = |all: bool, test| {
            let steps = steps(&plan, &plan.cells[0].settings, &|_, test| all || test == "read");
            steps.iter().filter(|step| step.turn.is_some() && step.case.test == test).count()
        };
        assert_eq!(
            [count(true, "read"), count(true, "fwrite"), count(false, "read"), count(false, "fwrite")],
            [12, 7, 12, 0]
        );
    }

    #[test]
    fn long_samples_are_repeated_only_when_the_user_asks() {
        let turns = |matrix: &str| -> Vec<Option<u32>> {
            let plan = crate::matrix::tests::plan(&format!("workloads: [stream: {{tests: read}}]\n{matrix}"));
            steps(&plan, &plan.cells[0].settings, &|_, _| true).iter().map(|step| step.turn).collect()
        };
        assert_eq!(turns(""), [None, Some(1)]);
        assert_eq!(turns("repeats: 2"), [None, Some(1), Some(2)]);
    }

    #[test]
    fn least_time_counts_the_pause_of_recorded_samples_only() {
        let plan =
            crate::matrix::tests::plan("workloads: [tcp-stream: {tests: send, duration: 3s, pause: 2s}]");
        let steps = steps(&plan, &plan.cells[0].settings, &|_, _| true);
        assert_eq!(steps.iter().map(|step| step.least_time().as_millis()).collect::<Vec<_>>(), [500, 5000]);
    }

    #[test]
    fn smallest_sizes_get_the_odd_samples_and_so_does_one_that_is_taken_alone() {
        let plan =
            crate::matrix::tests::plan("workloads: [iozone: {sizes: 64K..4M, record: 32K, tests: write}]");
        let turns = |point| {
            let steps = steps_at(&plan, &plan.cells[0].settings, &|_, _| true, point);
            Vec::from_iter(steps.iter().filter_map(|step| step.turn))
        };
        assert_eq!(turns(None), [1, 2, 1, 2, 1, 2, 1, 2, 1, 2, 1, 1]);
        assert_eq!(turns(Some((Some(Bytes(4 << 20)), Some(Bytes(32 << 10))))), [1, 2]);
    }

    #[test]
    fn profilers_and_captures_take_samples_of_their_own_of_the_judged_tests() {
        let plan = crate::matrix::tests::plan(
            "workloads: [iozone: {sizes: [1M, 4M, 64M], record: 32K, tests: [write, read]}]\njudge: read",
        );
        let timed = || steps(&plan, &plan.cells[0].settings, &|_, _| true);
        let own = |steps: Vec<Step>| {
            let own = steps.iter().filter(|step| step.purpose != Purpose::Timing);
            Vec::from_iter(own.map(Step::to_string)).join(", ").replace("\"read\" of ", "")
        };
        assert_eq!(own(with_profiling(timed(), Some(Method::Counting))), "");
        assert_eq!(own(with_profiling(timed(), Some(Method::CountingApart))), "1M, 4M, 64M");
        assert_eq!(own(with_profiling(timed(), Some(Method::Sampling(Default::default())))), "64M");
        let captured = for_capture(timed(), &[CaptureKind::Pcap].into());
        assert_eq!(captured.iter().filter(|step| !step.is_warm_up()).count(), 1);
        assert_eq!(own(captured), "4M");
    }

    #[test]
    fn test_on_a_kept_mount_always_follows_the_judged_tests_before_it() {
        let tests = |workload: &str, last: &str| {
            let plan = crate::matrix::tests::plan(&format!("repeats: 1\nworkloads: [{workload}"));
            let steps = steps(&plan, &plan.cells[0].settings, &|_, test| test == last);
            Vec::from_iter(steps.iter().filter(|step| !step.is_warm_up()).map(|step| step.case.test))
        };
        assert_eq!(tests("tree: {remount: false}]", "read"), ["unpack", "walk", "read"]);
        assert_eq!(tests("tree: {remount: false}]\njudge: [walk, read]", "read"), ["walk", "read"]);
        assert_eq!(tests("tree: {remount: false}]\njudge: [walk]", "read"), ["read"]);
        assert_eq!(tests("tree]", "read"), ["read"]);
        assert_eq!(tests("applications: {remount: false}]", "find"), ["find"]);
    }
}
