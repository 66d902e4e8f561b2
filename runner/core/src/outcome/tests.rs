//! Made-up runs, and the findings that they must come to.

use super::*;
use crate::analysis::Crowding;
use crate::matrix::tests::plan;
use crate::metric::{Headline, work};
use crate::record::check::FindingKind;
use crate::record::{Failure, Limits, Sample, Status, Trial};
use crate::rounds::{Next, PastRounds};
use crate::why::{GroupChange, SideChange, WorkEstimate};

/// Cells 1 and 3 have the new client, and cells 2 and 3 have v4.2.
const CLIENTS: &str = "matrix: {mount.vers: [3, 4.2], client.kernel: [debian-6.1, debian-6.12]}\n\
    metrics: [elapsed, rpc.client.calls, wire.client.rpc_bytes]\nthresholds: {fine_floor: 5%}";

/// `name` is a workload and a test. It makes 10 READDIR calls of 100 bytes in a second, but for what is `changed`.
fn sample(name: &str, changed: &[(&str, f64)]) -> Sample {
    let usual = [
        ("elapsed", 1.0),
        ("rpc.client.calls", 10.0),
        ("rpc.client.READDIR", 10.0),
        ("payload.client.READDIR", 100.0),
        ("wire.client.rpc_bytes", 1000.0),
    ];
    let (workload, test) = name.split_once(' ').unwrap();
    Sample {
        workload: workload.into(),
        test: test.into(),
        metrics: usual.iter().chain(changed).map(|(name, value)| ((*name).into(), *value)).collect(),
        headline: Some(Headline::of(work::ELAPSED.metric()).into()),
        ..Sample::default()
    }
}

fn failed(name: &str, title: &str) -> Sample {
    let failure = Some(Box::new(Failure::new(FailureKind::Error, "client", name, title.into())));
    Sample {
        failure,
        status: Status::Invalid,
        note: title.into(),
        metrics: Default::default(),
        ..sample(name, &[])
    }
}

fn summary(plan: &Plan, samples: impl Fn(usize) -> Vec<Sample>) -> Summary {
    let mut summary = Summary::empty(plan.cells.len(), &plan.metrics);
    for (round, cell) in (1..=14).flat_map(|round| (0..plan.cells.len()).map(move |cell| (round, cell))) {
        summary.add(Trial { cell, round, samples: samples(cell), ..Trial::default() });
    }
    summary
}

/// The status, and then each finding and each change with its kind and its number of symptoms.
fn judged(matrix: &str, samples: impl Fn(usize) -> Vec<Sample>) -> String {
    let plan = plan(matrix);
    let summary = summary(&plan, samples);
    let outcome = Outcome::of_trials(&plan, &summary);
    let findings = outcome.findings.iter().map(|it| format!(", {} × {}", it.kind(), it.symptoms.len()));
    let changes = outcome.changes.iter().map(|it| format!(", changed × {}", it.symptoms.len()));
    format!("{:?}{}", outcome.status, String::from_iter(findings.chain(changes)))
}

fn bytes(factor: f64) -> Vec<(&'static str, f64)> {
    vec![("wire.client.rpc_bytes", 1000.0 * factor), ("payload.client.READDIR", 100.0 * factor)]
}

fn more(operation: &'static str) -> Vec<(&'static str, f64)> {
    vec![("rpc.client.calls", 410.0), (operation, 400.0), ("wire.client.rpc_bytes", 9000.0), ("elapsed", 3.0)]
}

/// What two tests of different workloads have in cell 3.
fn of_two_tests(first: &[(&str, f64)], second: &[(&str, f64)]) -> String {
    judged(CLIENTS, |cell| {
        let [first, second] = [first, second].map(|changed| if cell == 3 { changed } else { &[] });
        vec![sample("folder readdir", first), sample("tree walk", second)]
    })
}

#[test]
fn few_more_bytes_are_one_change_unless_they_cost_something_or_reach_a_tenth() {
    assert_eq!(of_two_tests(&bytes(1.058), &bytes(1.058)), "Clear, changed × 2");
    assert_eq!(of_two_tests(&bytes(1.11), &[]), "Regression, more-bytes × 1");
    assert_eq!(
        of_two_tests(&[bytes(1.058), vec![("elapsed", 1.3)]].concat(), &[]),
        "Regression, more-bytes × 2"
    );
}

