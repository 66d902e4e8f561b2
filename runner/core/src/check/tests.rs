//! Checks on the stock suite, with made-up trials.

use super::*;
use crate::analysis::Summary;
use crate::matrix::{self, KernelSource, KernelSpec, Plan};
use crate::outcome::Outcome;
use crate::record::bisection::{Between, Commits, Question, Side};
use crate::record::check::{Evidence, Standing, Topic};
use crate::record::{
    CrashKind, CrashReport, Failure, FailureKind, KernelWarning, Placement, Sample, Status, Trial,
};
use std::path::{Path, PathBuf};

fn suite() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../matrices/regressions.yaml")
}

fn of_commits() -> (Check, Plan) {
    let (good, bad) = ("a".repeat(40), "b".repeat(40));
    let commits =
        Commits { repository: "/my linux".into(), good, bad, paths: Vec::new(), first_parent: false };
    let kernel = |name: &str, rev: &str| CheckedKernel {
        name: name.into(),
        definition: Some(KernelSource::Build(matrix::Build::plain(commits.code(rev))).definition()),
    };
    let kernels = [kernel("v6.10", &commits.good), kernel("nfsd/a=b.patches", &commits.bad)];
    let between = Between::Commits(commits);
    let check =
        Check { matrix: "regressions".into(), sets: Vec::new(), roles: Role::ALL.into(), kernels, between };
    let (loaded, _) = matrix::load_comparing(&suite(), &check.sets, &check.compared()).unwrap();
    assert_eq!(loaded.warnings, [""; 0]);
    (check, loaded.plan)
}

/// `calls` takes whether a cell has v4.2, the new client and the new server. With `None` the cell fails.
fn losses(plan: &Plan, calls: impl Fn([bool; 3]) -> Option<f64>) -> Vec<Evidence> {
    let mut summary = Summary::empty(8, &plan.metrics);
    for (round, cell) in (1..=8).flat_map(|round| (0..8).map(move |cell| (round, cell))) {
        let sample = |calls: f64| Sample {
            workload: "folder".into(),
            test: "readdir".into(),
            metrics: [("throughput".into(), 1.0), ("rpc.client.calls".into(), calls)].into(),
            ..Sample::default()
        };
        let samples = Vec::from_iter(calls([4, 2, 1].map(|bit| cell & bit != 0)).map(sample));
        let failure =
            samples.is_empty().then(|| Failure::new(FailureKind::Hang, "client", "", String::new()));
        summary.add(Trial { cell, round, samples, failure, ..Trial::default() });
    }
    Outcome::of_trials(plan, &summary)
        .evidence
        .into_iter()
        .filter(|reading| reading.standing == Standing::Worse)
        .collect()
}

#[test]
fn new_kernel_meets_the_old_one_from_either_side_and_itself_on_both_versions() {
    let (_, plan) = of_commits();
    let ids = Vec::from_iter(plan.cells.iter().map(|cell| cell.id.replace("nfsd/a=b.patches", "new")));
    assert_eq!(ids[..5], ["3/v6.10/v6.10", "3/v6.10/new", "3/new/v6.10", "3/new/new", "4.2/v6.10/v6.10"]);
    assert_eq!((ids.len(), plan.pairs().count(), plan.judged_tests(0).len()), (8, 8, 18));
}

#[test]
fn each_loss_is_bisected_on_its_own_side_in_the_cell_that_shows_it() {
    let (_, plan) = of_commits();
    let places = |is_hit: fn([bool; 3]) -> bool| {
        let losses = losses(&plan, |cell| Some(if is_hit(cell) { 400.0 } else { 4.0 }));
        Vec::from_iter(
            losses.iter().map(|it| format!("{:?} {}", it.place.side.unwrap(), it.place.pins.join(" "))),
        )
    };
    assert_eq!(places(|[_, client, _]| client), ["Client mount.vers=3"]);
    assert_eq!(places(|[v4, _, server]| v4 && server), ["Server mount.vers=4.2"]);
    assert_eq!(places(|[v4, client, server]| v4 && client && !server), ["Client mount.vers=4.2"]);
    assert_eq!(places(|[v4, client, server]| v4 && client && server), ["Both mount.vers=4.2"; 2]);
    assert_eq!(places(|_| false), [""; 0]);
}

#[test]
fn setting_that_the_user_gave_is_in_the_command_once() {
    let (mut check, plan) = of_commits();
    check.sets.push("mount.vers=3".into());
    let loss = &losses(&plan, |[_, client, _]| Some(if client { 400.0 } else { 4.0 }))[0];
    assert_eq!(check.request(loss).sets.iter().filter(|set| *set == "mount.vers=3").count(), 1);
}

