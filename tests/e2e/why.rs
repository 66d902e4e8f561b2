//! Profiles of real guests, and what `kmatrix why` makes of them.

use crate::history::{History, dawdle};
use crate::sandbox::{Sandbox, beside_hog, qemu, repository};
use crate::verdicts::with_slower_reads;
use serde_json::Value;

const ONE_WRITE: &str = "workloads: [iozone: {sizes: 2M, tests: [write]}]";

fn why(sandbox: &Sandbox, arguments: &str) -> Value {
    println!("{}", sandbox.kmatrix(&format!("why {arguments}")).exits(0).stdout);
    sandbox.kmatrix(&format!("why --json {arguments}")).exits(0).json()
}

fn change(figure: &Value) -> f64 {
    figure["cell"].as_f64().unwrap() - figure["baseline"].as_f64().unwrap()
}

#[test]
#[ignore = "slow: three boots of each cell"]
fn pages_that_the_client_clears_are_named_there_after_three_boots() {
    let sandbox = Sandbox::alone(
        "workloads: [iozone: {sizes: 4M, tests: [read]}]\nrounds: 3\n\
         matrix: {client.cmdline: [init_on_alloc=0, init_on_alloc=1]}\ncompare: client.cmdline",
    );
    sandbox.run().exits(0);
    let found = &why(&sandbox, "run")["comparisons"][0];
    let client = &found["sides"]["client"];
    assert_eq!([&found["side"], &client["unit"]], ["client", "instructions"]);
    assert_eq!(
        [&client["groups"][0]["name"], &client["functions"][0]["name"]],
        ["memory copies", "clear_page"]
    );
    // One instruction clears eight bytes at best.
    assert!(change(&client["functions"][0]) > 0.125);
    let each = sandbox.export().values("cell=init_on_alloc=1 metric=instructions.client unit=instructions/B");
    let mean = each.iter().sum::<f64>() / 3.0;
    assert!((client["cell"].as_f64().unwrap() / mean - 1.0).abs() < 0.01, "{each:?}");
    sandbox
        .kmatrix("why run --folded --cell init_on_alloc=1")
        .exits(0)
        .says("client;iozone read;NFS client;nfs_readahead ");
}

#[test]
fn sampling_profiler_gives_cpu_time_and_call_chains_from_samples_of_its_own() {
    let sandbox = Sandbox::new(&format!("{ONE_WRITE}\nprofile: sampling"));
    sandbox.kmatrix("run m.yaml --out run --set show=cpu_time").exits(0).says("cpu_time.server ns/B");
    let export = sandbox.export();
    let (seconds, speed) =
        (export.value("metric=cpu_time.server unit=s/B"), export.value("metric=throughput"));
    assert!((0.02..10.0).contains(&(seconds * speed)), "{seconds} s/B at {speed} B/s");
    assert!(export.rows("metric=instructions.server").is_empty());
    sandbox.kmatrix("why run --folded").exits(0).says(";nfsd;svc_process;svc_process_common;nfsd_dispatch;");
}

#[test]
#[ignore = "slow: several runs"]
fn qemu_without_plugins_gets_a_note_and_the_run_goes_on() {
    let mut sandbox = Sandbox::new(ONE_WRITE);
    let refusal = "case \"$*\" in *-plugin*) echo '-plugin: invalid option' >&2; exit 1;; esac";
    sandbox.write_program("qemu", &format!("#!/bin/sh\n{refusal}\nexec '{}' \"$@\"\n", qemu()));
    sandbox.set_path("KMATRIX_QEMU", &sandbox.path("qemu"));
    sandbox.run().exits(0).says("this QEMU takes no plugin (-plugin: invalid option)");
    let export = sandbox.export();
    assert_eq!(
        ["throughput", "instructions.client"].map(|it| export.rows(&format!("metric={it}")).len()),
        [1, 0]
    );
}

/// The copy of each byte takes the same instructions on any CPU, so a count that was lost or doubled would show.
#[test]
#[ignore = "slow: guests with several CPUs"]
fn plugin_counts_the_same_copies_on_several_cpus_as_on_one() {
    let copies = |cpus: u32| {
        let sandbox = Sandbox::new("workloads: [iozone: {sizes: 8M, tests: [read]}]\nmount: {count: 2}");
        sandbox
            .kmatrix(&format!("run m.yaml --out run --set client.cpus={cpus} --set server.cpus={cpus}"))
            .exits(0);
        assert_eq!(sandbox.export().rows("metric=instructions.client").len(), 1);
        let folded = sandbox.kmatrix("why run --folded").exits(0).stdout;
        let line =
            folded.lines().find_map(|line| line.strip_prefix("client;iozone read;memory copies;copy_user "));
        line.unwrap().parse::<f64>().unwrap()
    };
    let [one, several] = [1, 3].map(copies);
    assert!((several / one - 1.0).abs() < 0.02, "{one} {several}");
}