#[test]
fn check_tells_a_few_more_bytes_after_two_boots_and_blames_many_more_only_later() {
    let plan = plan(&format!("{CLIENTS}\nuntil: leads"));
    let after_two_boots = |(of_v3, factor): (&[(&str, f64)], f64)| {
        let mut summary = Summary::empty(4, &plan.metrics);
        for (round, cell) in (1..=2).flat_map(|round| (0..4).map(move |cell| (round, cell))) {
            let changed = [&[], of_v3, &[], &bytes(factor)][cell].to_vec();
            let samples = vec![sample("folder readdir", &changed)];
            summary.add(Trial { cell, round, samples, ..Trial::default() });
        }
        let Outcome { status, changes, .. } = Outcome::of_trials(&plan, &summary);
        (status, changes.len())
    };
    assert_eq!(after_two_boots((&[], 1.058)), (RunStatus::Clear, 1));
    assert_eq!(after_two_boots((&[], 1.5)), (RunStatus::Undecided, 0));
    // A verdict on the few bytes would keep the run from following the storm in the other pair.
    assert_eq!(after_two_boots((&more("rpc.client.GETATTR"), 1.058)), (RunStatus::Undecided, 0));
}

#[test]
fn symptoms_are_one_finding_where_they_share_a_test_or_an_operation() {
    let getattr = more("rpc.client.GETATTR");
    assert_eq!(of_two_tests(&getattr, &getattr), "Regression, more-calls × 6");
    assert_eq!(
        of_two_tests(&getattr, &more("rpc.client.LOOKUP")),
        "Regression, more-calls × 3, more-calls × 3"
    );
}

#[test]
fn loss_that_takes_the_new_kernel_on_both_sides_is_one_finding() {
    let kernels = "[debian-6.1, debian-6.12]";
    let matrix = format!("matrix: {{client.kernel: {kernels}, server.kernel: {kernels}}}");
    let slowed = |cell| vec![sample("folder readdir", &[("elapsed", if cell == 3 { 2.0 } else { 1.0 })])];
    assert_eq!(judged(&matrix, slowed), "Regression, slower × 2");
}

#[test]
fn id_is_the_same_whatever_the_size_and_the_kernels_of_a_check() {
    let id = |kernel: &str, calls: f64, has_time: bool| {
        let plan = plan(&CLIENTS.replace("debian-6.12", kernel));
        let changed = [("rpc.client.calls", calls), ("elapsed", if has_time { 99.0 } else { 1.0 })];
        let summary =
            summary(&plan, |cell| vec![sample("folder readdir", if cell == 3 { &changed } else { &[] })]);
        Outcome::of_trials(&plan, &summary).findings[0].id.clone()
    };
    // Users keep ids in files, so this one must never change.
    let hash =
        hex::encode(&<sha2::Sha256 as sha2::Digest>::digest("more-calls\nfolder readdir\nclient\n")[..3]);
    let expected = format!("more-calls-folder-readdir-{hash}");
    assert_eq!([id("debian-6.12", 20.0, false), id("debian-7.2", 400.0, true)], [expected.as_str(); 2]);
}

#[test]
fn failed_test_is_a_finding_only_where_the_baseline_works_and_the_other_tests_are_judged() {
    let failing_in = |cells: &'static [usize]| {
        judged(CLIENTS, move |cell| {
            let wipe = if cells.contains(&cell) {
                failed("wipe run", "exit status 1")
            } else {
                sample("wipe run", &[])
            };
            vec![wipe, sample("folder readdir", &[("elapsed", if cell == 1 { 2.0 } else { 1.0 })])]
        })
    };
    assert_eq!(failing_in(&[1, 3]), "Regression, fails × 1, slower × 1");
    assert_eq!(failing_in(&[0, 1, 2, 3]), "Regression, slower × 1");
    assert_eq!(judged(CLIENTS, |_| vec![failed("wipe run", "exit status 1")]), "Failed");
}

