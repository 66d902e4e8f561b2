//! Programs of file-system calls, and the search among random ones, on real kernels.

use crate::sandbox::{Sandbox, ends_on, sh, wait_until};
use kmatrix_core::listing::Listing;
use nix::sys::signal::Signal;

/// Builds a C program on the host, and gives what it prints in the mount of a cell.
fn printed_by(sandbox: &Sandbox, source: &str, cell: &str) -> String {
    sh(&sandbox.path(""), &format!("cc -Wall -Werror -Wno-unused-result -static -o program '{source}'"));
    let mut shell = sandbox.command(&format!(
        "shell {cell} -- sh -c 'cat > /tmp/program; chmod +x /tmp/program; /tmp/program .'"
    ));
    shell.stdin(std::fs::File::open(sandbox.path("program")).unwrap());
    let output = shell.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

const EVERY_CALL: &str = "given file a size=20K; given file b mode=0600; given folder d files=5 size=100; \
    given symlink t to=b; given link h to=b; open a O_RDWR|O_SYNC; write a 10000 512; read a 1 64K; sendfile a 4K 10000; readahead a 0 4K; \
    fadvise a POSIX_FADV_DONTNEED; map-write a 4K 1 MS_SYNC; map-read a 0 10000; map-read a 64K 1; fsync a; fdatasync a; \
    syncfs a; sync_file_range a 0 4K SYNC_FILE_RANGE_WRITE; truncate a 10000; ftruncate a 64K; fallocate a 0 0 100000; \
    lseek a 0 SEEK_END; copy a b 0 64K; clone a b; stat b STATX_BASIC_STATS; fstat a; statfs a; user=1000 access b R_OK; \
    list d READ; chmod a 0640; fchmod a 0644; chown a 1000 1000; touch a LONG_AGO; mkdir e 0755; mknod n S_IFREG; rmdir d; \
    unlink n; rename e f; link a l; symlink a s; readlink s; lock a F_SETLK F_WRLCK 0 1; child lock a F_GETLK F_RDLCK 0 1; \
    flock b LOCK_SH; setxattr a user.a 512; getxattr a user.a; listxattr a; removexattr a user.b; close a; sleep 1; \
    drop-caches; list d UNLINK AFTER_LISTING; list . NOTHING; aio-write b 1 512; aio-read b 0 4K; setacl b 1000 0640; \
    stat a STATX_BASIC_STATS; write-pieces t 256K EVERY_OTHER; read-pieces h 10000 SCATTERED; \
    write-pieces h 100 BACKWARD; read-pieces t 4M FORWARD; stat t STATX_BASIC_STATS";

#[test]
fn agent_and_the_c_program_get_the_same_result_from_every_call_and_another_is_wrong_data() {
    let sandbox = Sandbox::new("client.kernel: debian-6.12\nserver.kernel: debian-6.12\nmount.lock: true");
    let listing: Listing = EVERY_CALL.parse().unwrap();
    assert!(
        kmatrix_protocol::Verb::ALL.iter().all(|verb| listing.calls.iter().any(|call| call.verb == *verb))
    );
    sandbox.write("every.c", listing.to_c(&[]));
    let printed = printed_by(&sandbox, "every.c", "m.yaml");
    let results = Vec::from_iter(printed.lines().filter_map(|line| Some(line.split_once(" => ")?.1)));
    assert_eq!(
        [results[1], results[8], results[22], results[47], results[48], results[51]],
        [
            "512",
            "EFAULT",
            "EACCES",
            "8",
            "512",
            "size=100000,mode=100644,links=2,uid=1000,gid=1000,mtime=1000000000"
        ],
        "{printed}"
    );
    assert_eq!([results[52], &results[53][..6], results[54]], ["131072", "10048:", "128"], "{printed}");
    assert!(results[56].starts_with("size=258048,mode=100600,links=2,"), "{printed}");
    let lines = listing.lines();
    let (given, steps) = lines.split_at(listing.given.len());
    let steps = steps.iter().zip(&results).map(|(step, result)| format!("{step} => {result}"));
    let steps = serde_json::json!(Vec::from_iter(given.iter().cloned().chain(steps)));
    let wrong = "[given file a size=4K, read a 0 8K => 4096:1]";
    let workloads = format!("[program: {{steps: {steps}}}, program: {{name: wrong, steps: {wrong}}}]");
    let run = sandbox.kmatrix(&format!("run m.yaml --out run --set 'workloads={workloads}'"));
    run.exits(3).says("step 1, `read a 0 8K`, gave 4096:");
    assert_eq!(sandbox.export().rows("workload=program metric=elapsed valid=true").len(), 1);
}

#[test]
fn kernel_against_itself_is_explored_through_an_interrupt_and_has_no_finding() {
    let sandbox = Sandbox::new("");
    let flags = "--side client --set mount.vers=3 --budget 25s --seed 7 --out run";
    let first = sandbox.start(&format!("explore debian-6.1 debian-6.1 {flags}"));
    wait_until("a program has run", || sandbox.read("run/exploring.jsonl").find('\n'));
    ends_on(first, Signal::SIGINT);
    sandbox.kmatrix("run --resume run").exits(0).says("with --seed 7").says("% in NFS client");
    let json = sandbox.kmatrix("compare --json run").exits(0).json();
    assert_eq!([&json["findings"], &json["coverage"]["not_run"]], [&serde_json::json!([]); 2]);
}

#[test]
#[ignore = "slow: an image with two kinds of mkfs"]
fn program_on_xfs_can_clone_and_the_next_has_the_cells_export_again() {
    let (given, clone) = ("given file a, given file b size=20K", "clone b a");
    let sandbox = Sandbox::new(&format!(
        "server.export: ext4\nmount.vers: 4.2\nworkloads:\n\
         - program: {{name: on-xfs, steps: [export xfs, {given}, {clone}, stat a STATX_SIZE => size=20480]}}\n\
         - program: {{name: on-ext4, steps: [{given}, {clone} => EOPNOTSUPP]}}"
    ));
    sandbox.run().exits(0);
    assert_eq!(sandbox.export().rows("metric=elapsed valid=true").len(), 2);
}

fn calls_in(printed: &str) -> u32 {
    printed.rsplit("In all: ").next().unwrap().split(' ').next().unwrap().parse().unwrap()
}

#[test]
#[ignore = "slow: three minutes of exploring, and a bisection"]
fn more_calls_are_found_with_a_matrix_a_c_program_and_a_bisection_that_show_them() {
    let sandbox = Sandbox::alone("");
    let explored = sandbox
        .kmatrix("explore debian-6.1 debian-7.2 --side client --budget 3m --seed 1 --out run")
        .exits(1);
    println!("{}", explored.stdout);
    let json = sandbox.kmatrix("compare --json run").json();
    let finding = json["findings"].as_array().unwrap().iter().find(|it| it["kind"] == "more-calls").unwrap();
    let matrix = format!("run/{}", finding["reproducer"].as_str().unwrap());
    sandbox.kmatrix(&format!("run {matrix} --out alone")).exits(1);
    let [old, new] = ["6.1", "7.2"].map(|kernel| {
        let cell = format!("{matrix} --cell debian-{kernel}");
        calls_in(&printed_by(&sandbox, &matrix.replace("matrix.yaml", "program.c"), &cell))
    });
    assert!(new > old, "{old} and {new} calls");
    sandbox.kmatrix(finding["bisect"].as_str().unwrap().strip_prefix("kmatrix ").unwrap()).exits(0);
}
