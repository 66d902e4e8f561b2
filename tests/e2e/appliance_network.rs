//! Two machines with UEFI firmware, `one` and `two`, in a network namespace of a test's own.

use crate::sandbox::{Sandbox, qemu, signal, wait_until};
use nix::sys::signal::Signal;
use std::io::Write;
use std::process::{Child, Command, Stdio};

/// `control` joins the runner to the management ports, and `data` the measured ones to each other.
const NETWORK: &str = "for bridge in control data; do ip link add $bridge up type bridge; done; ip link set lo up; ip addr add 192.0.2.1/24 dev control
    for node in one two; do for bridge in control data; do ip tuntap add $bridge-$node mode tap; ip link set $bridge-$node up master $bridge; done; done
    : > made; read -r _; exec timeout 1h dnsmasq --no-daemon --conf-file=/dev/null --port=0 --interface=control --no-ping --leasefile-ro --dhcp-range=192.0.2.10,192.0.2.10";

/// It is ended when it is dropped.
pub struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        signal(self.0.id(), Signal::SIGTERM);
        let _ = self.0.wait();
    }
}

pub struct Network(Process);

impl Network {
    /// From here on, the sandbox's commands run in the namespace, which has no way out.
    pub fn enter(sandbox: &mut Sandbox) -> Self {
        let mut command = Command::new("unshare");
        command
            .args(["-rn", "sh", "-ec", NETWORK])
            .env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin")
            .current_dir(sandbox.path(""));
        let holder = Process(command.stdin(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap());
        wait_until("the namespace is made", || sandbox.path("made").exists().then_some(()));
        sandbox.launcher =
            ["nsenter", "-U", "-n", "--preserve-credentials", "-t", &holder.0.id().to_string()]
                .map(str::to_owned)
                .into();
        Self(holder)
    }

    /// It has one address to give, 192.0.2.10.
    pub fn start_dhcp(&mut self) {
        writeln!(self.0.0.stdin.as_mut().unwrap()).unwrap();
    }
}

/// Boots the disk image `{node}.{format}`. Its cards have the addresses `52:54:00:00:0{number}:01` and `…:02`.
pub fn power_on(sandbox: &Sandbox, node: &str, format: &str, number: u8) -> Process {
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

#[track_caller]
pub fn wait_for_console(sandbox: &Sandbox, node: &str, text: &str) {
    wait_until(text, || sandbox.read(&format!("{node}.log")).contains(text).then_some(()));
}
