//! Which samples a trial takes, and in what order.

use crate::matrix::{Count, Kind, Plan, Settings, Workload};
use crate::units::{Bytes, MIB};
use kmatrix_protocol::IozoneTest;

/// With `repeats: auto`, a judged test has at least this many samples in a trial, over all its sizes.
const SAMPLES_A_TEST: usize = 12;
/// Larger files take long enough to average the host's noise for themselves.
const SHORT: u64 = 16 * MIB;

/// One test of a workload, at one size.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Case {
    Iozone { test: IozoneTest, size: Bytes, record: Bytes, direct: bool },
}

impl Case {
    pub fn test(&self) -> &'static str {
        match self {
            Self::Iozone { test, .. } => test.name(),
        }
    }

    pub fn size_and_record(&self) -> (Option<Bytes>, Option<Bytes>) {
        match *self {
            Self::Iozone { size, record, .. } => (Some(size), Some(record)),
        }
    }

    fn is_short(&self) -> bool {
        match self {
            Self::Iozone { size, .. } => size.0 <= SHORT,
        }
    }
}

#[derive(Debug, Clone)]
pub struct Step<'a> {
    pub workload: &'a Workload,
    pub case: Case,
    /// `None` for a warm-up, which is not recorded.
    pub turn: Option<u32>,
    pub judged: bool,
}

impl std::fmt::Display for Step<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "\"{}\"", self.case.test())?;
        self.case.size_and_record().0.map_or(Ok(()), |size| write!(f, " of {size}"))
    }
}

fn cases(workload: &Workload) -> Vec<Case> {
    match &workload.kind {
        Kind::Iozone(iozone) => {
            let at = |&(size, record): &(Bytes, Bytes)| {
                iozone.tests.iter().map(move |&test| Case::Iozone {
                    test,
                    size,
                    record,
                    direct: iozone.direct,
                })
            };
            iozone.points.iter().flat_map(at).collect()
        }
    }
}

/// A guest's first use of any code or memory is slow, above all under emulation. So each test runs
/// once, small, before anything counts, and the first runs once more, large.
fn warm_ups(cases: &[Case]) -> Vec<Case> {
    let shrunk = |case: &Case, limit: u64| match *case {
        Case::Iozone { test, size, record, direct } => {
            let records = (limit / record.0).clamp(1, 1024);
            Case::Iozone { test, size: size.min(Bytes(records * record.0)), record, direct }
        }
    };
    let mut tests: Vec<Case> = Vec::new();
    for case in cases {
        if tests.iter().all(|earlier| earlier.test() != case.test()) {
            tests.push(shrunk(case, MIB / 4));
        }
    }
    let largest = cases.iter().rfind(|case| Some(case.test()) == cases.first().map(Case::test));
    largest.map(|case| shrunk(case, SHORT / 2)).into_iter().chain(tests).collect()
}

/// The first round runs every test, and later ones only those that are `judged`.
pub fn steps<'a>(plan: &Plan, settings: &'a Settings, first_round: bool) -> Vec<Step<'a>> {
    let mut steps = Vec::new();
    for workload in &settings.workloads {
        let judged = |case: &Case| plan.judges(&workload.name, case.test());
        let cases: Vec<Case> =
            cases(workload).into_iter().filter(|case| first_round || judged(case)).collect();
        let step = |case: Case, turn: Option<u32>| Step { workload, case, turn, judged: judged(&case) };
        steps.extend(warm_ups(&cases).into_iter().map(|case| step(case, None)));
        for case in &cases {
            let sizes = cases.iter().filter(|other| other.test() == case.test()).count();
            let turns = match plan.repeats {
                _ if !judged(case) => 1,
                Count::Fixed(turns) => turns,
                Count::Auto if case.is_short() => SAMPLES_A_TEST.div_ceil(sizes).try_into().unwrap_or(1),
                Count::Auto => 1,
            };
            steps.extend((1..=turns).map(|turn| step(*case, Some(turn))));
        }
    }
    steps
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn judged_tests_are_repeated_and_alone_come_back_in_later_rounds() {
        let plan = crate::matrix::tests::plan("judge: [read]");
        let count = |first_round, test| {
            let steps = steps(&plan, &plan.cells[0].settings, first_round);
            steps.iter().filter(|step| step.turn.is_some() && step.case.test() == test).count()
        };
        assert_eq!(
            [count(true, "read"), count(true, "fwrite"), count(false, "read"), count(false, "fwrite")],
            [14, 7, 14, 0]
        );
    }
}
