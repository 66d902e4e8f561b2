//! What this host may lack, KVM and an IOMMU, inside an emulated outer VM.
//!
//! The outer VM is the client of a `kmatrix shell`. A wrapper around QEMU gives it more hardware, and this
//! host's files, read-only, so that it runs the same kmatrix and the same QEMU.
//!
//! Under QEMU 7.2 an outer VM can stop ticking while a KVM guest in it spins, as if a timer interrupt were
//! lost. The shell's probes are interrupts too and keep it going, so do not run it under `--gdb`.

use crate::sandbox::{Finished, Sandbox, cache, sh};

const HOST_FILES: &str =
    "-virtfs local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap";

/// The cache is read through an overlay, since kmatrix takes locks in it. The outer VM's own NFS mount is `/nfs`.
const ENTER: &str = r#"set -e; nfs=$PWD; cd /files/0
for module in *.ko; do insmod $module 2>/dev/null || true; done
mkdir /host /scratch; mount -t 9p -o ro,trans=virtio,cache=loose,msize=524288 host /host; mount -t tmpfs none /scratch
mkdir /scratch/upper /scratch/work /scratch/root
mount -t overlay -o lowerdir=/host,upperdir=/scratch/upper,workdir=/scratch/work none /scratch/root
for folder in proc sys dev; do mount --bind /$folder /scratch/root/$folder; done
mkdir /scratch/root/nfs; mount --bind $nfs /scratch/root/nfs
exec chroot /scratch/root /bin/sh -ec "cd '$1'; export PATH=/usr/sbin:/usr/bin:/sbin:/bin KMATRIX_CACHE='$2'; . ./inside.sh"
"#;

/// Copies modules with what they depend on, named so that they sort in the order of loading.
const GATHER: &str = r#"n=100; take() { [ -e "$KERNEL/modules/$1" ] && ! ls modules/*-$1.ko >/dev/null 2>&1 || return 0
    for needed in $(tr '\0' '\n' < "$KERNEL/modules/$1" | grep -a ^depends= | cut -d= -f2 | tr ,- ' _'); do take $needed; done
    n=$((n + 1)); cp "$KERNEL/modules/$1" modules/$n-$1.ko; }
mkdir modules; for module in $MODULES; do take $module; done"#;

struct Outer<'a> {
    /// QEMU's options that must come before all devices, and the others.
    hardware: [&'a str; 2],
    modules: &'a str,
    cmdline: &'a str,
    cpus: u32,
}

