//! Runs a workload's steps on paper, for the tests in each workload's file, and tests what all kinds share.

use super::*;
use crate::matrix::tests::plan;
use crate::schedule;
use kmatrix_protocol::MountSetup;

/// The only workload of a matrix that has just this entry.
pub fn entry(text: &str) -> WorkloadEntry {
    plan(&format!("workloads: [{text}]")).cells[0].settings.workloads[0].clone()
}

/// The work of each step of a trial that takes one sample of each case, with the warm-ups apart.
pub struct Trial {
    pub warm_ups: Vec<(Case, Box<dyn Work>)>,
    pub samples: Vec<Box<dyn Work>>,
}

pub fn trial(entry: &str) -> Trial {
    let plan = plan(&format!("repeats: 1\nworkloads: [{entry}]"));
    let mut export = ExportState::new(7);
    let mut trial = Trial { warm_ups: Vec::new(), samples: Vec::new() };
    for step in schedule::steps(&plan, &plan.cells[0].settings, &|_, _| true) {
        match step.is_warm_up() {
            true => trial.warm_ups.push((step.case, export.work(&step))),
            false => trial.samples.push(export.work(&step)),
        }
    }
    trial
}

pub fn mounts(count: u32) -> Vec<ClientMount> {
    let mount = |index: u32| ClientMount {
        setup: MountSetup {
            source: "192.0.2.1:/".into(),
            target: format!("/mnt/{index}"),
            options: "vers=4.2".into(),
            readahead_kib: None,
            namespace: Some(index),
            identity: "client".into(),
        },
        server: [192, 0, 2, 1].into(),
        folder: format!("/mnt/{index}"),
    };
    (0..count).map(mount).collect()
}

/// The view of the only client.
pub fn view(mounts: &[ClientMount]) -> ClientView<'_> {
    ClientView { mounts, client: 0, clients: 1, local: None }
}

#[test]
fn shared_keys_stand_beside_those_of_any_kind() {
    let named = entry("metadata: {name: small, files: 3, remount: no, pause: 2s, held_open: 5}");
    assert_eq!(
        (&*named.name, named.remount, named.pause.0.as_secs(), named.held_open),
        ("small", false, 2, 5)
    );
    let plain = entry("tcp-stream");
    assert_eq!((&*plain.name, plain.remount, plain.held_open), ("tcp-stream", true, 0));
}

#[test]
fn skipped_workload_is_in_no_cell() {
    let plan = crate::matrix::tests::plan("workloads: [tree: {skip: true}, iozone]");
    assert_eq!(Vec::from_iter(plan.cells[0].settings.workloads.iter().map(|it| &*it.name)), ["iozone"]);
}

#[test]
fn chosen_tests_run_in_their_usual_order() {
    assert_eq!(entry("iozone: {tests: [fread, READ, write, read]}").tests(), ["write", "read", "fread"]);
}

#[test]
fn sweep_leaves_out_records_that_are_larger_than_the_file() {
    let cases = entry("iozone: {tests: read, sizes: [16K, 4K..8K], record: [4K, 16K]}").kind.cases();
    let points: Vec<String> =
        cases.iter().map(|case| format!("{}/{}", case.point().0, case.point().1)).collect();
    assert_eq!(points, ["4K/4K", "8K/4K", "16K/4K", "16K/16K"]);
}

#[test]
fn emptied_export_makes_the_next_read_set_up_its_file_again() {
    let plan = plan("workloads: [iozone: {tests: read, sizes: 64K}]");
    let step = &schedule::steps(&plan, &plan.cells[0].settings, &|_, _| true)[0];
    let (mut export, mounts) = (ExportState::new(1), mounts(1));
    let setups = |export: &mut ExportState| export.work(step).setup_jobs(view(&mounts)).len();
    assert_eq!([setups(&mut export), setups(&mut export)], [1, 0]);
    export.forget();
    assert_eq!(setups(&mut export), 1);
}

#[test]
fn warm_client_may_serve_only_work_that_changes_nothing_and_is_not_meant_to_cross_the_link() {
    for (entry, expected) in [
        (
            "metadata: {tests: [create, stat, readdir, rename, unlink]}",
            &[false, true, true, false, false][..],
        ),
        ("tree", &[false, true, true, false]),
        ("stream", &[false, false]),
        ("command: {run: x}", &[true]),
        ("command: {run: x, reads: 1M}", &[false]),
        ("fio: {job: a.fio}", &[true]),
    ] {
        let found = Vec::from_iter(trial(entry).samples.iter().map(|work| work.can_be_cached()));
        assert_eq!(found, expected, "{entry}");
    }
}
