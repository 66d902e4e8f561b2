//! Kerberos, TLS, RDMA, pNFS and locks on real guests: that each works, and that its proof can fail.

use crate::sandbox::{Sandbox, sh};
use serde_json::Value;

const NEW_KERNELS: &str = "client: {kernel: debian-6.12}\nserver: {kernel: debian-6.12}\n";

/// A workload that mounts the export again, with a `sed` script run over the options, and then writes.
fn remounting(name: &str, change: &str) -> String {
    format!(
        "command: {{name: {name}, remount: false, warm_up: false, writes: 64K, run: 'dd if=/dev/zero of=f bs=64K count=1 conv=fsync', \
         setup: 'cd /; umount -l $MOUNTS; mount -t nfs -o $(echo $MOUNT_OPTIONS | sed \"{change}\") $MOUNT_SOURCE $MOUNTS'}}"
    )
}

fn samples(trial: &Value) -> &[Value] {
    trial["samples"].as_array().unwrap()
}

/// The reason for each invalid sample.
fn faults(sandbox: &Sandbox) -> Vec<String> {
    let trials = sandbox.read_json_lines("run/trials.jsonl");
    let invalid = trials.iter().flat_map(samples).filter(|sample| sample["status"] == "invalid");
    invalid.map(|sample| sample["note"].as_str().unwrap().to_owned()).collect()
}

/// Runs a cell with the feature, and then takes the feature away within the same boot.
fn works_until_defeated(settings: &str, change: &str, fault: &str, driver: &str) -> Sandbox {
    let sandbox = Sandbox::new(&format!(
        "{NEW_KERNELS}{settings}\nprofile: false\nworkloads: [iozone: {{sizes: 256K, tests: [write, read]}}, {}]",
        remounting("defeat", change)
    ));
    sandbox.run().exits(3).says(driver);
    assert_eq!(sandbox.export().rows("workload=iozone metric=throughput valid=true").len(), 2);
    assert_eq!(faults(&sandbox), [fault]);
    sandbox
}

#[test]
fn krb5p_is_valid_until_a_mount_only_signs() {
    let settings = "mount: {sec: krb5p}\nserver.options: 'sec=krb5i:krb5p'";
    let fault = "wrong security: the mount has sec=krb5i, not krb5p";
    let sandbox = works_until_defeated(settings, "s/krb5p/krb5i/", fault, "cts(cbc(");
    // A keytab starts with its version and the length of its first entry.
    assert_eq!(sh(&sandbox.path("run"), r"grep -rlaP '^\x05\x02\x00\x00\x00' . || true"), "");
}

#[test]
fn tls_is_valid_until_a_mount_is_plain() {
    let settings = "link.ip: 6\nmount: {xprtsec: mtls}\nserver.options: 'xprtsec=none:mtls'";
    let fault = "not over TLS: the mount has xprtsec=none, not mtls";
    let sandbox = works_until_defeated(settings, "s/,xprtsec=mtls//", fault, ", by gcm_base(");
    assert_eq!(sh(&sandbox.path("run"), "grep -rl 'PRIVATE KEY' . || true"), "");
}

#[test]
fn rdma_is_valid_until_a_mount_is_over_tcp() {
    let fault = "not over RDMA: the mount's transport is tcp";
    works_until_defeated("mount: {proto: rdma}", "s/=rdma/=tcp/; s/20049/2049/", fault, "rdma_rxe");
}

#[test]
#[ignore = "slow: a boot with xfs"]
fn pnfs_is_valid_until_unaligned_writes_fall_back_to_the_server() {
    let sandbox = Sandbox::new(&format!(
        "{NEW_KERNELS}server.pnfs: block\nworkloads: [iozone: {{sizes: 1M, tests: [write, rewrite, read]}}, \
         command: {{run: 'dd if=/dev/zero of=f bs=1000 count=3 oflag=direct'}}]"
    ));
    sandbox.run().exits(3);
    let export = sandbox.export();
    assert!(export.value("test=rewrite metric=disk.client.written_bytes") >= 1_048_576.0);
    assert!(export.value("test=read metric=wire.client.rx_bytes") < 20_000.0);
    assert_eq!(
        faults(&sandbox),
        ["not by pNFS: 3 READ and WRITE calls went through the server, and not to the disk"]
    );
}

