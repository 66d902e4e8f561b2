//! Appliances: images that boot under UEFI firmware, in a network namespace of the test's own.

use crate::sandbox::{Sandbox, qemu, wait_until};
use std::process::{Child, Command, Stdio};

/// `control` joins the runner to the management ports, and `data` the measured ones to each other.
const NETWORK: &str = "for bridge in control data; do ip link add $bridge up type bridge; done; ip link set lo up; ip addr add 192.0.2.1/24 dev control
    for node in one two; do for bridge in control data; do ip tuntap add $bridge-$node mode tap; ip link set $bridge-$node up master $bridge; done; done
    : > made; read -r _; exec timeout 1h dnsmasq --no-daemon --conf-file=/dev/null --port=0 --interface=control --no-ping --leasefile-ro --dhcp-range=192.0.2.10,192.0.2.10";

struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        let _ = nix::sys::signal::kill(
            nix::unistd::Pid::from_raw(self.0.id().cast_signed()),
            nix::sys::signal::Signal::SIGTERM,
        );
        let _ = self.0.wait();
    }
}

fn power_on(sandbox: &Sandbox, node: &str, format: &str, number: u8) -> Process {
    let firmware =
        ["/usr/share/ovmf/OVMF.fd", "/usr/share/edk2/ovmf/OVMF_CODE.fd", "/usr/share/edk2/x64/OVMF.4m.fd"];
    let firmware = firmware.into_iter().find(|file| std::fs::exists(file).unwrap()).unwrap();
    let card = |bridge: &str, model: &str, last: u8| {
        format!(
            "-netdev tap,id={bridge},ifname={bridge}-{node},script=no,downscript=no -device {model},netdev={bridge},romfile=,mac=52:54:00:00:0{number}:0{last}"
        )
    };
    let options = format!(
        "-nodefaults -display none -vga std -machine q35 -accel tcg -m 1G -bios {firmware} -serial file:{node}.log -device virtio-rng-pci \
         -drive if=virtio,format={format},file={node}.{format} {} {} -drive if=none,id=spare,format=raw,file={node}.disk -device virtio-blk-pci,drive=spare,serial=SPARE",
        card("control", "virtio-net-pci", 1),
        card("data", "e1000", 2),
    );
    std::fs::File::create(sandbox.path(&format!("{node}.disk"))).unwrap().set_len(600 << 20).unwrap();
    let mut machine = Command::new(&sandbox.launcher[0]);
    machine.args(&sandbox.launcher[1..]).arg(qemu());
    Process(machine.args(options.split_whitespace()).current_dir(sandbox.path("")).spawn().unwrap())
}

#[test]
#[ignore = "slow: firmware, and a kexec for every trial"]
fn two_images_boot_under_uefi_run_a_matrix_through_kexec_and_refuse_a_wrong_key() {
    if !crate::links::can_make_taps() {
        return;
    }
    let mut sandbox = Sandbox::new(
        "client: {appliance: '192.0.2.10:7049'}\nserver: {appliance: 192.0.2.20}\ntimeout: {stall: 2m}\n\
         workloads: [iozone: {sizes: 1M, tests: [write, read]}]\nmatrix: {client.kernel: [debian-6.1, debian-6.12]}",
    );
    // The namespace has no way out, so the downloads come first.
    sandbox.kmatrix("kernel fetch m.yaml").exits(0);
    sandbox.kmatrix("shell base.yaml --set server.export=ext4 -- true").exits(0);
    sandbox.environment.push(("XDG_CONFIG_HOME", sandbox.path("settings").to_string_lossy().into_owned()));
    sandbox.kmatrix("image build --kernel debian-6.1 --out one.raw").exits(0).says("one.raw.initramfs");
    sandbox.kmatrix("image build --kernel debian-6.1 --out two.qcow2 --address 192.0.2.20/24 --card 52:54:00:00:02:01").exits(0);
    sandbox.kmatrix("image build --kernel debian-6.1 --out other.raw --key other.key").exits(0);

    let mut network = Command::new("unshare");
    network
        .args(["-rn", "sh", "-ec", NETWORK])
        .env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin")
        .current_dir(sandbox.path(""));
    let mut network = Process(network.stdin(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap());
    wait_until("the namespace is made", || sandbox.path("made").exists().then_some(()));
    sandbox.launcher = ["nsenter", "-U", "-n", "--preserve-credentials", "-t", &network.0.id().to_string()]
        .map(str::to_owned)
        .into();
    let _machines = [power_on(&sandbox, "one", "raw", 1), power_on(&sandbox, "two", "qcow2", 2)];
    let shows = |node: &str, text: &str| {
        wait_until(text, || sandbox.read(&format!("{node}.log")).contains(text).then_some(()))
    };
    shows("one", "waiting for a runner, but with no address: 52:54:00:00:01:01 has no DHCP answer");
    std::io::Write::write_all(network.0.stdin.as_mut().unwrap(), b"\n").unwrap();
    shows("one", "waiting for a runner on 192.0.2.10:7049");
    shows("two", "waiting for a runner on 192.0.2.20:7049");
    assert!(!sandbox.read("one.log").contains("Unknown symbol"));

    sandbox
        .kmatrix("run m.yaml --out stranger --set client.key=other.key")
        .exits(2)
        .says("does not go with the key");
    shows("one", "refused 192.0.2.1");
    println!(
        "{}",
        sandbox
            .run()
            .exits(0)
            .says("kexec on 192.0.2.10:7049 and 192.0.2.20:7049")
            .says("client e1000 at 1000 Mbit/s")
            .stdout
    );
    let export = sandbox.export();
    assert_eq!(export.rows("metric=throughput valid=true accel=none").len(), 4);
    assert!(
        export.value("cell=debian-6.1 test=read metric=rpc.client.READ_PLUS") == 0.0
            && export.value("cell=debian-6.12 test=read metric=rpc.client.READ_PLUS") > 0.0
    );
    let is_untouched = |node: &str| {
        std::os::unix::fs::MetadataExt::blocks(&sandbox.path(&format!("{node}.disk")).metadata().unwrap())
            == 0
    };
    assert!(is_untouched("one") && is_untouched("two"));

    let one_cell = "run m.yaml --set client.kernel=debian-6.1";
    sandbox
        .kmatrix(&format!("{one_cell} --out panic --set client.cmdline=rdinit=/absent"))
        .exits(3)
        .says("the kernel did not come up");
    // A guest on the host's bridge, and a disk that is named.
    let mixed = "--set client.appliance=false --set 'link={kind: tap, bridge: data}' --set 'server={export: ext4, disk: {erase: SPARE}}'";
    sandbox.kmatrix(&format!("{one_cell} --out mixed {mixed}")).exits(0);
    assert!(is_untouched("one") && !is_untouched("two"));
}
