//! What counts as a finding on real kernels, and what a user can do with one.

use crate::sandbox::Sandbox;

/// Only the newer client writes a warning to its console.
const WARNS: &str = r#"
workloads:
  - command:
      warm_up: false
      run: |
        touch x
        case $(uname -r) in 6.12*)
          echo '<4>WARNING: CPU: 0 PID: 91 at fs/nfs/write.c:77 nfs_commit_end+0x2a/0x40 [nfs]' > /dev/kmsg
        esac
profile: false
metrics: [rpc.client.calls]
"#;

#[test]
fn warning_of_the_new_kernel_alone_fails_a_check_until_it_is_accepted_and_its_reproducer_shows_it() {
    let sandbox = Sandbox::new(WARNS);
    let sentence =
        "client's kernel warns with client 6.12, and not with client 6.1: WARNING in nfs_commit_end";
    sandbox
        .kmatrix("check debian-6.1 debian-6.12 --side client --matrix m.yaml --out run")
        .exits(1)
        .says(sentence);
    assert!(sandbox.read("run/mail.txt").lines().next().unwrap().contains(": 1 regression"));
    assert_eq!(sandbox.kmatrix("report run --format junit").stdout.matches("<failure").count(), 1);

    let json = sandbox.kmatrix("compare run --json").exits(1).json();
    let [id, reproducer] = ["id", "reproducer"].map(|key| json["findings"][0][key].as_str().unwrap());
    sandbox.kmatrix(&format!("compare run --accept {id}")).exits(0).says("accepted");
    sandbox.kmatrix(&format!("run run/{reproducer} --out again --brief")).exits(1).says(sentence);
}

#[test]
#[ignore = "slow: a failure is tried in five boots"]
fn finding_that_a_program_fails_comes_first_and_the_other_workload_is_judged() {
    let sandbox = Sandbox::new(
        "server: {export: tmpfs}\nmatrix: {client.kernel: [debian-6.1, debian-6.12]}\nrounds: 2\nworkloads:\n\
         - metadata: {files: 20, tests: [create]}\n\
         - command: {name: wipe, warm_up: false, run: busybox rm -r old,\
           setup: 'mkdir -p old; cd old; seq -f entry%g 260 | xargs touch'}",
    );
    let finished = sandbox.kmatrix("run m.yaml --out run --brief").exits(1);
    let first = finished.stdout.lines().find(|line| line.starts_with("REGRESSION")).unwrap();
    assert!(first.contains("`wipe` works with client 6.1 and fails with 6.12."), "{first}");
    assert!(sandbox.comparisons("run", 1).iter().any(|it| it["workload"] == "metadata" && it["rounds"] == 2));
}

#[test]
#[ignore = "slow: a whole comparison"]
fn finding_in_a_program_that_only_forks_is_outside_nfs() {
    let sandbox = Sandbox::alone(
        "matrix: {client.kernel: [debian-5.10, debian-7.2]}\nrounds: auto\nrepeats: 3\nuntil: answers\nbudget: 4m\n\
         workloads: [command: {name: local, run: 'touch x; cd /; i=0; while [ $i -lt 40 ]; do ( : ); i=$((i+1)); done'}]",
    );
    sandbox.run().exits(1).says("1 slowdown outside NFS");
}

#[test]
#[ignore = "slow: a guest with more CPUs than the host"]
fn finding_is_not_made_of_the_time_of_guests_that_crowd_the_host() {
    let cpus = std::thread::available_parallelism().unwrap().get() + 1;
    let sandbox = Sandbox::alone(&format!(
        "matrix: {{client.cpus: [1, {cpus}]}}\ncompare: client.cpus\nrounds: 2\n\
         workloads: [stream: {{tests: [read], sizes: 2M, record: 256K, io: direct, threads: 8, duration: 500ms}}]"
    ));
    sandbox
        .run()
        .exits(0)
        .says("Time and work get no verdict")
        .says(&format!("{} CPUs awake at once", cpus + 1));
}