/// Fails unless the server has the lock that it holds.
const SEES_ITS_LOCK: &str = "command: {warm_up: false, packages: [util-linux], \
    server_setup: 'cd /; (until grep -qE \"POSIX|OFDLCK\" /proc/locks; do sleep 0.1; done; touch $SHARED/seen) &', \
    run: 'flock f timeout 10 sh -c \"until ls $SHARED | grep seen; do touch $SHARED/poke; sleep 0.1; done\"'}";

#[test]
fn pasted_v3_mount_takes_its_locks_to_the_server() {
    let sandbox = Sandbox::new(&format!(
        "mount: {{options: 'nas:/vm /vm nfs vers=3,hard 0 0'}}\nworkloads: [{SEES_ITS_LOCK}]"
    ));
    sandbox.run().exits(0);
    assert_eq!(sandbox.export().rows("metric=elapsed valid=true").len(), 1);
}

#[test]
#[ignore = "slow: three guests, one with nfs-ganesha"]
fn ganesha_serves_contended_v3_locks() {
    let sandbox = Sandbox::new(
        "client: {count: 2}\nserver: {software: ganesha, export: ext4}\nmount: {vers: 3}\n\
         workloads: [locks: {count: 20, tests: [uncontended, contended]}]",
    );
    sandbox.run().exits(0);
    assert_eq!(sandbox.export().rows("metric=rate valid=true").len(), 2);
}

#[test]
#[ignore = "slow: nine guests"]
fn clients_with_different_kernels_count_right_under_contended_locks_unless_those_are_local() {
    let sandbox = Sandbox::new(
        "client: {kernel: null, kernels: [debian-6.1, debian-7.2]}\nserver: {kernel: debian-6.12}\nworkloads: [locks]\n\
         matrix: {mount: [{vers: 3}, {vers: 4.2}, {vers: 3, options: local_lock=all}]}",
    );
    sandbox.run().exits(3);
    let mut trials = sandbox.read_json_lines("run/trials.jsonl");
    trials.sort_by_key(|trial| trial["cell"].as_u64());
    let statuses =
        |cell: usize| Vec::from_iter(samples(&trials[cell]).iter().map(|it| it["status"].as_str().unwrap()));
    assert_eq!(statuses(0), ["valid"; 3]);
    assert_eq!(statuses(1)[1..], ["valid"; 2]);
    assert!(samples(&trials[1])[1]["metrics"]["rpc.client.LOCK"].as_f64().unwrap() >= 200.0);
    assert!(samples(&trials[1])[2]["metrics"]["rpc.server.DELEGRETURN"].as_f64().unwrap() >= 16.0);
    // A handover takes no lock.
    assert_eq!(statuses(2).last(), Some(&"valid"));
    let [.., alone, contended] = &faults(&sandbox)[..] else { panic!("{:?}", faults(&sandbox)) };
    assert_eq!(alone, "not locked on the server: the mount has local_lock=all, not none");
    assert!(contended.starts_with("wrong data") && contended.contains("should have 200"), "{contended}");
}

#[test]
#[ignore = "slow: three guests with daemons"]
fn under_kerberos_owners_can_be_set_and_a_v4_0_server_recalls_delegations() {
    let sandbox = Sandbox::new(
        "client: {count: 2}\nmount: {sec: krb5i, vers: 4.0}\nworkloads: [locks: {files: 16, tests: [handover]}, \
         command: {server_setup: 'kill -PIPE $(pidof rpc.gssd)', run: 'touch f && chown 1234:56 f && test $(stat -c %u:%g f) = 1234:56'}]",
    );
    sandbox.run().exits(0);
    assert!(sandbox.export().value("test=handover metric=rpc.server.DELEGRETURN") >= 1.0);
}

