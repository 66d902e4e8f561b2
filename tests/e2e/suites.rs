//! Test suites on real kernels: our own that print TAP and JUnit, and two from crates.io.

use crate::history::History;
use crate::sandbox::{Sandbox, ends_on, sh, wait_until};
use serde_json::Value;
use std::path::{Path, PathBuf};

/// Its function `check` takes a case's name and its command. The file `new` is there with the newer client.
const HARNESS: &str = r#"#!/bin/sh
case $(uname -r) in 6.12*) touch new ;; esac
check() {
    name=$1; shift
    [ -z "$CASES" ] || echo "$CASES" | grep -qxF -e "$name" || return 0
    if "$@"; then echo "ok - $name"; else echo "not ok - $name"; fi
}
"#;

fn with_suite(cases: &str, settings: &str) -> Sandbox {
    let sandbox = Sandbox::new(&format!(
        "workloads: [suite: {{run: tests.sh, files: [tests.sh], patience: 20s}}]\nrounds: auto\n{settings}"
    ));
    sandbox.write("tests.sh", [HARNESS, cases].concat());
    sandbox
}

/// Each case that is not the same, as `NAME VERDICT`.
fn verdicts(json: &Value) -> Vec<String> {
    let told = json["cases"].as_array().unwrap().iter().filter(|it| it["verdict"] != "same");
    let word = |it: &Value| it["change"].as_str().or(it["verdict"].as_str()).unwrap().to_owned();
    told.map(|it| format!("{} {}", it["name"].as_str().unwrap(), word(it))).collect()
}