#[test]
fn two_commands_that_fail_with_one_status_are_told_apart() {
    let samples = |cell: usize| {
        let new = if cell % 2 == 1 { failed("new run", "exit status 1") } else { sample("new run", &[]) };
        vec![failed("known run", "exit status 1"), new]
    };
    let plan = plan(CLIENTS);
    let summary = summary(&plan, samples);
    let outcome = Outcome::of_trials(&plan, &summary);
    let [finding] = &outcome.findings[..] else { panic!() };
    assert_eq!((finding.symptoms[0].test(), outcome.failed_cells.len()), (Some(("new", "run")), 4));
}

#[test]
fn test_that_fails_on_one_side_is_tried_again_until_chance_would_show() {
    let plan = plan(
        "matrix: {client.kernel: [debian-6.1, debian-6.12]}\nworkloads: [command: {name: job, run: ls}]",
    );
    let ending = |fails: fn(usize, u32) -> bool| {
        let mut history = PastRounds::new(&plan);
        while let Next::Round(round, owed) = history.next(&plan, Limits::firm(plan.rounds, None)) {
            for cell in owed.into_keys() {
                let sample = if fails(cell, round) {
                    failed("job run", "exit status 1")
                } else {
                    sample("job run", &[])
                };
                history.add(&plan, Trial { cell, round, samples: vec![sample], ..Trial::default() });
            }
        }
        (Outcome::of_trials(&plan, history.summary()).status, history.summary().rounds())
    };
    assert_eq!(ending(|cell, _| cell == 1), (RunStatus::Regression, 5));
    assert_eq!(ending(|cell, round| cell == 1 || round == 3), (RunStatus::Failed, 3));
    // One failure is no evidence against a kernel. Five in 21 boots are, where the baseline has passed all 21.
    assert_eq!(ending(|cell, round| cell == 1 && round == 2), (RunStatus::Failed, 16));
    assert_eq!(ending(|cell, round| cell == 1 && round % 2 == 0).0, RunStatus::Regression);
    assert_eq!(ending(|cell, round| cell == 1 && round % 5 == 1), (RunStatus::Regression, 21));
}

#[test]
fn crash_is_no_finding_beside_a_baseline_that_could_not_run() {
    let plan = plan(CLIENTS);
    for (kind, findings) in [(None, 1), (Some(FailureKind::Unsupported), 0), (Some(FailureKind::Machine), 0)]
    {
        let mut summary = Summary::empty(4, &plan.metrics);
        for (cell, kind) in [kind, Some(FailureKind::Vanished)].into_iter().enumerate() {
            let failure = kind.map(|kind| Failure::new(kind, "client", "boot", "gone".into()));
            summary.add(Trial { cell, round: 1, failure, ..Trial::default() });
        }
        let outcome = Outcome::of_trials(&plan, &summary);
        assert_eq!((outcome.findings.len(), outcome.failed_cells.contains(&1)), (findings, findings == 0));
    }
}

#[test]
fn host_with_too_few_cores_gives_verdicts_on_counts_alone() {
    let kinds = |axis: &str, cores: usize| {
        let plan = plan(&format!("{axis}\nmetrics: [elapsed, rpc.client.calls]"));
        let changed = more("rpc.client.LOOKUP");
        let mut summary =
            summary(&plan, |cell| vec![sample("folder readdir", if cell == 1 { &changed } else { &[] })]);
        summary
            .cells
            .iter_mut()
            .zip(&plan.cells)
            .for_each(|(own, cell)| own.crowding = Crowding::of(&cell.settings, cores));
        let outcome = Outcome::of_trials(&plan, &summary);
        Vec::from_iter(outcome.findings[0].symptoms.iter().map(|symptom| symptom.evidence.kind()))
    };
    let (cpus, kernels) = (
        "matrix: {client.cpus: [1, 8]}\ncompare: client.cpus",
        "matrix: {client.kernel: [debian-6.1, debian-6.12]}",
    );
    assert_eq!(kinds(cpus, 2), [FindingKind::MoreCalls]);
    assert_eq!([kinds(cpus, 9), kinds(kernels, 1)], [[FindingKind::MoreCalls, FindingKind::Slower]; 2]);
}

