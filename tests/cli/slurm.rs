//! Slurm with several clusters, as scripts. `tests/e2e/hosts.rs` has a real one, with one cluster.

use crate::sandbox::{Toy, ends_on, wait_until};

/// It lists the job only where it is asked for hidden partitions on the right cluster, with no filter of the user's.
const SQUEUE: &str = r#"#!/bin/sh
echo "squeue $*" >> calls
case "$SQUEUE_PARTITION$*" in --clusters=far*--all*) ! grep -q sbatch calls || printf 'CLUSTER: far\n1\n' ;; esac
"#;

#[test]
fn job_on_another_cluster_is_followed_there_by_a_later_command_too_and_cancelled_there() {
    let mut toy = Toy::new();
    toy.0.write("k.yaml", "extends: base.yaml\nclient.kernel: {git: linux}\nserver.kernel: {git: linux}");
    toy.0.write_program("bin/squeue", SQUEUE);
    for (name, answer) in [("sbatch", "cat > script; echo '7;far'"), ("scancel", "")] {
        toy.0.write_program(
            &format!("bin/{name}"),
            &format!("#!/bin/sh\necho \"{name} $*\" >> calls; {answer}\n"),
        );
    }
    let path = format!("{}:{}", toy.0.path("bin").display(), std::env::var("PATH").unwrap());
    toy.0.environment.extend([("PATH", path), ("SQUEUE_PARTITION", "mine".into())]);
    let calls = |start: &str| toy.0.read("calls").lines().filter(|call| call.starts_with(start)).count();
    for command in 1..=2 {
        let (earlier, run) =
            (calls("squeue --clusters=far"), toy.0.start("run k.yaml --out run --executor slurm"));
        wait_until("the queue is read", || (calls("squeue --clusters=far") > earlier).then_some(()));
        ends_on(run, nix::sys::signal::Signal::SIGINT);
        assert_eq!((calls("sbatch"), calls("scancel --clusters=far")), (1, command));
    }
}