/// Gives the check's one finding.
fn check_with_a_new_failure_beside_a_known_one() -> (Sandbox, Value) {
    let name = "<b>&'new' $(x), failure";
    let cases = format!(
        "check fine touch a\ncheck known ls missing\ncheck \"{}\" sh -c '[ ! -e new ] || cat gone'\n\
         if [ -e new ]; then echo 'ok - xattrs # SKIP none'; else echo 'ok - xattrs'; fi\nexit 0",
        name.replace('$', "\\$")
    );
    let sandbox = with_suite(&cases, "");
    let check =
        sandbox.kmatrix("check debian-6.1 debian-6.12 --side client --matrix m.yaml --out run").exits(1);
    println!("{}", check.says("1 regression, 1 newly skipped case, 1 known failure, 1 case the same").stdout);
    let json = sandbox.kmatrix("compare --json run").exits(1).json();
    assert_eq!(verdicts(&json), [&format!("{name} regression"), "xattrs newly-skipped", "known known"]);
    let [finding] = &json["findings"].as_array().unwrap()[..] else { panic!("{json:#}") };
    assert_eq!([&finding["kind"], &finding["side"]], ["fails", "client"]);
    assert!(finding["symptoms"][0].as_str().unwrap().contains("cat: gone: No such file"));
    assert!(
        sandbox.read("run/mail.txt").contains("--case")
            && !sandbox.read("run/report.html").contains("<b>&'new'")
    );
    assert!(!sandbox.kmatrix("report run --format tables").says("1 known failure").stdout.contains("ratios"));
    let junit = sandbox.kmatrix("report run --format junit").stdout;
    assert!(
        junit.contains(r#"<testsuite name="cases" tests="4" skipped="2" errors="0" failures="1""#),
        "{junit}"
    );
    sandbox.kmatrix(&format!("compare run --accept {}", finding["id"].as_str().unwrap())).exits(0);
    (sandbox, finding.clone())
}

#[test]
fn new_failure_beside_a_known_one_fails_the_check() {
    check_with_a_new_failure_beside_a_known_one();
}

#[test]
#[ignore = "slow: a check, and a bisection by failure"]
fn new_failure_has_a_reproducer_and_a_command_that_finds_the_kernel() {
    let (sandbox, finding) = check_with_a_new_failure_beside_a_known_one();
    let alone = format!("run run/{} --rounds 1 --out alone --brief", finding["reproducer"].as_str().unwrap());
    sandbox.kmatrix(&alone).says("client 6.1: 2 passed.").says("client 6.12: 1 skipped, 1 failed.");
    let bisect = finding["bisect"].as_str().unwrap().strip_prefix("kmatrix ").unwrap();
    assert_eq!(
        sandbox.kmatrix(&format!("{bisect} --json")).exits(0).json()["culprits"][0]["commit"],
        "debian-6.12"
    );
}

const TWO_CLIENTS: &str = "matrix: {client.kernel: [debian-6.1, debian-6.12]}";

#[test]
#[ignore = "slow: some forty boots"]
fn crash_and_hang_are_put_down_to_their_cases_and_the_suite_goes_on() {
    let cases = "check first true\ncheck panics sh -c '[ ! -e new ] || echo c > /proc/sysrq-trigger'\n\
                 check sleeps sh -c '[ ! -e new ] || sleep 9999'\ncheck mended test -e new\ncheck last true";
    let sandbox = with_suite(cases, TWO_CLIENTS);
    println!(
        "{}",
        sandbox
            .kmatrix("run m.yaml --out run --brief")
            .exits(1)
            .says("`panics` of suite passes with client 6.1 and crashes")
            .stdout
    );
    let json = sandbox.kmatrix("compare --json run").exits(1).json();
    assert_eq!(verdicts(&json), ["panics regression", "sleeps regression", "mended fixed"]);
    assert_eq!([&json["findings"][0]["kind"], &json["findings"][1]["kind"]], ["crash", "hang"]);
}

#[test]
#[ignore = "slow: a dozen rounds"]
fn case_that_fails_one_time_in_five_is_a_regression_and_one_that_does_so_on_both_is_not() {
    let cases = "fifth() { n=$(($(cat /tmp/$1 2>/dev/null || echo 0) + 1)); echo $n > /tmp/$1; [ $((n % 5)) != 1 ]; }\n\
                 rare() { [ ! -e new ] || fifth rare; }\ncheck rare rare\ncheck toss sh -c '[ $(od -An -N1 -tu1 /dev/urandom) -lt 128 ]'";
    let sandbox = with_suite(cases, TWO_CLIENTS);
    sandbox.run().exits(1);
    let found = verdicts(&sandbox.kmatrix("compare --json run").json());
    assert!(found[0] == "rare regression" && !found.contains(&"toss regression".into()), "{found:?}");
}

/// Writes `parts.yaml`, whose suite has two parts. The second has a case that fails only with the newer client.
pub fn write_suite_in_parts(sandbox: &Sandbox) {
    let cases = "case $PART/$PARTS in 2/2) ;; *) check fine true ;; esac\n\
                 case $PART/$PARTS in 1/2) ;; *) check broken test ! -e new; check known false ;; esac";
    sandbox.write("tests.sh", [HARNESS, cases].concat());
    let suite = "suite: {run: tests.sh, files: [tests.sh], parts: 2}";
    sandbox.write(
        "parts.yaml",
        format!("extends: base.yaml\nworkloads: [{suite}]\nrounds: auto\n{TWO_CLIENTS}"),
    );
}

#[track_caller]
pub fn assert_suite_in_parts_is_judged_whole(sandbox: &Sandbox, out: &str) {
    let json = sandbox.kmatrix(&format!("compare --json {out}")).exits(1).json();
    assert_eq!(verdicts(&json), ["broken regression", "known known"]);
    assert_eq!(json["cases"].as_array().unwrap().len(), 3);
}

#[test]
#[ignore = "slow: eight rounds"]
fn suite_that_is_cut_off_twice_keeps_its_finished_parts_and_is_judged_whole() {
    let sandbox = Sandbox::new("");
    write_suite_in_parts(&sandbox);
    // The first cut is in the round of the whole suite, and the second among the runs of one case.
    for (command, trials) in [("run parts.yaml --out run --jobs 1", 1), ("run --resume run", 7)] {
        let (before, run) = (sandbox.read("run/trials.jsonl"), sandbox.start(command));
        let stored = || sandbox.read("run/trials.jsonl").lines().count();
        wait_until("trials are stored", || (stored() >= trials).then_some(()));
        ends_on(run, nix::sys::signal::Signal::SIGINT);
        assert!(sandbox.read("run/trials.jsonl").starts_with(&before));
    }
    println!("{}", sandbox.kmatrix("run --resume run --brief").exits(1).stdout);
    assert_suite_in_parts_is_judged_whole(&sandbox, "run");
    let trials = sandbox.read_json_lines("run/trials.jsonl");
    assert_eq!(trials.iter().filter(|trial| trial["round"] == 1).count(), 4);
}

#[test]
#[ignore = "slow: a tools image of its own"]
fn pynfs_sees_its_own_callers_and_lists_its_unpackers_once_for_each_reply() {
    let sandbox = Sandbox::new("mount: {vers: 4.0}\nworkloads: [suite: {pynfs: p}]");
    for built in ["nfs4.1/testserver.py", "nfs4.1/xdrdef/nfs4_const.py", "rpc/rpc_const.py"] {
        sandbox.write(&format!("p/{built}"), "");
    }
    sandbox.write(
        "p/nfs4.0/nfs4lib.py",
        "listed = []\ndef get_attrunpacker(it):\n    listed.append(it)\n    return it",
    );
    sandbox.write(
        "p/nfs4.0/testserver.py",
        r#"import inspect, sys, nfs4lib
def tag():
    return inspect.stack()[1][1].endswith("/testserver.py") and inspect.stack()[1][3]
def main():
    if "--showcodesflags" in sys.argv:
        return print("A1 FLAGS: all")
    is_right = [nfs4lib.get_attrunpacker(it) for it in "aab"] == list("aab") and nfs4lib.listed == list("ab")
    print("A1       st_a.testA                                          :", "PASS" if is_right and tag() == "main" else "FAILURE")
if __name__ == "__main__":
    main()"#,
    );
    sandbox.kmatrix("run m.yaml --out run --brief").exits(0).says(": 1 passed.");
}

#[test]
fn suites_that_print_garbage_a_secret_or_a_flood_get_a_message_or_a_result() {
    let sandbox = Sandbox::new(
        r#"workloads:
- suite: {name: garbage, run: 'head -c 3000 /dev/urandom | tr -d o'}
- suite: {name: secret, run: 'echo $TOKEN >&2', env: {TOKEN: hunter22}}
- suite: {name: flood, run: 'seq -f "ok - case %g" 100000'}
- suite: {name: xml, format: junit, run: 'echo "<s><testcase name=\"a\"/><testcase name=\"b\"><failure/></testcase></s>" > $RESULTS; exit 1'}"#,
    );
    let run = sandbox.kmatrix("run m.yaml --out run --brief").exits(3);
    run.says("printed no line of TAP")
        .says("it ended: <secret>")
        .says(": 100000 passed.")
        .says(": 1 passed, 1 failed (b).");
}

/// It is kept between tests.
fn installed(name: &str, version: &str) -> PathBuf {
    let root = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    let program = root.join("bin").join(name);
    if !program.exists() {
        std::fs::create_dir_all(&root).unwrap();
        sh(
            &root,
            &format!(
                "CARGO_PROFILE_DEV_DEBUG=0 cargo install --quiet --debug --locked --root . {name}@{version}"
            ),
        );
    }
    program
}

#[test]
fn pjdfstest_and_fsx_give_the_counts_that_they_print_themselves() {
    let (pjdfstest, fsx) = (installed("pjdfstest", "0.2.2"), installed("fsx", "0.3.2"));
    let sandbox = Sandbox::new(&format!(
        "workloads:\n- suite: {{name: posix, pjdfstest: '{}'}}\n- suite: {{name: fsx, fsx: '{}', cases: [seed-1]}}",
        pjdfstest.display(),
        fsx.display()
    ));
    sandbox.run().exits(0);
    let suites = &sandbox.kmatrix("compare --json run").json()["suites"];
    let [failed, skipped, passed] = ["failed", "skipped", "passed"].map(|count| &suites[0][count]);
    let own = sandbox.read("run/logs/round-1/1-default/client.posix.out");
    assert!(
        own.contains(&format!("Summary: {failed} failed, {skipped} skipped, {passed} passed")),
        "{suites}"
    );
    assert!(passed.as_u64() > Some(300) && suites[1]["passed"] == 1, "{suites}");
}

#[test]
#[ignore = "slow: a tools image of its own"]
fn fstests_from_another_system_gets_its_libaio_and_is_told_what_else_it_lacks() {
    let sandbox = Sandbox::new("");
    sh(
        &sandbox.path(""),
        r#"mkdir -p f/common f/src f/ltp f/tests/generic f/tests/nfs && cd f
        touch common/rc tests/nfs/group.list && printf '001 quick\n002 quick\n003 quick\n' > tests/generic/group.list
        printf '#!/bin/sh\nfor case; do src/feature && echo "$case  1s"; done' > check && chmod +x check"#,
    );
    sandbox.write(
        "m.yaml",
        "extends: base.yaml\nworkloads: [suite: {fstests: f, parts: 2, cases: [nogeneric/002]}]",
    );
    let run_with = |library: &str| {
        let build = format!(
            "echo 'int main() {{}}' > a.c && cc -shared -fPIC -Wl,-soname,{library} -o l.so a.c && \
             cc -o src/feature a.c -Wl,--no-as-needed l.so && cp src/feature ltp/fsx && cp src/feature ltp/fsstress"
        );
        sh(&sandbox.path("f"), &build);
        sandbox.kmatrix(&format!("run m.yaml --out {library}"))
    };
    run_with("libaio.so.1").exits(0).says("part 1: 1 passed.").says("part 2: 1 passed.");
    run_with("libabsent.so.1").exits(3).says("(libabsent.so.1 => not found); name its Debian package");
}

#[test]
#[ignore = "slow, builds kernels: a bisection with builds"]
fn patch_that_breaks_one_case_is_found_among_twenty_commits_with_its_side() {
    let sandbox = Sandbox::alone("");
    sandbox.write(
        "m.yaml",
        format!("workloads: [suite: {{pjdfstest: '{}'}}]", installed("pjdfstest", "0.2.2").display()),
    );
    let mut history = History::get(&sandbox);
    history.sh("git checkout -q -f --detach good");
    history.edits(12, &["fs/nfs/symlink.c", "fs/nfsd/auth.c"]);
    history.insert(
        "fs/nfsd/vfs.c",
        "\thost_err = vfs_link(",
        "\tif (S_ISFIFO(d_inode(dold)->i_mode))\n\t\thost_err = -EPERM;\n\telse\n",
    );
    history.commit("NFSD: refuse links to pipes");
    history.edits(7, &["fs/nfs/symlink.c", "fs/nfsd/auth.c"]);
    let (bad, repo) = (history.sh("git rev-parse HEAD"), history.folder.display());
    let search = format!(
        "bisect m.yaml --repo '{repo}' --good good --bad {bad} --case link::share_metadata::fifo --out run --json"
    );
    let culprit = &sandbox.kmatrix(&search).exits(0).json()["culprits"][0];
    println!("{}", sandbox.read("run/result.txt"));
    assert_eq!([&culprit["subject"], &culprit["side"]], ["NFSD: refuse links to pipes", "server"]);
}
