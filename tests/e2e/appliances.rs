//! Appliances: images that boot under UEFI firmware, and then take their kernels from the runner.

use crate::appliance_network::{Network, power_on, wait_for_console};
use crate::sandbox::Sandbox;
use crate::taps::require_taps;

const MATRIX: &str = "client: {appliance: '192.0.2.10:7049'}\nserver: {appliance: 192.0.2.20}\ntimeout: {stall: 2m}\n\
    workloads: [iozone: {sizes: 1M, tests: [write, read]}]\nmatrix: {client.kernel: [debian-6.1, debian-6.12]}";
const IMAGE_WITH_DHCP: &str = "image build --kernel debian-6.1 --out one.raw";
const IMAGE_WITH_ADDRESS: &str =
    "image build --kernel debian-6.1 --out two.qcow2 --address 192.0.2.20/24 --card 52:54:00:00:02:01";

/// With a key of its own, and with the kernels downloaded, since the namespace has no way out.
fn set_up() -> Sandbox {
    require_taps();
    let mut sandbox = Sandbox::alone(MATRIX);
    sandbox.kmatrix("kernel fetch m.yaml").exits(0);
    sandbox.set_path("XDG_CONFIG_HOME", &sandbox.path("settings"));
    sandbox
}

#[track_caller]
fn assert_each_cell_ran_its_own_kernel(sandbox: &Sandbox) {
    let export = sandbox.export();
    assert_eq!(export.rows("metric=throughput valid=true accel=none").len(), 4);
    assert!(
        export.value("cell=debian-6.1 test=read metric=rpc.client.READ_PLUS") == 0.0
            && export.value("cell=debian-6.12 test=read metric=rpc.client.READ_PLUS") > 0.0
    );
}

#[test]
#[ignore = "slow: firmware, and a kexec for every trial"]
fn two_images_boot_under_uefi_run_a_matrix_through_kexec_and_refuse_a_wrong_key() {
    let mut sandbox = set_up();
    sandbox.kmatrix("shell base.yaml --set server.export=ext4 -- true").exits(0);
    sandbox.kmatrix(IMAGE_WITH_DHCP).exits(0).says("one.raw.initramfs");
    sandbox.kmatrix(IMAGE_WITH_ADDRESS).exits(0);
    sandbox.kmatrix("image build --kernel debian-6.1 --out other.raw --key other.key").exits(0);

    let mut network = Network::enter(&mut sandbox);
    let _machines = [power_on(&sandbox, "one", "raw", 1), power_on(&sandbox, "two", "qcow2", 2)];
    let shows = |node: &str, text: &str| wait_for_console(&sandbox, node, text);
    shows("one", "waiting for a runner, but with no address: 52:54:00:00:01:01 has no DHCP answer");
    network.start_dhcp();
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
    assert_each_cell_ran_its_own_kernel(&sandbox);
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

/// With `distro`, so that one build shows that both configs work.
#[test]
#[ignore = "slow, builds kernels: builds a kernel, and boots it by firmware and by kexec"]
fn kernel_that_is_built_for_an_appliance_is_its_image_and_its_trials_kernel() {
    let mut sandbox = set_up();
    let kernels =
        "kernels: {own: {debian_source: '5.10', config: distro}}\nclient.kernel: own\nserver.kernel: own";
    let machines = MATRIX.rsplit_once("\nmatrix").unwrap().0;
    sandbox.write("m.yaml", format!("extends: base.yaml\n{machines}\n{kernels}"));
    for arguments in [IMAGE_WITH_DHCP, IMAGE_WITH_ADDRESS] {
        sandbox.kmatrix(&arguments.replace("debian-6.1", "own --matrix m.yaml")).exits(0);
    }

    let mut network = Network::enter(&mut sandbox);
    network.start_dhcp();
    let _machines = [power_on(&sandbox, "one", "raw", 1), power_on(&sandbox, "two", "qcow2", 2)];
    wait_for_console(&sandbox, "one", "waiting for a runner on 192.0.2.10:7049");
    wait_for_console(&sandbox, "two", "waiting for a runner on 192.0.2.20:7049");
    println!(
        "{}",
        sandbox.kmatrix("run m.yaml --out run --rounds 2").exits(0).says("Kernel own: 5.10.").stdout
    );
    assert_eq!(sandbox.export().rows("metric=throughput valid=true accel=none").len(), 4);
}
