//! Hosts that differ from this one, made of it in a mount namespace.

use crate::sandbox::{Sandbox, Toy, cache, qemu, sh};

/// From here on, kmatrix starts in a namespace of its own, after this script.
fn after(sandbox: &mut Sandbox, script: &str) {
    let script = format!("{script}; exec \"$@\"");
    sandbox.launcher = ["unshare", "-rm", "sh", "-ec", &script, "sh"].map(str::to_owned).into();
}

#[test]
#[ignore = "slow: needs a mount namespace"]
fn host_with_qemu_where_rhel_has_it_runs() {
    let mut sandbox = Sandbox::new("");
    sandbox.kmatrix("kernel fetch m.yaml").exits(0);
    let link = format!("ln -s \"$(command -v '{}')\" /usr/libexec/qemu-kvm", qemu());
    after(
        &mut sandbox,
        &format!("mount -t tmpfs none /usr/libexec; {link}; PATH=/nonexistent; unset KMATRIX_QEMU"),
    );
    sandbox.kmatrix("doctor").exits(0).says("/usr/libexec/qemu-kvm -cpu");
    sandbox.run().exits(0);
}

#[test]
#[ignore = "slow: needs a mount namespace"]
fn host_whose_apparmor_forbids_taps_is_told_so_by_doctor_and_by_a_run() {
    let mut sandbox = Sandbox::new("link.kind: tap");
    let forbid = "mount --bind /dev/net/tun /dev/net/tun; mount -o remount,bind,nodev /dev/net/tun";
    after(&mut sandbox, forbid);
    assert!(!sandbox.kmatrix("doctor").says("cannot make a tap link").stdout.contains("AppArmor"));
    let switch = "mount -t tmpfs none /proc/sys/kernel; echo 1 > /proc/sys/kernel/apparmor_restrict_unprivileged_userns";
    after(&mut sandbox, &format!("{forbid}; {switch}"));
    sandbox.kmatrix("doctor").exits(0).says("AppArmor takes the capabilities");
    sandbox.run().exits(4).says("sysctl kernel.apparmor_restrict_unprivileged_userns=0");
}

#[test]
#[ignore = "slow: needs a mount namespace"]
fn host_whose_disk_fills_up_in_a_build_is_blamed_and_builds_once_there_is_room() {
    let mut toy = Toy::new();
    toy.sh("echo 'char large[8 << 20] = {1};' >> linux/nfs.c; mkdir cache");
    toy.define("tree: linux");
    let script =
        "mount -t tmpfs -o size=4m none cache; \"$@\" || echo \"exit $?\"; mount -o remount,size=1g cache";
    after(&mut toy.0, script);
    let finished =
        toy.0.kmatrix("kernel build k.yaml k").exits(0).says("of the cache's disk is free").says("exit 4");
    assert!(finished.says("0.1, from").stdout.trim_end().ends_with("/vmlinux"));
}

/// The stored model stands for that of an agent which was built with RHEL 10's C library.
#[test]
fn host_whose_programs_need_a_later_cpu_keeps_it_when_the_run_is_resumed() {
    let sandbox = Sandbox::new(
        "workloads: [command: {run: 'ls; /files/0/later', files: [later], warm_up: false}]\nclock: real",
    );
    sandbox
        .write("later.c", r#"int main(void) { __asm__("vpaddd %ymm0, %ymm0, %ymm0; popcnt %eax, %eax"); }"#);
    sh(&sandbox.path(""), "cc -static -o later later.c");
    sandbox.kmatrix("run m.yaml --accel tcg --out run").exits(3);

    let mut header = sandbox.header();
    header["host"]["guest_cpu"] =
        "qemu64,+ssse3,+sse4.1,+sse4.2,+popcnt,+avx,+avx2,+bmi1,+bmi2,+f16c,+fma,+abm,+movbe,+xsave,+xsaveopt".into();
    sandbox.write("run/run.json", header.to_string());
    sandbox.write("run/trials.jsonl", "");
    sandbox.kmatrix("run --resume run --rounds 1").exits(0);
}

#[test]
fn host_with_a_kernel_but_not_its_modules_is_told_so_by_doctor_and_by_a_run() {
    let sandbox = Sandbox::new("client.kernel: {package: image.deb}");
    crate::archives::pack(&sandbox, "debian-6.1", "image.deb", "boot");
    sandbox
        .kmatrix("doctor m.yaml")
        .exits(4)
        .says("MISSING cell default, client: its kernel")
        .says("lacks the module virtio_pci");
    sandbox.run().exits(3).says("lacks the module virtio_pci");
    sandbox.kmatrix("doctor base.yaml").exits(0).says("ok      kernel `debian-6.1`");
}

#[test]
fn host_keeps_the_exports_disk_where_it_is_told_to() {
    let mut sandbox = Sandbox::new("server.export: ext4");
    sandbox.kmatrix("doctor").says(&format!("the export's disk goes in {}", cache().display()));
    sandbox.set_path("KMATRIX_SCRATCH", &sandbox.path("absent"));
    sandbox.kmatrix("doctor").says("absent  a folder for the export's disk");
    sandbox.run().exits(4).says("/absent (KMATRIX_SCRATCH moves it)");
}
