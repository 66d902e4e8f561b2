//! A setting takes effect in the guest, or the user is told.

use crate::sandbox::Sandbox;

#[test]
fn servers_limit_rises_to_fit_the_mount_unless_it_is_set_and_then_there_is_no_verdict() {
    let sandbox = Sandbox::new(
        "matrix: {server.max_block_size: [null, 256K], mount.block_size: [256K, 1M]}\ncompare: mount.block_size",
    );
    sandbox
        .kmatrix("run m.yaml --out run --strict")
        .exits(5)
        .says("cell 256K/1M: warning: `mount option rsize` did not take effect: the matrix asks for 1M, and the guest has 256K")
        .says("256K/1M is not compared with 256K/256K: they should differ in `mount option rsize`");
    let sizes = sandbox.export().values("test=read metric=mount.wsize");
    assert_eq!(sizes.iter().filter(|size| **size == 1_048_576.0).count(), 1, "{sizes:?}");
    assert_eq!(sandbox.export().value("cell=null/1M test=read metric=mount.rsize"), 1_048_576.0);
    let compared = sandbox.comparisons("run", 0);
    assert!(compared.len() == 2 && compared.iter().all(|row| row["cell"] == "null/1M"), "{compared:?}");
}

#[test]
fn pasted_mount_runs_and_only_what_the_guests_do_not_have_is_named() {
    let sandbox = Sandbox::new(
        "mount:\n  options: 'nas:/a /a nfs rw,relatime,vers=3,rsize=131072,wsize=100000,namlen=255,soft,nocto,noacl,\
         nordirplus,sync,actimeo=7,proto=tcp,timeo=50,retrans=4,lookupcache=positive,nconnect=2,sec=sys,mountaddr=192.0.2.1,\
         mountvers=3,mountport=20048,mountproto=udp,addr=192.0.2.1,x-systemd.automount,fsc 0 0'\n  slots: 8\n  readahead: 1M\n\
         client:\n  cpus: 2\n  cmdline: nr_cpus=1 nfs.max_session_slots=17\n  sysctl: {net.ipv4.tcp_rmem: 4096 65536}\n  \
         write: {/sys/class/net/port0_0/mtu: 1400, /proc/sys/vm/drop_caches: 3, /sys/kernel/mm/transparent_hugepage/enabled: never}\n\
         server:\n  sysctl: {fs.leases-enable: 0}\n  write: {/proc/fs/nfsd/max_block_size: 131073}\n\
         workloads:\n- command: {run: 'cat /sys/module/nfs/parameters/max_session_slots; touch a', server_setup: 'grep -x 0 /proc/sys/fs/leases-enable', \
         warm_up: false, metric: {pattern: '(\\d+)', better: higher}}",
    );
    let output = sandbox.run().exits(0).says("`fsc` does nothing").says("addr=192.0.2.1` is dropped").stdout;
    let unmet = output
        .lines()
        .filter(|line| line.contains("did not take effect"))
        .map(|line| line.split('`').nth(1).unwrap());
    assert_eq!(
        Vec::from_iter(unmet),
        ["client.cpus", "link.mtu", "mount option wsize", "server.write./proc/fs/nfsd/max_block_size"],
        "{output}"
    );
    let export = sandbox.export();
    assert_eq!(
        [export.value("metric=mount.rsize valid=true"), export.value("metric=result")],
        [131_072.0, 17.0]
    );
}
