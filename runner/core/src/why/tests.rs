//! Made-up profiles and samples, and what must be said of them.

use super::*;
use crate::analysis::Summary;
use crate::metric::Divisor;
use crate::record::Profile;
use crate::record::{Sample, TestProfile, Times, Trial};

/// A function's name, its subsystem, and its instructions a byte.
type Work<'a> = &'a [(&'a str, &'a str, f64)];
type Figures<'a> = &'a [(&'a str, f64)];

const USUAL: Work = &[
    ("copy_user", "memory copies", 2.0),
    ("tcp_ack", "network stack", 3.0),
    ("schedule", "scheduler and timers", 1.0),
];
const WORK: f64 = 1e6;

/// Each subsystem's functions wander together by up to `noise`.
fn profile(sides: [Work; 2], noise: f64, random: &mut fastrand::Rng) -> Profile {
    let mut profile = Profile::default();
    for (side, functions) in Role::ALL.into_iter().zip(sides) {
        let (first, mut wander) = (profile.functions.len(), BTreeMap::new());
        profile
            .functions
            .extend(functions.iter().map(|(name, group, _)| ((*name).to_owned(), (*group).to_owned())));
        profile.ran.insert(side, (first..profile.functions.len()).collect());
        #[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss)]
        let count = |(_, group, rate): &(&str, &str, f64)| {
            (rate
                * WORK
                * *wander
                    .entry(group.to_string())
                    .or_insert_with(|| 1.0 + noise * (random.f64() - random.f64()))) as u64
        };
        profile.tests.push(TestProfile {
            workload: "iozone".into(),
            test: "read".into(),
            size: None,
            record: None,
            side,
            work: WORK,
            per: Divisor::Byte,
            chains: (first..profile.functions.len()).map(|place| vec![place]).collect(),
            counts: functions.iter().map(count).collect(),
        });
    }
    profile
}

struct Cells<'a> {
    /// By cell and then by side.
    work: [[Work<'a>; 2]; 2],
    figures: [Figures<'a>; 2],
    captures: [Option<Capture>; 2],
    differs_only_in: Option<Role>,
    verdict: Verdict,
    boots: u32,
    noise: f64,
    seed: u64,
}

const ALIKE: Cells = Cells {
    work: [[USUAL; 2]; 2],
    figures: [QUICK; 2],
    captures: [None, None],
    differs_only_in: None,
    verdict: Verdict::Undecided,
    boots: 3,
    noise: 0.01,
    seed: 1,
};

/// Both sides are busy for half of the second that 100 calls take.
const QUICK: Figures = &[
    ("elapsed", 1.0),
    ("cpu.client", 0.5),
    ("cpu.server", 0.5),
    ("rpc.client.READ", 100.0),
    ("rtt.client.READ", 0.008),
    ("queue.client.READ", 0.001),
];

impl Cells<'_> {
    /// Each cell's figures are laid over [`QUICK`].
    fn explain(self) -> Explanation {
        let (plan, mut summary) = (crate::matrix::tests::plan(""), Summary::empty(2, &[]));
        for (cell, round) in (1..=self.boots).flat_map(|round| [(0, round), (1, round)]) {
            let mut sample =
                Sample { workload: "iozone".into(), test: "read".into(), turn: 1, ..Sample::default() };
            sample
                .metrics
                .extend(QUICK.iter().chain(self.figures[cell]).map(|(name, value)| ((*name).into(), *value)));
            let speed = 1.0 / sample.metrics[&"elapsed".into()];
            sample.metrics.extend([("throughput".into(), speed), ("rpc.client.calls".into(), 1.0)]);
            summary.add(Trial { cell, round, samples: vec![sample], ..Trial::default() });
        }
        let mut random = fastrand::Rng::with_seed(self.seed);
        let pair = PairRecords {
            series: [0, 1].map(|cell| summary.cells[cell].workloads[0].series().next().unwrap().2),
            settings: [Some(&plan.cells[0].settings); 2],
            differs_only_in: self.differs_only_in,
            profiles: self.work.map(|work| {
                (0..self.boots).map(|_| IndexedProfile::of(profile(work, self.noise, &mut random))).collect()
            }),
            captures: self.captures,
        };
        ComparedTest {
            workload: "iozone",
            test: "read",
            size: None,
            metric: "throughput".into(),
            verdict: self.verdict,
            pairs: vec![pair],
        }
        .explain()
    }
}

fn names(side: &SideChange) -> [Vec<&str>; 2] {
    [
        side.groups.iter().map(|it| it.name.as_str()).collect(),
        side.functions.iter().map(|it| it.name.as_str()).collect(),
    ]
}

#[test]
fn extra_work_is_put_on_its_side_subsystem_and_function_after_three_boots() {
    let slower = [USUAL, &[("nfsd_splice_read", "nfsd", 2.2)]].concat();
    let work = [[USUAL; 2], [USUAL, &slower]];
    let found = Cells { work, ..ALIKE }.explain();
    let server = &found.sides[&Role::Server];
    assert_eq!((found.side, names(server)), (Some(Role::Server), [vec!["nfsd"], vec!["nfsd_splice_read"]]));
    assert_eq!([server.total.baseline, server.total.cell].map(|rate| (rate * 10.0).round()), [50.0, 72.0]);
    assert_eq!(server.functions[0].only, Some(Only::Cell));
    assert!(found.sides[&Role::Client].groups.is_empty() && found.waiting.is_none());
    let early = Cells { work, boots: 2, ..ALIKE }.explain();
    assert_eq!((early.side, early.sides[&Role::Server].has_enough_boots), (None, false));
}

#[test]
fn work_that_goes_the_other_way_is_no_cause_and_a_little_work_is_called_slight() {
    let (less, more) = (&USUAL[..1], &[USUAL, &[("nfsd_read", "nfsd", 0.3)]].concat());
    let side = |work, verdict| Cells { work: [[USUAL; 2], work], verdict, ..ALIKE }.explain().side;
    assert_eq!(side([less, more], Verdict::Regression), Some(Role::Server));
    assert_eq!(side([less, more], Verdict::Improvement), Some(Role::Client));
    assert_eq!(side([less, USUAL], Verdict::Regression), None);
    let is_slight = |seconds: f64| {
        let (work, figures) = ([[USUAL; 2], [USUAL, more]], [QUICK, &[("elapsed", seconds)]]);
        Cells { work, figures, verdict: Verdict::Regression, ..ALIKE }.explain().is_slight
    };
    assert_eq!([1.1, 3.0].map(is_slight), [false, true]);
}

#[test]
fn scheduler_is_shown_apart_and_never_named() {
    let busier = [&USUAL[..2], &[("schedule", "scheduler and timers", 9.0)]].concat();
    let found = Cells { work: [[USUAL; 2], [&busier, USUAL]], ..ALIKE }.explain();
    assert_eq!((found.side, found.sides[&Role::Client].apart[0].estimate.cell.round()), (None, 9.0));
}

#[test]
fn like_cells_seldom_have_anything_named() {
    let groups = ["nfsd", "RPC", "network stack", "NIC driver", "memory copies", "locks", "other", "crypto"];
    let work = groups.map(|group| (group, group, 1.0));
    for noise in [0.02, 0.1, 0.5] {
        let names = |seed: &u64| {
            Cells { work: [[&work; 2]; 2], noise, seed: *seed, ..ALIKE }.explain().names_something()
        };
        let alarms = (0..200).filter(names).count();
        assert!(alarms <= 14, "{alarms} of 200 with a noise of {noise}");
    }
}

#[test]
fn renamed_inlined_and_regrouped_functions_are_not_named() {
    let (mm, other) = ("memory management", "other");
    let before = [
        ("get_page", mm, 3.0),
        ("helper", mm, 2.0),
        ("caller", mm, 1.0),
        ("real", mm, 1.0),
        ("plain", other, 4.0),
    ];
    let after = [("get_folio", mm, 3.1), ("caller", mm, 2.9), ("real", mm, 2.0), ("plain", mm, 4.0)];
    // The server may still have the old names, or have the new ones already.
    for server in [USUAL, &before, &after] {
        let found = Cells { work: [[&before, server], [&after, server]], ..ALIKE }.explain();
        assert_eq!(names(&found.sides[&Role::Client]), [vec![mm], vec!["real"]]);
    }
}

const IDLER: Figures = &[("elapsed", 4.0), ("cpu.client", 0.13), ("cpu.server", 0.13)];

fn waiting(more: Figures, cells: Cells) -> (Wait, Option<WaitPlace>, Option<Role>) {
    let found = Cells { figures: [QUICK, &[IDLER, more].concat()], ..cells }.explain();
    let waiting = found.waiting.unwrap();
    (waiting.kind, waiting.place, found.side)
}

#[test]
fn time_without_work_is_waiting_for_more_calls_for_longer_ones_or_between_them() {
    let (server, longer) = (Some(Role::Server), &[("rtt.client.READ", 0.038)]);
    assert_eq!(waiting(&[("rpc.client.READ", 400.0)], ALIKE), (Wait::CallCount, None, None));
    assert_eq!(waiting(longer, ALIKE), (Wait::CallTime, Some(WaitPlace::RoundTrip), None));
    assert_eq!(waiting(longer, Cells { differs_only_in: server, ..ALIKE }).2, server);
    assert_eq!(waiting(longer, Cells { differs_only_in: Some(Role::Client), ..ALIKE }).2, None);
    assert_eq!(
        waiting(&[("queue.client.READ", 0.031)], ALIKE),
        (Wait::CallTime, Some(WaitPlace::Queue), Some(Role::Client))
    );
    assert_eq!(waiting(&[], ALIKE), (Wait::BetweenCalls, None, Some(Role::Client)));
}

#[test]
fn slightly_longer_calls_are_waiting_in_the_server_on_the_simulated_clock_alone() {
    let longer = [("elapsed", 1.06), ("cpu.client", 0.47), ("cpu.server", 0.47), ("rtt.client.READ", 0.0086)];
    let side_on = |clock: Figures| {
        let figures = [[QUICK, clock].concat(), [QUICK, clock, &longer].concat()];
        let (differs_only_in, verdict) = (Some(Role::Server), Verdict::Regression);
        Cells { figures: [&figures[0], &figures[1]], differs_only_in, verdict, ..ALIKE }.explain().side
    };
    assert_eq!([side_on(&[]), side_on(&[("cost.client", 6.0)])], [None, Some(Role::Server)]);

    // A millisecond more in all is within the rounding of the client's counters.
    let brief = |elapsed| {
        [QUICK, &[("cost.client", 6.0), ("elapsed", elapsed), ("cpu.client", 0.0), ("cpu.server", 0.0)]]
            .concat()
    };
    let figures = [brief(0.017), brief(0.018)];
    let found =
        Cells { figures: [&figures[0], &figures[1]], verdict: Verdict::Regression, ..ALIKE }.explain();
    assert_eq!(found.waiting, None);
}

/// As with more readahead on a long link. Each wake-up keeps an emulated CPU busy for a while, on both sides.
#[test]
fn gain_from_calls_that_overlap_is_less_waiting_though_both_sides_are_busy_for_less_time() {
    let one_by_one = [("elapsed", 2.0), ("cpu.client", 0.35), ("cpu.server", 0.35)];
    let overlapping = [("elapsed", 1.0), ("cpu.client", 0.4), ("cpu.server", 0.4)];
    let found = Cells { figures: [&one_by_one, &overlapping], ..ALIKE }.explain();
    let Waiting { is_slower, kind, in_flight, .. } = found.waiting.unwrap();
    assert_eq!((is_slower, kind), (false, Wait::BetweenCalls));
    assert_eq!(in_flight.map(|calls| format!("{calls:.2}")), ["0.45", "0.90"]);
}

#[test]
fn operation_that_takes_the_place_of_another_is_not_more_calls() {
    let instead = |calls, round_trip| {
        let new = [
            ("rpc.client.READ_PLUS", calls),
            ("rtt.client.READ_PLUS", round_trip),
            ("queue.client.READ_PLUS", 0.001),
        ];
        let figures = [QUICK, &[IDLER, &[("rpc.client.READ", 0.0)], &new].concat()];
        let waiting = Cells { figures, ..ALIKE }.explain().waiting.unwrap();
        (waiting.kind, waiting.calls.map(|calls| (calls.operation, calls.count)))
    };
    let pooled = |calls| Some(("READ or READ_PLUS".to_owned(), [100.0, calls]));
    assert_eq!(instead(100.0, 0.038), (Wait::CallTime, pooled(100.0)));
    assert_eq!(instead(400.0, 0.008), (Wait::CallCount, pooled(400.0)));
    assert_eq!(instead(100.0, 0.008), (Wait::BetweenCalls, None));
}

#[test]
fn time_during_which_a_cpu_is_busy_is_not_waiting_though_its_instructions_are_the_same() {
    let spinning =
        [("elapsed", 4.0), ("cpu.client", 0.125), ("cpu.server", 0.87), ("rtt.client.READ", 0.038)];
    assert!(!Cells { figures: [QUICK, &spinning], ..ALIKE }.explain().names_something());
}

#[test]
fn traces_tell_the_server_from_the_network_and_list_the_tracepoints_that_differ() {
    let capture = |network: f64, server: f64, events: u64| {
        let [queue, network, server] =
            [0.001, network, server].map(|it| Times { mean: it, p50: it, p90: it, p99: it });
        Some(Capture {
            latencies: [("READ".into(), CallTimes { calls: 100, queue, network, server: Some(server) })]
                .into(),
            events: [(Role::Server, [("svc_defer".into(), events), ("nfsd_read_start".into(), 100)].into())]
                .into(),
            ..Capture::default()
        })
    };
    let traced = |network, server| Cells {
        captures: [capture(0.004, 0.004, 1), capture(network, server, 9)],
        ..ALIKE
    };
    let longer = &[("rtt.client.READ", 0.038)];
    assert_eq!(
        waiting(longer, traced(0.02, 0.018)),
        (Wait::CallTime, Some(WaitPlace::Server), Some(Role::Server))
    );
    assert_eq!(waiting(longer, traced(0.034, 0.004)), (Wait::CallTime, Some(WaitPlace::Network), None));
    // A server that is a little slower can hold up a hundred calls by that much, but one that was very quick cannot.
    assert_eq!(waiting(longer, traced(0.033, 0.0055)).1, Some(WaitPlace::RoundTrip));
    let quick = Cells { captures: [capture(0.008, 0.00005, 1), capture(0.038, 0.0001, 1)], ..ALIKE };
    assert_eq!(waiting(longer, quick).1, Some(WaitPlace::Network));
    // Slower calls of another operation hold the threads too.
    let mut behind_commits = traced(0.034, 0.004);
    for (cell, in_server) in behind_commits.captures.iter_mut().flatten().zip([0.001, 0.002]) {
        let times = capture(0.004, in_server, 1).unwrap().latencies["READ"].clone();
        cell.latencies.insert("COMMIT".into(), times);
    }
    assert_eq!(waiting(longer, behind_commits).1, Some(WaitPlace::RoundTrip));
    // One stall in the baseline gives it the higher mean, though most calls are slower in the other cell.
    let mut stalled = traced(0.033, 0.0055);
    stalled.captures[0].as_mut().unwrap().latencies.get_mut("READ").unwrap().server.as_mut().unwrap().mean =
        0.006;
    assert_eq!(waiting(longer, stalled).1, Some(WaitPlace::RoundTrip));
    let event = EventChange { side: Role::Server, name: "svc_defer".into(), baseline: 1, cell: 9 };
    assert_eq!(traced(0.004, 0.004).explain().tracepoints, [event]);
}

#[test]
fn folded_stacks_sum_the_boots_and_put_a_counted_function_under_its_subsystem() {
    let (profile, mut lines) =
        (profile([&USUAL[..1], &[]], 0.0, &mut fastrand::Rng::with_seed(1)), BTreeMap::new());
    (0..2).for_each(|_| flame::fold(&profile, |_, _| true, &mut lines));
    assert_eq!(lines, [("client;iozone read;memory copies;copy_user".into(), 4_000_000)].into());
}