#[test]
fn slower_program_is_outside_nfs_only_if_neither_its_calls_nor_the_work_in_nfs_explain_that() {
    let is_outside = |name: &str, subsystem: Option<&str>, also: &[(&str, f64)]| {
        let plan = plan("matrix: {client.kernel: [debian-6.1, debian-6.12]}");
        let changed = [&[("elapsed", 1.5)], also].concat();
        let summary = summary(&plan, |cell| vec![sample(name, if cell == 1 { &changed } else { &[] })]);
        let explain = &|_: &Basis| {
            let estimate = WorkEstimate { baseline: 100.0, cell: 150.0, ..WorkEstimate::default() };
            let side = |name: &str| SideChange {
                unit: crate::metric::Unit::Instructions,
                per: Default::default(),
                total: estimate,
                boots: 3,
                has_enough_boots: true,
                groups: vec![GroupChange { name: name.into(), estimate }],
                functions: Vec::new(),
                unclear: Vec::new(),
                apart: Vec::new(),
            };
            Explanation {
                sides: subsystem.map(|name| (crate::role::Role::Client, side(name))).into_iter().collect(),
                ..Explanation::default()
            }
        };
        let (pairs, accepted) = (analysis::pairs_within(&plan, &summary), &BTreeSet::new());
        Outcome::of(Judged { plan: &plan, summary: &summary, pairs, is_check: false, accepted, explain })
            .findings[0]
            .is_outside_nfs()
    };
    let elsewhere = Some("memory management");
    assert!(is_outside("forks run", elsewhere, &[]));
    assert!(!is_outside("forks run", Some("NFS client"), &[]) && !is_outside("forks run", None, &[]));
    assert!(!is_outside("forks run", elsewhere, &[("rpc.client.calls", 20.0)]));
    assert!(!is_outside("forks run", elsewhere, &[("rtt.client.READDIR", 0.04)]));
    assert!(!is_outside("folder readdir", elsewhere, &[]));
}

#[test]
fn explored_program_joins_only_a_loss_of_its_own_kind_and_leaves_the_id_to_the_test() {
    use crate::workload::suspect::{Divergence, Suspect};
    let mut plan = plan(CLIENTS);
    let (verb, program) = (("stat".into(), kmatrix_protocol::VerbFamily::Looking), Default::default());
    let suspect = Suspect {
        divergence: Divergence::Data,
        is_gain: false,
        side: crate::role::Role::Client,
        verb,
        program,
        figures: None,
    };
    plan.suspects.insert("explored".into(), suspect);
    let calls = [("rpc.client.calls", 410.0), ("rpc.client.GETATTR", 400.0)];
    let ids = |of_the_test: &[(&str, f64)]| {
        let summary = summary(&plan, |cell| {
            let [explored, own] = [&calls, of_the_test].map(|changed| if cell == 3 { changed } else { &[] });
            vec![sample("explored steps", explored), sample("folder readdir", own)]
        });
        let findings = Outcome::of_trials(&plan, &summary).findings;
        Vec::from_iter(findings.iter().map(|it| it.id.rsplit_once('-').unwrap().0.to_owned()))
    };
    assert_eq!(ids(&calls), ["more-calls-folder-readdir"]);
    let slower = [("elapsed", 3.0), ("rpc.client.GETATTR", 400.0)];
    assert_eq!(ids(&slower), ["more-calls-explored-steps", "slower-folder-readdir"]);
}

#[test]
fn tests_that_get_one_errno_in_the_same_cells_are_one_finding() {
    let with = |title: &str, cells: &[usize]| {
        judged(CLIENTS, |cell| {
            let of = |name, title, fails| if fails { failed(name, title) } else { sample(name, &[]) };
            vec![
                of("direct write", "cannot open data.0: EINVAL (Invalid argument)", cell == 3),
                of("own steps", title, cells.contains(&cell)),
            ]
        })
    };
    let same = "step 1, `open a O_DIRECT`: EINVAL (Invalid argument)";
    assert_eq!(with(same, &[3]), "Regression, fails × 2");
    let apart = [with(same, &[1, 3]), with("step 1, `fsync a`: EIO (Input/output error)", &[3])];
    assert_eq!(apart, ["Regression, fails × 1, fails × 1"; 2]);
}
