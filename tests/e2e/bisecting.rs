//! Bisections of a real kernel history, in which each probe is compiled.

use crate::history::{COST, COUNT, HARMLESS, History, THROUGHPUT};
use crate::sandbox::{Sandbox, beside_hog};
use serde_json::Value;

/// The sizes of the faults that the tests expect are those on tmpfs.
const MATRIX: &str = "server.export: tmpfs\nworkloads:\n- iozone: {sizes: 2M, tests: [write, read]}\n- iozone: {name: direct, sizes: 4M, record: 256K, tests: [read], direct: true}";

/// With no kernels of its own.
fn set_up() -> (Sandbox, History) {
    let sandbox = Sandbox::alone("");
    sandbox.write("m.yaml", MATRIX);
    let history = History::get(&sandbox);
    (sandbox, history)
}

fn bisect(sandbox: &Sandbox, history: &History, arguments: &str) -> Value {
    let start = std::time::Instant::now();
    let command = format!(
        "bisect m.yaml --repo '{}' --good good --out run --json {arguments}",
        history.folder.display()
    );
    let finished = sandbox.kmatrix(&command).exits(0);
    println!("{}\nin all, {:.0?}", sandbox.read("run/result.txt"), start.elapsed());
    serde_json::from_str(&finished.stdout).unwrap()
}

#[track_caller]
fn sole_culprit<'a>(result: &'a Value, history: &History, subject: &str) -> &'a Value {
    let [culprit] = &result["culprits"].as_array().unwrap()[..] else { panic!("{result:#}") };
    assert_eq!((&result["outcome"], &culprit["commit"]), (&"found".into(), &history.hash_of(subject).into()));
    culprit
}

#[test]
#[ignore = "slow: a whole bisection"]
fn bisection_by_instructions_says_why_under_its_culprit() {
    let sandbox = Sandbox::new("workloads: [iozone: {sizes: 2M, tests: [write]}]");
    let search =
        "bisect m.yaml --kernels debian-6.12,debian-6.1 --side client --metric instructions.client --out b";
    println!("{}", sandbox.kmatrix(search).exits(0).says("Why: on the client, ").stdout);
    let why = &sandbox.read_json("b/result.json")["culprits"][0]["why"];
    assert_eq!([&why["side"], &why["sides"]["client"]["groups"][0]["name"]], ["client", "memory management"]);
}

#[test]
#[ignore = "slow, builds kernels: a bisection with builds"]
fn client_regression_on_a_merged_branch_is_found_by_its_read_count() {
    let (sandbox, history) = set_up();
    let result = bisect(
        &sandbox,
        &history,
        "--bad bad --side client --set server.kernel=debian-6.1 --metric rpc.client.READ",
    );
    let culprit = sole_culprit(&result, &history, COUNT);
    let [change, before, after] = [&culprit["change"], &culprit["counts"][0], &culprit["counts"][1]]
        .map(|value| value.as_f64().unwrap());
    assert!(change > 2.0 && (after / before - 1.0 - change).abs() < 0.01);
    assert_eq!((&result["workload"], &result["test"]), (&"iozone".into(), &"read".into()));
}

#[test]
#[ignore = "slow, builds kernels: a bisection with builds"]
fn server_regression_is_found_by_throughput_beside_a_hog() {
    let (sandbox, history) = set_up();
    let result = beside_hog(true, || bisect(&sandbox, &history, "--bad bad --side auto --test write"));
    let culprit = sole_culprit(&result, &history, THROUGHPUT);
    assert!(culprit["side"] == "server" && (-0.95..-0.15).contains(&culprit["change"].as_f64().unwrap()));
    assert!(result["boots"].as_u64().unwrap() <= 30);
}

#[test]
#[ignore = "slow, builds kernels: a bisection with builds"]
fn added_cpu_work_is_found_by_cost() {
    let (sandbox, history) = set_up();
    let result =
        bisect(&sandbox, &history, "--bad bad --side both --metric cost --test direct --set repeats=1");
    assert!((0.07..0.13).contains(&sole_culprit(&result, &history, COST)["change"].as_f64().unwrap()));
    assert_eq!(result["metric"], "cost.client");
}

#[test]
#[ignore = "slow, builds kernels: kernel builds, and many boots"]
fn range_of_harmless_commits_has_no_regression() {
    let (sandbox, history) = set_up();
    let result = bisect(&sandbox, &history, &format!("--bad {HARMLESS} --test write"));
    assert_eq!(
        (&result["outcome"], &result["culprits"]),
        (&"no-regression".into(), &Value::Array(Vec::new()))
    );
}

#[test]
#[ignore = "slow, builds kernels: two bisections with builds"]
fn stock_git_finds_the_client_regression_from_the_main_worktree_and_a_linked_one() {
    let (sandbox, history) = set_up();
    let linked = sandbox.path("linked");
    history.sh(&format!("git worktree add -q --detach '{}' bad", linked.display()));
    for folder in [&history.folder, &linked] {
        let start = std::time::Instant::now();
        let arguments = format!(
            "'{}' --side client --set server.kernel=debian-6.1 --metric rpc.client.READ --test iozone.read",
            sandbox.path("m.yaml").display()
        );
        let finished = sandbox.git_bisect(folder, "bad good", &arguments).exits(0);
        println!("{}{}\nin all, {:.0?}", finished.stderr, finished.stdout, start.elapsed());
        finished.says(&format!("{} is the first bad commit", history.hash_of(COUNT)));
        assert_eq!(crate::sandbox::sh(folder, "git status --porcelain --ignored"), "");
    }
}