#[test]
#[ignore = "slow, builds kernels: six kernel builds"]
fn why_finds_work_in_the_client_work_in_the_server_and_a_sleep_in_the_server() {
    let sandbox = Sandbox::alone("");
    let history = History::get(&sandbox);
    let (source, mut kernels) = (format!("git: '{}', ref: good", history.folder.display()), String::new());
    let sleep = "\tschedule_timeout_uninterruptible(msecs_to_jiffies(20));\n";
    let (client, server) =
        (("fs/nfs/file.c", "\tnfs_start_io_read(inode);\n"), ("fs/nfsd/vfs.c", "\ttrace_nfsd_read_splice("));
    // The sampling profiler sees time, and a quick host runs the shorter loops in too little of it for three boots.
    for (name, (file, anchor), text) in [
        ("client", client, &*dawdle("iov_iter_count(to)")),
        ("server", server, &dawdle("*count")),
        ("client-longer", client, &dawdle("iov_iter_count(to) * 4")),
        ("server-longer", server, &dawdle("*count * 4")),
        ("sleep", server, sleep),
    ] {
        history.insert(file, anchor, text);
        sandbox.write(&format!("{name}.diff"), history.sh("git diff; git checkout -q .") + "\n");
        kernels += &format!(", {name}: {{{source}, patches: {name}.diff}}");
    }
    sandbox.write(
        "m.yaml",
        format!(
            "kernels: {{plain: {{{source}}}{kernels}}}\nclient: {{kernel: plain}}\nserver: {{kernel: plain}}\nrounds: 3\n\
             workloads: [iozone: {{sizes: 4M, tests: [read]}}]\nrepeats: 3"
        ),
    );
    let explained = |side: &str, patched: &str, profile: &str| {
        let run = format!("{patched}-{profile}");
        let axis = format!("--set 'matrix={{{side}.kernel: [plain, {patched}]}}'");
        sandbox.kmatrix(&format!("run m.yaml --out {run} --set profile={profile} {axis}")).exits(0);
        why(&sandbox, &run)["comparisons"][0].clone()
    };
    for (profile, loops) in [("auto", ""), ("sampling", "-longer")] {
        for (side, function) in [("client", "nfs_file_read"), ("server", "nfsd_splice_read")] {
            let found = explained(side, &format!("{side}{loops}"), profile);
            assert_eq!([&found["side"], &found["sides"][side]["functions"][0]["name"]], [side, function]);
            assert!(found["waiting"].is_null());
        }
    }
    let found = explained("server", "sleep", "auto");
    assert_eq!([&found["side"], &found["waiting"]["kind"]], ["server", "call-time"]);
}

#[test]
#[ignore = "slow: the stock matrix"]
fn why_puts_the_stock_matrixs_faster_writes_on_five_subsystems_with_small_profiles() {
    let sandbox = Sandbox::alone("");
    let matrix = repository().join("matrices/ipv6.yaml");
    sandbox
        .kmatrix(&format!("run '{}' --out run --brief", matrix.display()))
        .exits(0)
        .says("Why: on the client");
    let client = &why(&sandbox, "run")["answers"][0]["sides"]["client"];
    let share = client["groups"].as_array().unwrap().iter().take(5).map(change).sum::<f64>() / change(client);
    assert!(change(client) < 0.0 && share >= 0.9, "{share}");
    for trial in sandbox.read_json_lines("run/trials.jsonl") {
        let profile = sandbox.path(&format!("run/{}/profile.json.gz", trial["logs"].as_str().unwrap()));
        assert!(profile.metadata().unwrap().len() <= 100_000, "{}", profile.display());
    }
}

#[test]
#[ignore = "slow, builds kernels: two kernel builds, and twenty boots beside a hog"]
fn instructions_repeat_beside_a_hog_and_five_per_cent_more_is_a_regression() {
    let sandbox = Sandbox::alone("");
    with_slower_reads(
        &sandbox,
        "metrics: instructions.client\nrepeats: 3\nworkloads: [iozone: {sizes: 16M, tests: [read]}]",
    );
    sandbox.kmatrix("kernel build m.yaml plain patched").exits(0);
    beside_hog(true, || sandbox.kmatrix("run m.yaml --out run --rounds 10").exits(1));
    let (finding, found) = (sandbox.comparisons("run", 1).remove(0), why(&sandbox, "run"));
    println!("{finding}");
    assert!(finding["verdict"] == "regression" && finding["change"].as_f64().unwrap() < 0.06);
    for side in ["client", "server"].map(|side| &found["comparisons"][0]["sides"][side]) {
        let variation = side["spread"].as_f64().unwrap() / side["baseline"].as_f64().unwrap();
        println!("it varies by {:.1} %", variation * 100.0);
        assert!(variation <= 0.03);
    }
}