/// Now and then, rpc.gssd looks just as the kernel makes a mount's two pipes, and takes the older one. Here it is left
/// no other, and is started anew so that it knows nothing from an earlier mount.
#[test]
#[ignore = "slow: a boot with daemons"]
fn kerberos_mounts_through_the_old_pipe_which_names_no_cipher() {
    let script = r"set -e; cd /; gssd=$(pidof rpc.gssd); words=$(tr '\0' ' ' < /proc/$gssd/cmdline)
        old_pipe='/run/rpc_pipefs/nfs/*/krb5'
        umount -l $MOUNTS; while test -e $old_pipe; do sleep 0.1; done; kill -STOP $gssd
        mount -t nfs -o $MOUNT_OPTIONS $MOUNT_SOURCE $MOUNTS & mounting=$!
        until test -e $old_pipe; do sleep 0.1; done; exec 3<> $(echo $old_pipe)
        $words > /dev/console 2>&1 3>&- &
        wait $mounting; ls -l /proc/$!/fd | grep -q /krb5";
    let sandbox = Sandbox::new(&format!(
        "{NEW_KERNELS}mount: {{sec: krb5i, vers: 3}}\nprofile: false\nworkloads: [command: {{remount: false, warm_up: false, \
         writes: 64K, run: 'dd if=/dev/zero of=f bs=64K count=1 conv=fsync', setup: {script:?}}}]"
    ));
    sandbox.run().exits(0);
    assert_eq!(sandbox.export().rows("metric=throughput valid=true").len(), 1);
}

#[test]
#[ignore = "slow: eight boots with daemons"]
fn capture_has_the_files_bytes_only_without_encryption() {
    let sandbox = Sandbox::new(&format!(
        "{NEW_KERNELS}capture: pcap\nmatrix: {{mount: [{{}}, {{sec: krb5i}}, {{sec: krb5p}}, {{xprtsec: tls}}]}}\n\
         workloads: [command: {{run: 'yes plainwords | head -c 110000 | dd of=f conv=fsync', writes: 110000}}]"
    ));
    sandbox.run().exits(0);
    let count = |cell: usize| {
        let script = format!(
            "test $(cat {cell}-*/*.pcap | wc -c) -gt 110000; cat {cell}-*/*.pcap | grep -ao plainwords | wc -l"
        );
        sh(&sandbox.path("run/logs/capture"), &script).parse::<u32>().unwrap()
    };
    let counts = [1, 2, 3, 4].map(count);
    assert!(counts[0] > 9000 && counts[1] > 9000 && counts[2..] == [0, 0], "{counts:?}");
}

#[test]
#[ignore = "slow: three boots"]
fn daemon_that_dies_is_named_with_its_log_and_a_kernel_that_lacks_a_feature_is_unsupported() {
    let sandbox = Sandbox::new(&format!(
        "{NEW_KERNELS}mount: {{xprtsec: tls}}\nworkloads: [command: {{run: ls, server_setup: 'kill -9 $(pidof tlshd); sleep 5'}}]"
    ));
    sandbox.run().exits(3).says("the server lost a daemon").says("tlshd ended with signal: 9");
    let failure = &sandbox.read_json_lines("run/trials.jsonl")[0]["failure"];
    assert!(
        failure["kind"] == "daemon" && failure["excerpt"].to_string().contains("ktls-utils"),
        "{failure}"
    );
    let unsupported =
        |set: &str| sandbox.kmatrix(&format!("run m.yaml --set {set}")).says("unsupported on the");
    unsupported("client.kernel=debian-6.1")
        .says("without CONFIG_NET_HANDSHAKE; this takes Linux 6.5 or later");
    unsupported("server.write./sys/kernel/debug/nfsd/io_cache_read=2")
        .says("has no file /sys/kernel/debug/nfsd/io_cache_read");
}