#[test]
fn command_asks_what_the_request_does_and_that_is_one_cell_beside_the_old_kernel() {
    let (check, plan) = of_commits();
    let [loss] = &losses(&plan, |[v4, client, _]| Some(if v4 && client { 9.0 } else { 4.0 }))[..] else {
        panic!()
    };
    let old = "a".repeat(40);
    assert_eq!(
        check.bisect_command(loss, &Placement::default()),
        format!(
            "kmatrix bisect regressions --repo '/my linux' --good aaaaaaaaaaaa --bad bbbbbbbbbbbb --side client \
             --test folder.readdir --metric rpc.client.calls --set 'kernels={{v6.10: {{git: \"/my linux\", ref: {old}}}}}' \
             --set client.kernel=v6.10 --set server.kernel=v6.10 --set mount.vers=4.2"
        )
    );
    let question = Question::new(&suite(), &check.request(loss), check.between.clone(), drop).unwrap();
    let kernels: Vec<&KernelSpec> = question.plan.kernels();
    assert_eq!(
        (question.side, kernels, question.plan.judged_tests(0).len()),
        (Some(Side::Client), vec![plan.kernels()[0]], 1)
    );
}

#[test]
fn command_has_a_mark_for_each_secret_that_the_request_has() {
    let (mut check, plan) = of_commits();
    check.kernels[0].definition = Some(r#"{"git":"https://me:w0rd@h/linux"}"#.into());
    check.sets.push("workloads.mine.env.KEY=w0rd".into());
    let loss = &losses(&plan, |[_, client, _]| Some(if client { 9.0 } else { 4.0 }))[0];
    let command = shlex::split(&check.bisect_command(loss, &Placement::default())).unwrap();
    let marked = Vec::from_iter(command.iter().filter(|word| word.contains('<') || word.contains("w0rd")));
    assert_eq!(
        marked,
        [
            r#"workloads.mine.env.KEY="<secret>""#,
            r#"kernels={v6.10: {git: "https://<credentials>@h/linux"}}"#
        ]
    );
    assert_eq!(check.request(loss).sets.concat().matches("w0rd").count(), 2);
}

#[test]
fn failure_is_a_loss_only_where_the_old_kernel_works() {
    let (check, plan) = of_commits();
    let [hang] = &losses(&plan, |[_, _, server]| (!server).then_some(4.0))[..] else { panic!() };
    assert!(check.bisect_command(hang, &Placement::default()).contains(" --side server --failure hang "));
    assert_eq!(losses(&plan, |[v4, ..]| v4.then_some(4.0)), []);
}

#[test]
fn command_keeps_the_emulation_that_counted_instructions_and_the_pinning() {
    let (check, plan) = of_commits();
    let mut loss = losses(&plan, |[_, client, _]| Some(if client { 9.0 } else { 4.0 })).remove(0);
    let Topic::Metric { metric, .. } = &mut loss.topic else { panic!() };
    *metric = "instructions.client".into();
    let command = check.bisect_command(&loss, &Placement { pin: true, ..Placement::default() });
    assert!(command.contains(" --accel tcg ") && command.ends_with(" --pin"), "{command}");
}

#[test]
fn wrong_data_and_warnings_are_losses_unless_the_old_kernel_has_them_too() {
    let (_, plan) = of_commits();
    let told = |spoilt: &[usize], warning: &[usize]| {
        let mut summary = Summary::empty(8, &plan.metrics);
        for cell in 0..8 {
            let has_wrong_data = spoilt.contains(&cell);
            let status = if has_wrong_data { Status::Invalid } else { Status::Valid };
            let metrics = [("throughput".into(), 1.0)].into();
            let (workload, test) = ("streaming".into(), "read".into());
            let samples =
                vec![Sample { workload, test, metrics, status, has_wrong_data, ..Sample::default() }];
            let report = CrashReport { kind: CrashKind::Warning, lines: vec!["WARNING: planted".into()] };
            let warnings = Vec::from_iter(
                warning.contains(&cell).then(|| KernelWarning { node: "client".into(), report }),
            );
            summary.add(Trial { cell, round: 1, samples, warnings, ..Trial::default() });
        }
        let in_words = |it: &Evidence| match &it.topic {
            Topic::Failure { .. } | Topic::Case { .. } => {
                format!("{:?} {:?} {}", it.standing, it.place.side.unwrap(), it.d)
            }
            Topic::Metric { .. } => "figure".into(),
        };
        Vec::from_iter(Outcome::of_trials(&plan, &summary).evidence.iter().map(in_words)).join(", ")
    };
    assert_eq!(told(&[1, 3, 5, 7], &[]), "Worse Server 1");
    assert_eq!(told(&[], &[6, 7]), "Worse Client 1, figure, figure");
    assert_eq!(told(&[], &[0, 6, 7]), "figure, figure");
    assert_eq!(told(&[], &[0]), "Better Client 0, figure, figure");
}

#[test]
fn command_between_two_of_debians_kernels_asks_for_all_that_lie_between() {
    let (mut check, plan) = of_commits();
    let loss = &losses(&plan, |[_, client, _]| Some(if client { 9.0 } else { 4.0 }))[0];
    let [old, new] =
        ["debian-6.12.57", "debian-6.12.43"].map(|name| matrix::kernel_named(&[], name).unwrap());
    let host = KernelSpec { name: "running".into(), source: KernelSource::Host };
    for (new, value) in [(new, "debian-6.12.57..debian-6.12.43"), (host, "debian-6.12.57,running")] {
        check.between = Between::Kernels(vec![old.clone(), new]);
        assert!(check.bisect_command(loss, &Placement::default()).contains(&format!(" --kernels {value} ")));
    }
}
