//! Kernels from each kind of binary source.

use crate::sandbox::Sandbox;
use std::process::Command;

#[test]
#[ignore = "slow: packs and boots a kernel four ways"]
fn same_kernel_boots_from_a_deb_an_rpm_a_bzimage_and_a_vmlinux() {
    let mut sandbox = Sandbox::new("");
    let (entry, identity) = (sandbox.kernel("debian-6.1"), sandbox.kernel_identity("debian-6.1"));

    // Packages of our own making, with only the modules that a run needs.
    let script = "mkdir -p p/boot p/lib/modules/r/kernel && cp \"$0/bzImage\" p/boot/vmlinuz-r && cp \"$0/vmlinux\" . && \
        for m in $(ls \"$0/modules\" | grep -E '^(virtio|nfs|sunrpc|lockd|grace|auth_rpc|fscache|netfs|dns_res|.*failover)'); \
        do cp \"$0/modules/$m\" p/lib/modules/r/kernel/$m.ko; done && tar -C p -cf data.tar . && ar rc k.deb data.tar && \
        printf 'Name: k\\nVersion: 1\\nRelease: 1\\nSummary: k\\nLicense: GPL\\nAutoReqProv: no\\n%%description\\n%%files\\n/boot\\n/lib\\n' > k.spec && \
        cp -r p root && rpmbuild --quiet -bb --buildroot \"$PWD/root\" -D \"_topdir $PWD/rpm\" -D \"_dbpath $PWD/db\" -D '_binary_payload w1.zstdio' -D '_build_id_links none' k.spec && mv rpm/RPMS/*/*.rpm k.rpm";
    assert!(
        Command::new("sh")
            .args(["-ec", script])
            .arg(&entry)
            .current_dir(sandbox.path(""))
            .status()
            .unwrap()
            .success()
    );
    sandbox.write(
        "own.yaml",
        "extends: base.yaml\nkernels:\n  deb: {package: k.deb}\n  rpm: {package: k.rpm}\n  bz: {image: p/boot/vmlinuz-r, modules: p/lib/modules/r}\n  \
         elf: {image: vmlinux, modules: p/lib}\nserver.export: tmpfs\nmatrix: {client.kernel: [deb, rpm], server.kernel: [bz, elf]}\nexclude: [{client.kernel: deb, server.kernel: bz}, {client.kernel: rpm, server.kernel: elf}]\ncompare: []",
    );
    sandbox.environment.push(("KMATRIX_CACHE", "own-cache".into()));
    sandbox.go_offline();
    sandbox.kmatrix("run own.yaml --out run").exits(0);
    let kernels = sandbox.header()["kernels"].as_array().unwrap().clone();
    assert_eq!(kernels.len(), 4);
    assert!(
        kernels.iter().all(|kernel| ["release", "sha256"]
            .iter()
            .all(|fact| kernel["identity"][fact] == identity[fact]))
    );

    sandbox
        .kmatrix("run m.yaml --set 'client.kernel={image: m.yaml}'")
        .exits(2)
        .says("not an x86-64 Linux kernel");
    sandbox.kmatrix("run m.yaml --set 'client.kernel={package: m.yaml}'").exits(2).says("not a .deb");
}

#[test]
#[ignore = "slow: 64 pairs"]
fn every_pair_of_stock_kernels_passes_on_v3_and_v4_2_over_both_families() {
    let kernels = "[debian-5.10, debian-6.1, debian-6.12, debian-7.2]";
    let sandbox = Sandbox::new(&format!(
        "workloads: [iozone: {{sizes: 128K}}]\ncompare: []\n\
         matrix: {{client.kernel: {kernels}, server.kernel: {kernels}, mount.vers: [3, 4.2], link.ip: [4, 6]}}"
    ));
    sandbox.run().exits(0);
    let export = sandbox.export();
    assert_eq!(export.rows("metric=throughput valid=true").len(), 64 * 13);
}
