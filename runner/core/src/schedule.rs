//! Which samples a trial takes, and in what order.

use crate::matrix::{
    Command, Count, FileTest, Fio, Kind, Metadata, Plan, Settings, Stream, StreamTest, Tcp, Workload,
    operation_name,
};
use crate::units::{Bytes, MIB};
use kmatrix_protocol::Operation;
use std::time::Duration;

/// With `repeats: auto`, a judged test of short samples has at least this many in a trial, over all its sizes.
const SAMPLES_A_TEST: usize = 12;
/// Longer runs average the host's noise for themselves.
const SHORT_TIME: Duration = Duration::from_millis(500);

/// One test of a workload, at one size.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Case<'a> {
    File { test: FileTest, size: Bytes, record: Bytes, direct: bool },
    Stream { test: StreamTest, size: Bytes, record: Bytes, duration: Duration, settings: &'a Stream },
    Metadata { operation: Operation, files: u32, settings: &'a Metadata },
    Tcp { sends: bool, duration: Duration, settings: &'a Tcp },
    Fio(&'a Fio),
    Command(&'a Command),
}

impl Case<'_> {
    pub fn test(&self) -> &'static str {
        match *self {
            Self::File { test, .. } => test.name(),
            Self::Stream { test, .. } => test.name(),
            Self::Metadata { operation, .. } => operation_name(operation),
            Self::Tcp { sends, .. } => Tcp::test_name(sends),
            Self::Fio(_) => Fio::TEST,
            Self::Command(_) => Command::TEST,
        }
    }

    pub fn size_and_record(&self) -> (Option<Bytes>, Option<Bytes>) {
        match *self {
            Self::File { size, record, .. } | Self::Stream { size, record, .. } => (Some(size), Some(record)),
            Self::Metadata { settings, .. } => (Some(settings.size), None),
            Self::Tcp { .. } | Self::Fio(_) | Self::Command(_) => (None, None),
        }
    }

    fn is_short(&self, short_file: u64) -> bool {
        match *self {
            Self::File { size, .. } => size.0 <= short_file,
            Self::Stream { duration, .. } | Self::Tcp { duration, .. } => duration <= SHORT_TIME,
            Self::Metadata { files, .. } => files <= 100,
            Self::Fio(_) | Self::Command(_) => false,
        }
    }

    /// A brief version, if it has one. A file has about `limit` bytes.
    fn brief(mut self, limit: u64) -> Option<Self> {
        match &mut self {
            Self::File { size, record, .. } => {
                *size = Bytes((limit / record.0).clamp(1, 1024) * record.0).min(*size)
            }
            Self::Stream { duration, .. } | Self::Tcp { duration, .. } => {
                *duration = SHORT_TIME.min(*duration)
            }
            Self::Metadata { files, .. } => *files = 20.min(*files),
            Self::Command(command) if command.warm_up => {}
            // fio has already run once, to lay out its files.
            Self::Fio(_) | Self::Command(_) => return None,
        }
        Some(self)
    }
}

#[derive(Debug, Clone)]
pub struct Step<'a> {
    pub workload: &'a Workload,
    pub case: Case<'a>,
    /// `None` for a warm-up, which is not recorded.
    pub turn: Option<u32>,
    pub judged: bool,
    pub is_short: bool,
}

impl Step<'_> {
    /// What it takes on any host.
    pub fn least_time(&self) -> Duration {
        let own = if let Case::Stream { duration, .. } | Case::Tcp { duration, .. } = self.case {
            duration
        } else {
            Duration::ZERO
        };
        own + self.turn.map_or(Duration::ZERO, |_| self.workload.pause.0)
    }
}

impl std::fmt::Display for Step<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "\"{}\"", self.case.test())?;
        match self.case.size_and_record().0 {
            Some(size) => write!(f, " of {size}"),
            None => write!(f, " of {}", self.workload.name),
        }
    }
}

fn cases(workload: &Workload) -> Vec<Case<'_>> {
    let mut cases = Vec::new();
    match &workload.kind {
        Kind::Files(suite) => {
            for (sweep, &(size, record)) in
                suite.sweeps.iter().flat_map(|sweep| sweep.points.iter().map(move |point| (sweep, point)))
            {
                cases.extend(sweep.tests.iter().map(|&test| Case::File {
                    test,
                    size,
                    record,
                    direct: suite.direct,
                }));
            }
        }
        Kind::Stream(settings) => {
            for &(size, record) in &settings.points {
                cases.extend(settings.tests.iter().map(|&test| Case::Stream {
                    test,
                    size,
                    record,
                    duration: settings.duration.0,
                    settings,
                }));
            }
        }
        Kind::Metadata(settings) => cases.extend(settings.tests.iter().map(|&operation| Case::Metadata {
            operation,
            files: settings.files,
            settings,
        })),
        Kind::Tcp(settings) => cases.extend(settings.sends.iter().map(|&sends| Case::Tcp {
            sends,
            duration: settings.duration.0,
            settings,
        })),
        Kind::Fio(fio) => cases.push(Case::Fio(fio)),
        Kind::Command(command) => cases.push(Case::Command(command)),
    }
    cases
}

/// A guest's first use of any code or memory is slow, above all under emulation. So each test runs
/// once, briefly, before anything counts, and before that a file suite's first test runs at a larger size.
fn warm_ups<'a>(cases: &[Case<'a>], short_file: u64) -> Vec<Case<'a>> {
    let mut tests: Vec<Case> = Vec::new();
    for case in cases {
        if tests.iter().all(|earlier| earlier.test() != case.test()) {
            tests.extend(case.brief(MIB / 4));
        }
    }
    let largest = cases.iter().rfind(|case| {
        matches!(case, Case::File { .. }) && Some(case.test()) == cases.first().map(Case::test)
    });
    let large =
        largest.and_then(|case| case.brief(short_file / 2)).filter(|large| Some(large) != tests.first());
    large.into_iter().chain(tests).collect()
}

/// `wanted` takes the names of a workload and of a test.
pub fn steps<'a>(plan: &Plan, settings: &'a Settings, wanted: &dyn Fn(&str, &str) -> bool) -> Vec<Step<'a>> {
    let (mut steps, short_file) = (Vec::new(), plan.short_file.0);
    for workload in &settings.workloads {
        let judged = |case: &Case| plan.judges(&workload.name, case.test());
        let cases: Vec<Case> =
            cases(workload).into_iter().filter(|case| wanted(&workload.name, case.test())).collect();
        let step = |case: Case<'a>, turn: Option<u32>| Step {
            workload,
            case,
            turn,
            judged: judged(&case),
            is_short: case.is_short(short_file),
        };
        steps.extend(warm_ups(&cases, short_file).into_iter().map(|case| step(case, None)));
        for case in &cases {
            let sizes = cases.iter().filter(|other| other.test() == case.test()).count();
            let turns = match plan.repeats {
                _ if !judged(case) => 1,
                Count::Fixed(turns) => turns,
                Count::Auto if case.is_short(short_file) => {
                    SAMPLES_A_TEST.div_ceil(sizes).try_into().unwrap_or(1)
                }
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
    fn judged_tests_are_repeated_and_unwanted_ones_left_out() {
        let plan = crate::matrix::tests::plan("judge: [read]");
        let count = |all: bool, test| {
            let steps = steps(&plan, &plan.cells[0].settings, &|_, test| all || test == "read");
            steps.iter().filter(|step| step.turn.is_some() && step.case.test() == test).count()
        };
        assert_eq!(
            [count(true, "read"), count(true, "fwrite"), count(false, "read"), count(false, "fwrite")],
            [14, 7, 14, 0]
        );
    }
}