/// Every feature over both families, and on each version that has it. Returns what was unsupported.
fn each_feature_on(kernel: &str, versions: &str) -> Vec<String> {
    let sandbox = Sandbox::new(&format!(
        "client.kernel: {kernel}\nserver.kernel: {kernel}\nprofile: false\nbudget: 3h\n\
         workloads: [iozone: {{sizes: 256K, tests: [write, read]}}, locks: {{count: 10, tests: [uncontended]}}]\n\
         matrix: {{mount: [{{}}, {{sec: krb5}}, {{sec: krb5i}}, {{sec: krb5p}}, {{xprtsec: tls}}, {{xprtsec: mtls}}, {{proto: rdma}}], \
         server.pnfs: [none, block], mount.vers: [3, 4.0, 4.1, 4.2], link.ip: [4, 6]}}\n\
         exclude: [{{server.pnfs: block, mount.vers: [3, 4.0]}}, {versions}, {{server.pnfs: block, mount: \
         [{{sec: krb5}}, {{sec: krb5i}}, {{sec: krb5p}}, {{xprtsec: tls}}, {{xprtsec: mtls}}, {{proto: rdma}}]}}]"
    ));
    sandbox.run().exits(0);
    let trials = sandbox.read_json_lines("run/trials.jsonl");
    let (ran, unsupported): (Vec<&Value>, Vec<&Value>) =
        trials.iter().partition(|trial| trial["failure"].is_null());
    assert!(ran.iter().all(|trial| samples(trial).len() == 3));
    println!("{kernel}: {} cells are valid, and {} unsupported", ran.len(), unsupported.len());
    unsupported.iter().map(|trial| trial["failure"]["title"].as_str().unwrap().to_owned()).collect()
}

/// Leaves v3 over IPv6 and v4.2 over IPv4.
const TWO_OF_EIGHT: &str =
    "{mount.vers: [4.0, 4.1]}, {mount.vers: 3, link.ip: 4}, {mount.vers: 4.2, link.ip: 6}";

#[test]
#[ignore = "slow: 45 cells"]
fn each_feature_is_valid_on_new_kernels() {
    let half = "{mount.vers: [3, 4.1], link.ip: 6}, {mount.vers: [4.0, 4.2], link.ip: 4}";
    assert_eq!(
        [each_feature_on("debian-6.12", half), each_feature_on("debian-7.2", TWO_OF_EIGHT)],
        [[""; 0]; 2]
    );
}

#[test]
#[ignore = "slow: 30 cells"]
fn each_feature_but_tls_is_valid_on_old_kernels() {
    for kernel in ["debian-5.10", "debian-6.1"] {
        let reason = format!(
            "its kernel `{kernel}` is built without CONFIG_NET_HANDSHAKE; this takes Linux 6.5 or later"
        );
        assert_eq!(each_feature_on(kernel, TWO_OF_EIGHT), [reason.as_str(); 4]);
    }
}

#[test]
#[ignore = "slow, builds kernels: builds a kernel"]
fn built_kernel_gets_the_options_of_each_feature() {
    let sandbox = Sandbox::alone(
        "kernels: {built: {debian_source: 6.12}}\nclient: {kernel: built}\nprofile: false\n\
         matrix: {server: [{kernel: built, export: btrfs, write: {/sys/kernel/debug/fault_around_bytes: 4096}}, {kernel: built, pnfs: block}], \
         mount: [{sec: krb5p}, {xprtsec: mtls}, {proto: rdma}]}",
    );
    sandbox.run().exits(0);
    assert_eq!(sandbox.export().rows("metric=throughput valid=true").len(), 12);
    assert_eq!(sandbox.header()["kernels"].as_array().unwrap().len(), 1);
}

#[test]
#[ignore = "slow: a stock matrix"]
fn security_matrix_answers_that_krb5p_is_slower_for_its_crypto() {
    let sandbox = Sandbox::alone("");
    println!("{}", sandbox.kmatrix("run security --out run --brief").exits(1).stdout);
    let why = sandbox.kmatrix("why run --json").json();
    let of_krb5p =
        Vec::from_iter(why["answers"].as_array().unwrap().iter().filter(|it| it["value"] == "krb5p"));
    assert_eq!(of_krb5p.len(), 2);
    for answer in of_krb5p {
        let first = &answer["sides"][answer["side"].as_str().unwrap()]["groups"][0]["name"];
        assert_eq!([&answer["verdict"], first], ["regression", "crypto"]);
    }
}
