//! Real programs and the user's own, where their time goes, and `tune`.

use crate::sandbox::{Sandbox, sh};

#[test]
fn each_stock_program_proves_its_result_and_a_warm_client_makes_fewer_calls() {
    let sandbox = Sandbox::new(
        "profile: false\nserver.options: root_squash\nworkloads:\n- applications: {name: cold, folder: 20, tree: 3}\n\
         - applications: {name: warm, tree: 3, tests: [du, rm-r], remount: false}",
    );
    sandbox.run().exits(0);
    let export = sandbox.export();
    assert_eq!(export.rows("metric=elapsed valid=true").len(), 16);
    let calls = |workload| export.value(&format!("workload={workload} test=du metric=rpc.client.calls"));
    assert!(calls("warm") < calls("cold"), "{} {}", calls("warm"), calls("cold"));
}

/// On v3, `ls -l` would leave each entry's type in the cache, and `find` would then ask for none.
#[test]
fn warm_program_does_the_same_work_whatever_ran_before_it() {
    let sandbox = Sandbox::new(
        "client.kernel: debian-6.12\nmount.vers: 3\nserver.export: ext4\nworkloads:\n\
         - applications: {name: after, remount: false, tests: [ls-l, find]}\n\
         - applications: {name: alone, remount: false, tests: [find]}",
    );
    sandbox.run().exits(0);
    let export = sandbox.export();
    let [after, alone] = ["after", "alone"]
        .map(|it| export.value(&format!("workload={it} test=find metric=instructions.client")));
    assert!((after / alone - 1.0).abs() < 0.15, "{after} {alone}");
}

