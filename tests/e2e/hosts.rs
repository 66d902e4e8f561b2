//! Pinned jobs on one host, and shards on many.

use crate::sandbox::{Sandbox, sh, wait_until};
use crate::suites::{assert_suite_in_parts_is_judged_whole, write_suite_in_parts};
use std::collections::BTreeSet;

/// Two groups of two compared cells.
const MATRIX: &str = "matrix: {mount.vers: [3, 4.2], link.ip: [4, 6]}\ncompare: link.ip";

/// The cores that each of a process's threads may use.
fn cores_of(pid: u32) -> Vec<String> {
    let tasks = std::fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let cores = |status: String| {
        Some(status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:"))?.trim().to_owned())
    };
    tasks.filter_map(|task| cores(std::fs::read_to_string(task.path().join("status")).ok()?)).collect()
}

#[test]
fn pinned_threads_are_on_one_core_each_and_two_jobs_share_none() {
    let sandbox = Sandbox::new("matrix: {client.cmdline: [job=1, job=2]}");
    sandbox.kmatrix("run m.yaml --cores 1-0").exits(2).says("not a list of cores");
    sandbox.kmatrix("run m.yaml --jobs 9999").exits(4).says("whole cores");
    sandbox.kmatrix("run m.yaml --huge-pages --set client.memory=1000G").exits(4).says("vm.nr_hugepages");
    let whole_cores =
        sh(&sandbox.path(""), "sort -u /sys/devices/system/cpu/cpu*/topology/thread_siblings_list | wc -l");
    assert!(
        whole_cores != "1",
        "two jobs need two whole cores, and this host has one. To do without this test, give make SKIP=two_jobs."
    );
    let run = sandbox.start("run m.yaml --out run --pin --jobs 2 --set repeats=10");
    let clients = wait_until("every thread of each job's guests is pinned", || {
        let guests: Vec<(u32, Vec<String>)> = run
            .children()
            .into_iter()
            .map(|pid| (pid, cores_of(pid)))
            .filter(|(_, cores)| cores.len() > 2)
            .collect();
        let is_pinned = guests.len() == 4
            && guests.iter().flat_map(|(_, cores)| cores).all(|cores| cores.parse::<u32>().is_ok());
        let is_client = |pid: &u32| {
            std::fs::read_to_string(format!("/proc/{pid}/cmdline")).is_ok_and(|line| line.contains("job="))
        };
        is_pinned.then(|| {
            guests
                .into_iter()
                .filter(|(pid, _)| is_client(pid))
                .map(|(_, cores)| BTreeSet::from_iter(cores))
                .collect::<Vec<_>>()
        })
    });
    assert!(clients.len() == 2 && clients[0].is_disjoint(&clients[1]), "{clients:?}");
    run.finish().exits(0).says("--pin");
    assert!(sandbox.header()["host"]["tuning"]["load"].is_number());
    sandbox.kmatrix("run --resume run --cores 0").exits(2).says("began with other");
}

#[track_caller]
fn assert_each_trial_is_there_once(sandbox: &Sandbox, rounds: usize) {
    let export = sandbox.export();
    let rows = export.rows("metric=throughput test=read valid=true");
    let trials: BTreeSet<(&String, &String)> = rows.iter().map(|row| (&row["cell"], &row["round"])).collect();
    assert_eq!((rows.len(), trials.len()), (4 * rounds, 4 * rounds));
    let pairs: BTreeSet<String> = sandbox
        .comparisons("run", 0)
        .iter()
        .map(|line| format!("{} {}", line["cell"], line["baseline"]))
        .collect();
    assert_eq!(Vec::from_iter(pairs), [r#""3/6" "3/4""#, r#""4.2/6" "4.2/4""#]);
}

#[test]
#[ignore = "slow: a run for each shard"]
fn shards_from_different_checkouts_merge_only_when_all_are_there() {
    let sandbox = Sandbox::new(MATRIX);
    sh(&sandbox.path(""), "mkdir elsewhere; cp *.yaml elsewhere");
    for (matrix, index) in [("m.yaml", 1), ("elsewhere/m.yaml", 2), ("m.yaml", 3)] {
        sandbox
            .kmatrix(&format!("run {matrix} --shard {index}/3 --out s{index}"))
            .exits(0)
            .says(&format!("shard {index} of 3"));
    }
    sandbox.kmatrix("run m.yaml --shard 3/3 --out other --set link.mtu=9000").exits(0);
    for (shards, words) in [
        ("s1 s2", "shard 3 of 3 is missing"),
        ("s1 s2 s3 s1", "both shard 1"),
        ("s1 s2 other", "not shards of one matrix"),
    ] {
        sandbox.kmatrix(&format!("merge {shards} --out run")).exits(2).says(words);
    }
    sandbox.kmatrix("merge s3 s2 s1 --out run").exits(0);
    assert_each_trial_is_there_once(&sandbox, 1);
    assert!(sandbox.read("run/shard-2/logs/round-1/1-4.2-4/client.dmesg").contains("Linux version"));
    sandbox.kmatrix("run --resume run").exits(2).says("merged from shards");
}

/// One node, on loopback in a network namespace of the test's own. It ends when its input does.
const SLURM: &str = r#"ip link set lo up; ip link add name0 type bridge; ip addr add 192.0.2.1/24 dev name0; mkdir state spool munge; chmod 755 . munge
cat > slurm.conf <<END
ClusterName=test
SlurmctldHost=$(hostname -s)(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$PWD/munge/socket
StateSaveLocation=$PWD/state
SlurmdSpoolDir=$PWD/spool
SlurmctldPidFile=$PWD/slurmctld.pid
SlurmdPidFile=$PWD/slurmd.pid
ProctrackType=proctrack/linuxproc
MpiDefault=none
ReturnToService=2
NodeName=node NodeHostname=$(hostname -s) NodeAddr=127.0.0.1 CPUs=1
PartitionName=lab Nodes=node Default=YES State=UP Hidden=YES
END
head -c 128 /dev/urandom > munge/key; chmod 400 munge/key
munged -F -f --socket=munge/socket --key-file=munge/key --pid-file=munge/pid --seed-file=munge/seed & daemons=$!
while [ ! -e munge/socket ]; do sleep 0.1; done
slurmctld -D & daemons="$daemons $!"; slurmd -D -N node & daemons="$daemons $!"
: > made; cat; kill $daemons; wait"#;

#[test]
#[ignore = "slow: a real Slurm"]
fn slurm_runs_every_trial_once_though_a_job_is_cancelled_and_spreads_a_suite() {
    let mut sandbox = Sandbox::alone(MATRIX);
    sandbox.kmatrix("kernel fetch m.yaml").exits(0);
    sandbox.environment.push(("SLURM_CONF", sandbox.path("slurm.conf").to_string_lossy().into_owned()));
    // Slurm's daemons set groups and user ids, which takes the real root.
    let as_root = if nix::unistd::geteuid().is_root() { "env" } else { "sudo" };
    let mut cluster = std::process::Command::new(as_root);
    cluster
        .arg(format!("SLURM_CONF={}", sandbox.path("slurm.conf").display()))
        .args(["unshare", "-n", "sh", "-ec"])
        .arg(format!("echo $$ > pid; {SLURM}"));
    let log = std::fs::File::create(sandbox.path("cluster.log")).unwrap();
    let mut cluster = cluster
        .current_dir(sandbox.path(""))
        .stdin(std::process::Stdio::piped())
        .stderr(log)
        .spawn()
        .unwrap();
    wait_until("Slurm is started", || sandbox.path("made").exists().then_some(()));
    let settings = [
        format!("SLURM_CONF={}", sandbox.path("slurm.conf").display()),
        format!("KMATRIX_CACHE={}", crate::sandbox::cache().display()),
    ];
    let enter = ["nsenter", "-n", "-t", sandbox.read("pid").trim()].map(str::to_owned);
    sandbox.launcher = [&[as_root.to_owned()], &settings[..], &enter].concat();
    let inside = |command: &str| sh(&sandbox.path(""), &format!("{} {command}", sandbox.launcher.join(" ")));
    wait_until("the node is idle", || inside("sinfo -ah -o %t || true").contains("idle").then_some(()));

    sandbox.kmatrix("doctor").says("partitions lab");
    let run = sandbox.start("run m.yaml --out run --rounds 2 --executor slurm --sbatch=--partition=lab");
    wait_until("a shard has stored a round", || {
        (!sandbox.read("run.shards/shard-1/trials.jsonl").is_empty()).then_some(())
    });
    // Root sees hidden partitions anyway.
    let listed = |flags: &str| inside(&format!("setpriv --reuid=65534 squeue -h {flags}"));
    assert!(listed("").is_empty() && !listed("--all").is_empty());
    inside("scancel --state=RUNNING --partition=lab");
    println!(
        "{}",
        run.finish().exits(0).says("shard 1 left the queue unfinished, and is submitted again").stderr
    );
    assert!(inside("squeue -ah").is_empty() && !sandbox.path("run.shards").exists());
    assert_each_trial_is_there_once(&sandbox, 2);

    write_suite_in_parts(&sandbox);
    let suite =
        sandbox.kmatrix("run parts.yaml --out suite --brief --executor slurm --sbatch=--partition=lab");
    println!("{}", suite.exits(1).stdout);
    assert!(sandbox.path("suite/shard-2").is_dir());
    assert_suite_in_parts_is_judged_whole(&sandbox, "suite");
    drop(cluster.stdin.take());
    wait_until("Slurm ends", || cluster.try_wait().unwrap());
}