impl Outer<'_> {
    /// In `script`, `kmatrix` is the program under test.
    fn run(&self, sandbox: &mut Sandbox, script: &str) -> Finished {
        // Nothing can be downloaded inside, and unpacking would be slow.
        sandbox.kmatrix("run base.yaml --out warm").exits(0);
        let kernel = sandbox.kernel("debian-6.1").display().to_string();
        sh(
            &sandbox.path(""),
            &format!("KERNEL='{kernel}' MODULES='9pnet_virtio 9p overlay {}'; {GATHER}", self.modules),
        );
        let files = sh(&sandbox.path(""), "ls -m modules/*").replace('\n', " ");
        let client = format!(
            "client: {{memory: 4G, cpus: {}, cmdline: 'outermost {}'}}\nserver: {{memory: 1G}}\ntimeout: {{boot: 10m, stall: 10m}}",
            self.cpus, self.cmdline
        );
        sandbox.write(
            "outer.yaml",
            format!("extends: base.yaml\n{client}\nworkloads: [command: {{run: ls, files: [{files}]}}]"),
        );
        let program = sandbox.command("").get_program().display().to_string();
        sandbox.write(
            "inside.sh",
            format!("kmatrix() {{ '{program}' \"$@\"; }}\nPROGRAM='{program}'\n{script}"),
        );
        let [first, rest] = self.hardware;
        sandbox.wrap_qemu(&format!(r#"[[ $* != *outermost* ]] || set -- {first} "$@" {rest} {HOST_FILES}"#));
        let mut shell = sandbox.command("shell outer.yaml --accel tcg -- sh -c");
        shell.args([ENTER, "enter"]).arg(sandbox.path("")).arg(cache());
        let finished = Finished::of(shell);
        println!("{}\n{}", finished.stdout, finished.stderr);
        finished
    }
}

const WITH_KVM: Outer =
    Outer { hardware: ["", "-cpu max"], modules: "kvm_amd bridge tun vhost_net", cmdline: "", cpus: 1 };

const SMALL: &str = "client: {memory: 256M}\nserver: {memory: 256M}\ntimeout: {boot: 30m, stall: 10m}\nworkloads: [iozone: {sizes: 256K, tests: [read]}]";

#[test]
#[ignore = "slow: guests in a guest"]
fn auto_takes_kvm_where_it_is_real_and_a_tap_link_takes_vhost() {
    let mut sandbox = Sandbox::alone(&format!("{SMALL}\nmatrix: {{link.kind: [socket, tap]}}"));
    let script = "echo 300 > /proc/sys/vm/nr_hugepages; kmatrix run m.yaml --out run --huge-pages; kmatrix export run | grep ,,,throughput,; grep -o '\"vhost\":[a-z]*' run/trials.jsonl | sort | tr -d '\\n'";
    let finished = WITH_KVM
        .run(&mut sandbox, script)
        .exits(0)
        .says("Guests ran under KVM")
        .says("\"vhost\":false\"vhost\":true");
    assert_eq!(finished.stdout.matches(",B/s,true,,1,kvm").count(), 2);
}

#[test]
#[ignore = "slow: guests in a guest"]
fn under_kvm_the_stock_matrix_gets_taps_and_vhost() {
    let mut sandbox = Sandbox::alone("");
    let small = "--rounds 1 --set repeats=1 --set workloads.iozone.sizes=1M --set 'workloads.iozone.tests=[write, read]' \
        --set client.memory=256M --set server.memory=256M --set profile=false";
    sandbox.prefetch(&format!("run ipv6 {small}"));
    let script = format!(
        "kmatrix doctor || true; kmatrix run ipv6 --out run {small} --set 'timeout={{boot: 30m, stall: 10m}}'
         kmatrix export run | grep -E ',(throughput|cpu.server.qemu),'; echo \"vhost in $(grep -c '\"vhost\":true' run/trials.jsonl)\""
    );
    let finished =
        WITH_KVM.run(&mut sandbox, &script).exits(0).says("the default link is a tap").says("vhost in 8");
    assert_eq!(finished.says("cpu.server.qemu").stdout.matches(",B/s,true,,1,kvm").count(), 8 * 2);
}

const ON_NFS: &str = r#"
mkdir -p /nfs/cache/kernels; cp -R "$KMATRIX_CACHE/pins" /nfs/cache; cp -R "$(cat kernel)" /nfs/cache/kernels
export KMATRIX_CACHE=/nfs/cache; grep ' /nfs ' /proc/mounts
flock -s 9 9> /nfs/lock || echo "no shared lock for a writer"
kmatrix doctor || true
kmatrix run m.yaml --out run; kmatrix export run | grep ,,,throughput,
"#;

#[test]
#[ignore = "slow: guests in a guest"]
fn cache_on_nfs_serves_a_run_whose_disks_are_elsewhere() {
    let mut sandbox = Sandbox::alone(SMALL);
    sandbox.write("kernel", sandbox.kernel("debian-6.1").display().to_string());
    let finished = WITH_KVM.run(&mut sandbox, ON_NFS).exits(0);
    let said = [
        "vers=4.2",
        "no shared lock for a writer",
        "cache /nfs/cache on NFS",
        "disk goes in /var/tmp",
        ",B/s,true,",
    ];
    said.into_iter().fold(finished, Finished::says);
}

/// The outer VM has Linux 6.1, whose vhost threads are its own.
const PIN_VHOST: &str = r#"
"$PROGRAM" run m.yaml --out run --cores 1 &
cores() { for id in $(pgrep '^vhost-'); do sed -n 's/^Cpus_allowed_list:.//p' /proc/$id/status; done | tr '\n' ' '; }
while [ "$(cores)" != "1 1 " ]; do kill -0 $!; sleep 2; done
echo "vhost is on the cores $(cores)"; kill $!
"#;

#[test]
#[ignore = "slow: guests in a guest"]
fn vhost_threads_of_an_older_host_kernel_are_pinned() {
    let mut sandbox = Sandbox::alone(&format!("{SMALL}\nlink: {{kind: tap, vhost: true}}"));
    Outer { cpus: 2, ..WITH_KVM }.run(&mut sandbox, PIN_VHOST).exits(0).says("vhost is on the cores 1 1");
}

const TWO_CARDS: &str = "-machine kernel-irqchip=split -netdev hubport,id=a,hubid=9 -netdev hubport,id=b,hubid=9 \
    -device pcie-root-port,id=ra,chassis=1,addr=0x10 -device e1000e,bus=ra,netdev=a,romfile= \
    -device pcie-root-port,id=rb,chassis=2,addr=0x11 -device e1000e,bus=rb,netdev=b,romfile=";

const PASS_THROUGH: &str = r#"
drivers() { for port in 01 02; do basename "$(readlink /sys/bus/pci/devices/0000:$port:00.0/driver)"; done | tr '\n' ' '; }
await() { for try in $(seq 600); do [ "$(drivers)" = "$1 $1 " ] && return; sleep 1; done; return 1; }
kmatrix run m.yaml --out unasked 2>&1 || true
card=$(ls /sys/bus/pci/devices/0000:01:00.0/net); ip addr add 192.0.2.1/24 dev $card
kmatrix run m.yaml --out used --set link.bind=true 2>&1 || true
ip addr flush dev $card; ip link set $card up; ip route add 192.0.2.0/24 dev $card
kmatrix run m.yaml --out routed --set link.bind=true 2>&1 || true
ip route flush dev $card
"$PROGRAM" run m.yaml --out killed --set link.bind=true & await vfio-pci
while [ ! -e killed/logs/round-1/1-default/server.log ]; do kill -0 $!; sleep 1; done; sleep 3
kill -9 $!; await e1000e; echo "after a kill: $(drivers)"
kmatrix run m.yaml --out run --set link.bind=true; kmatrix export run | grep -E ',(throughput|wire.client.rx_errors),'
echo "after a run: $(drivers)$(cat /sys/bus/pci/devices/0000:01:00.0/driver_override)"
"#;

#[test]
#[ignore = "slow: guests in a guest"]
fn real_ports_are_checked_bound_measured_and_given_back_even_after_a_kill() {
    let mut sandbox = Sandbox::alone(&format!(
        "{SMALL}\nlink: {{kind: vfio, client: ['01:00.0'], server: ['0000:02:00.0']}}"
    ));
    // Instructions drive the outer guest's clock. On the real one, emulated inner guests would do little but tick.
    let iommu = "-icount shift=0,sleep=on -device intel-iommu,intremap=on,caching-mode=on";
    let outer = Outer {
        hardware: [iommu, TWO_CARDS],
        modules: "e1000e vfio_pci vfio_iommu_type1",
        cmdline: "intel_iommu=on tsc_early_khz=1000000 noapictimer",
        cpus: 1,
    };
    let finished = outer.run(&mut sandbox, PASS_THROUGH).exits(0);
    let said = [
        "0000:01:00.0 is bound to e1000e; set `link.bind: true`",
        "which has the host's address 192.0.2.1",
        "which carries one of the host's routes",
        "after a kill: e1000e e1000e",
        "client e1000e at 1000 Mbit/s",
        ",B/s,true,",
        "wire.client.rx_errors,0,",
        "after a run: e1000e e1000e (null)",
    ];
    said.into_iter().fold(finished, Finished::says);
}