#[test]
fn listing_test_makes_the_calls_of_find_and_ls_spends_its_time_as_a_capture_shows() {
    let sandbox = Sandbox::new(
        "kernel: debian-6.12\nmount.vers: 3\nserver.export: ext4\ncapture: [pcap, latency]\nworkloads:\n\
         - metadata: {files: 1000, size: 0, tests: readdir-stat}\n- applications: {tests: [ls-l, find]}",
    );
    let brief = sandbox.kmatrix("run m.yaml --out run --brief").exits(0).stdout;
    assert!(brief.lines().next().unwrap().contains("% in 1001 GETACL calls"), "{brief}");
    let export = sandbox.export();
    let [own, real] =
        ["readdir-stat", "find"].map(|test| export.value(&format!("test={test} metric=rpc.client.calls")));
    assert!(real > 400.0 && (own / real - 1.0).abs() < 0.02, "{own} {real}");

    let why = sandbox.kmatrix("why run --cell default --test ls-l --json").exits(0).json();
    let first = &why["time"][0]["operations"][0];
    assert_eq!((first["name"].as_str(), first["calls"].as_u64()), (Some("GETACL"), Some(1001)));
    assert!(first["server"].as_f64() > Some(0.0) && first["network"].as_f64() > Some(100e-6), "{first}");
    // The replies of the program for ACLs: how long each took, and when it came.
    let fields = "-Y 'rpc.msgtyp == 1 && rpc.program == 100227' -T fields -e rpc.time -e frame.time_relative";
    let replies = sh(&sandbox.path("run/logs/capture"), &format!("tshark -r */client*.ls-l.pcap {fields}"));
    let numbers = Vec::from_iter(replies.split_whitespace().map(|it| it.parse::<f64>().unwrap()));
    let captured = numbers.iter().step_by(2).sum::<f64>() / numbers.last().unwrap();
    assert!((first["share"].as_f64().unwrap() - captured).abs() <= 0.05, "{first} {captured}");
    assert!(sandbox.read("run/report.html").contains(r#"title="GETACL: "#));
}

#[test]
fn users_command_has_bash_its_user_its_folder_and_awk_on_a_read_only_mount_of_each_release() {
    let sandbox = Sandbox::new(
        "mount.options: ro\nprofile: false\nmatrix: {tools: [bookworm, trixie]}\nworkloads:\n- command:\n    \
         {user: 1234, files: [app, count.sh], setup: 'echo 7 > seven', run: count.sh, warm_up: false,\n     \
          metric: {pattern: 'is ([0-9]+)', better: higher}}",
    );
    sandbox.write("app/.git/data", "100\n");
    sandbox.write(
        "count.sh",
        "set -e\r\n! touch other\r\n[ $(id -un) = user1234 ] && [ $(stat -c %u seven) = 1234 ]\r\n\
         { cat seven $FILES/app/.git/data; printf '%s\\n' {1..3}; ls --version | grep -om1 '[0-9]$'; } |\r\n\
         /usr/bin/awk '{ sum += $1 } END { print \"it is\", sum }'\r\n",
    );
    sandbox.run().exits(0);
    // The coreutils of the two are 9.1 and 9.7.
    assert_eq!(sandbox.export().values("metric=result valid=true").iter().sum::<f64>(), 2.0 * 113.0 + 8.0);
}

#[test]
fn client_keeps_its_lock_when_a_script_restarts_nfsd() {
    let sandbox = Sandbox::new(
        r#"
profile: false
server.lease: 10s
matrix: {mount.vers: [3, 4.2]}
workloads:
- command:
    warm_up: false
    packages: [util-linux]
    server_setup: |
      (cd /; until [ -e $SHARED/go ]; do sleep 0.2; done; nfsd=/proc/fs/nfsd
       echo 0 > $nfsd/threads; sleep 2; echo tcp 2049 > $nfsd/portlist; echo 8 > $nfsd/threads
       sleep 8; grep -c 'POSIX.*WRITE' /proc/locks > $SHARED/count; mv $SHARED/count $SHARED/locks) &> /dev/null &
    run: |
      set -e; exec 9> f; flock 9; touch $SHARED/go
      until ls $SHARED | grep -q locks; do echo x >&9; sync f; sleep 0.3; done
      echo held $(< $SHARED/locks)
    metric: {pattern: 'held (.*)', better: higher}
"#,
    );
    // With a delegation, the lock would stay on the client.
    sandbox.kmatrix("run m.yaml --out run --set server.delegations=false").exits(0);
    assert_eq!(sandbox.export().values("metric=result valid=true"), [1.0, 1.0]);
}

/// With four calls in flight, a direct read of 64K takes one round trip in blocks of 64K, two in 8K and four in 4K.
#[test]
fn tune_boots_the_losers_once_and_prints_the_winner_as_an_fstab_line() {
    let sandbox = Sandbox::new(
        "link.delay: 10ms\nworkloads: [iozone: {sizes: 1M, record: 64K, tests: read, direct: true}]\nmount.readahead: 64K\n\
         matrix: {mount.block_size: [4K, 64K, 8K], mount.nconnect: [2]}\nmount.slots: 2\nmount.vers: 3",
    );
    let told = sandbox.kmatrix("tune m.yaml --out run --strict").exits(0);
    told.says("\nSERVER:/EXPORT /mnt nfs vers=3,proto=tcp,rsize=65536,wsize=65536,nconnect=2 0 0\n")
        .says("nfs=64\n");
    let json = sandbox.kmatrix("compare run --json").exits(0).json();
    let cells = json["ranking"]["cells"].as_array().unwrap().iter();
    let found = Vec::from_iter(cells.map(|it| (it["cell"].as_str().unwrap(), it["boots"].as_u64().unwrap())));
    assert_eq!(found, [("64K/2", 3), ("8K/2", 3), ("4K/2", 1)]);
}

#[test]
#[ignore = "slow: a whole check of the stock programs"]
fn check_of_applications_decides_every_program_for_the_upgrade() {
    let sandbox = Sandbox::alone("");
    let json = sandbox.kmatrix("check debian-6.1 debian-6.12 --matrix applications --json").json();
    let upgrade = json["upgrade"].as_array().unwrap();
    assert!(upgrade.len() >= 20 && upgrade.iter().all(|it| it["verdict"] != "undecided"), "{upgrade:?}");
}

#[test]
#[ignore = "slow: a whole check"]
fn stock_check_reports_the_slower_find_and_the_built_in_listing_agrees() {
    let sandbox = Sandbox::alone("");
    let json = sandbox.kmatrix("check debian-5.10 debian-6.12 --explore 0 --json").exits(1).json();
    for test in ["find", "readdir-stat"] {
        let own = json["upgrade"].as_array().unwrap().iter().find(|it| it["test"] == test).unwrap();
        assert_eq!(own["verdict"], "regression", "{own}");
    }
}
