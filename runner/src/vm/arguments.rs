//! QEMU's command line. Channels and links go as descriptors, so there are no sockets on disk.

use super::clock::ClockSeat;
use super::devices::{Drive, Plug, Port};
use super::placement::Pinning;
use super::{Hypervisor, Snapshot};
use command_fds::{CommandFdExt, FdMapping};
use kmatrix_core::matrix::{Guest, Model, Offloads};
use kmatrix_core::profile::Method;
use kmatrix_core::record::Accel;
use kmatrix_core::topology::root_port_slot;
use kmatrix_core::units::{Bytes, MIB};
use std::ffi::OsStr;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

/// Nothing here changes how fast NFS runs; it only shortens the boot and makes crashes plain.
const CMDLINE: &str = "console=ttyS0 loglevel=5 panic=-1 oops=panic sysrq_always_enabled printk.time=1 \
                       nokaslr no_timer_check cryptomgr.notests";
const SKIPPED_INITCALLS: &str =
    "i8042_init,jent_mod_init,crypto_kdf108_init,trace_eval_init,ftrace_check_for_weak_functions";
/// These fill tracefs and `/sys/kernel/slab`, which only a program or a tracing option has any use for.
const INITCALLS_FOR_PROGRAMS: &str = "tracer_init_tracefs,slab_sysfs_init";
/// These only make `/dev/hpet`. Its calibration is a tenth of a boot on the simulated clock.
const INITCALLS_FOR_HPET: &str = "hpet_late_init,hpet_init";

/// All that one guest is made of.
pub struct GuestConfig<'a> {
    pub settings: &'a Guest,
    pub kernel: PathBuf,
    pub initramfs: PathBuf,
    pub initramfs_hash: String,
    pub ports: Vec<Port>,
    /// PCI addresses on the host.
    pub passthrough: Vec<String>,
    pub drives: Vec<Drive>,
    /// Whether anything in it may use tracing or `/sys/kernel/slab`.
    pub is_traced: bool,
    pub gdb_port: Option<u16>,
    pub pinning: Option<Pinning>,
    /// Where it is set, the guest is a copy of this, and does not boot.
    pub snapshot: Option<Arc<Snapshot>>,
}

impl GuestConfig<'_> {
    /// All that the guest's kernel can see of this.
    pub(super) fn shape(&self) -> String {
        let Self { settings, kernel, initramfs_hash, ports, passthrough, drives, is_traced, .. } = self;
        let port = |port: &Port| (port.mac, port.model, port.offloads, port.plug.tap_queues());
        let size = |drive: &Drive| drive.file.metadata().ok().map(|file| file.len());
        let ports = Vec::from_iter(ports.iter().map(port));
        let drives = Vec::from_iter(drives.iter().map(|drive| (drive.serial, drive.read_only, size(drive))));
        format!("{:?}", (settings, kernel, initramfs_hash, ports, passthrough, drives, is_traced))
    }
}

/// QEMU's ends of the sockets over which the runner speaks to it and its guest.
pub struct Channels {
    pub qmp: UnixStream,
    pub console: UnixStream,
    pub agent: UnixStream,
    /// For a copy, where its state comes from.
    pub saved_state: Option<UnixStream>,
    pub plugin: Option<UnixStream>,
}

struct Arguments {
    command: Command,
    descriptors: Vec<FdMapping>,
    is_simulated: bool,
    plugin_options: Vec<String>,
}

pub fn command(
    hypervisor: &Hypervisor,
    config: GuestConfig,
    mut channels: Channels,
    seat: Option<&ClockSeat>,
) -> io::Result<Command> {
    let mut arguments =
        Arguments::new(hypervisor, config.settings.cpus, config.settings.memory, seat.is_some());
    arguments.memory(hypervisor.placement.huge_pages, &config);
    arguments.boot(hypervisor, &config);
    config.passthrough.iter().enumerate().for_each(|(index, address)| arguments.real_card(index, address));
    if let Some(socket) = channels.plugin.take() {
        let descriptor = arguments.pass(socket);
        arguments.plugin_options.push(format!("fd={descriptor}"));
    }
    // A copy has no boot to keep fast, and would only have to translate the same code twice.
    if channels.saved_state.is_some() && (seat.is_some() || hypervisor.profiling == Some(Method::Counting)) {
        arguments.plugin_options.push("start=on".into());
    }
    arguments.channels(channels, seat)?;
    config.ports.into_iter().enumerate().for_each(|(index, port)| arguments.port(index, port));
    config.drives.into_iter().enumerate().for_each(|(index, drive)| arguments.drive(index, drive));
    arguments.finish(hypervisor)
}

/// For the guest that proves the simulated clock. It boots from the `drive`, and writes to the socket through port 0xe9.
pub fn for_proof(
    hypervisor: &Hypervisor,
    seat: &ClockSeat,
    socket: UnixStream,
    port: Port,
    drive: Drive,
) -> io::Result<Command> {
    let mut arguments = Arguments::new(hypervisor, 1, Bytes(16 * MIB), true);
    arguments.agents_channel(socket, Some(seat))?;
    arguments.add("-device", "isa-debugcon,chardev=agent");
    arguments.add("-device", "isa-debug-exit,iobase=0xf4");
    arguments.plugin_options.push("start=on".into());
    arguments.port(0, port);
    arguments.drive(0, drive);
    arguments.finish(hypervisor)
}

impl Arguments {
    fn new(hypervisor: &Hypervisor, cpus: u32, memory: Bytes, is_simulated: bool) -> Self {
        let command = Command::new(&hypervisor.program);
        let mut arguments =
            Self { command, descriptors: Vec::new(), is_simulated, plugin_options: Vec::new() };
        arguments.machine(hypervisor, cpus, memory);
        arguments
    }

    fn finish(mut self, hypervisor: &Hypervisor) -> io::Result<Command> {
        if let (false, Ok(version)) = (self.plugin_options.is_empty(), &hypervisor.plugin_version) {
            let file = self.pass(super::plugin::file()?);
            self.add("-plugin", format!("file=/proc/self/fd/{file},{}", self.plugin_options.join(",")));
            super::plugin::declare_version(&mut self.command, *version);
        }
        self.command.fd_mappings(self.descriptors).map_err(io::Error::other)?;
        Ok(self.command)
    }

    /// On the simulated clock a device is served by the CPU's own thread, at the very instruction that asks.
    fn virtio_device(&mut self, device: &str) {
        self.add("-device", format!("{device}{}", if self.is_simulated { ",ioeventfd=off" } else { "" }));
    }

    fn add(&mut self, option: &str, value: impl AsRef<OsStr>) {
        self.command.arg(option).arg(value);
    }

    /// The number under which QEMU finds the descriptor.
    fn pass(&mut self, descriptor: impl Into<OwnedFd>) -> i32 {
        let child_fd = self.descriptors.last().map_or(3, |last| last.child_fd + 1);
        self.descriptors.push(FdMapping { parent_fd: descriptor.into(), child_fd });
        child_fd
    }

    fn machine(&mut self, hypervisor: &Hypervisor, cpus: u32, memory: Bytes) {
        self.command.args(["-nodefaults", "-no-user-config", "-no-reboot", "-display", "none"]);
        self.add("-machine", "q35,sata=off,smbus=off,usb=off,vmport=off");
        self.add("-accel", hypervisor.accel.name());
        self.add("-cpu", hypervisor.cpu_model());
        self.add("-smp", cpus.to_string());
        self.add("-m", format!("{}M", memory.0 / MIB));
        self.virtio_device("virtio-rng-pci");
        if hypervisor.has_sandbox {
            self.add("-sandbox", super::hypervisor::SANDBOX);
        }
        if self.is_simulated {
            self.add("-icount", "shift=0,sleep=off");
            self.add("-rtc", "clock=vm");
        }
    }

    fn memory(&mut self, huge_pages: bool, config: &GuestConfig) {
        let node = config
            .pinning
            .as_ref()
            .and_then(|pinning| pinning.node)
            .map(|node| format!(",host-nodes={node},policy=bind"));
        if huge_pages || node.is_some() {
            // Allocated at once, so that a lack of pages stops QEMU at its start and not a guest in mid-test.
            let kind = if huge_pages { "memfd,hugetlb=on,prealloc=on" } else { "ram" };
            let size = config.settings.memory.0 / MIB;
            self.add(
                "-object",
                format!("memory-backend-{kind},id=ram,size={size}M{}", node.unwrap_or_default()),
            );
            self.add("-machine", "memory-backend=ram");
        }
    }

    fn real_card(&mut self, index: usize, address: &str) {
        self.add(
            "-device",
            format!("pcie-root-port,id=root{index},chassis={},addr={:#x}", index + 1, root_port_slot(index)),
        );
        self.add(
            "-device",
            format!("vfio-pci,sysfsdev=/sys/bus/pci/devices/{address},bus=root{index},rombar=0"),
        );
    }

    fn boot(&mut self, hypervisor: &Hypervisor, config: &GuestConfig) {
        let mut words = runners_words(hypervisor, config.is_traced);
        words.push(config.settings.own_cmdline());
        if let Some(port) = config.gdb_port {
            self.add("-gdb", format!("tcp:127.0.0.1:{port}"));
        }
        self.add("-kernel", &config.kernel);
        self.add("-initrd", &config.initramfs);
        self.add("-append", words.join(" "));
    }

    fn socket(&mut self, name: &str, socket: UnixStream) -> i32 {
        let descriptor = self.pass(socket);
        self.add("-chardev", format!("socket,id={name},fd={descriptor}"));
        descriptor
    }

    fn agents_channel(&mut self, socket: UnixStream, seat: Option<&ClockSeat>) -> io::Result<()> {
        let replies = self.socket("agent", socket);
        if let Some(ClockSeat { clock, node, requests }) = seat {
            let (memory, requests) = (self.pass(clock.memory.try_clone()?), self.pass(requests.try_clone()?));
            self.plugin_options.push(format!("clock={memory}:{node}:{}:{requests}:{replies}", clock.shake));
        }
        Ok(())
    }

    fn channels(&mut self, channels: Channels, seat: Option<&ClockSeat>) -> io::Result<()> {
        self.socket("qmp", channels.qmp);
        self.socket("console", channels.console);
        self.agents_channel(channels.agent, seat)?;
        if let Some(stream) = channels.saved_state {
            let descriptor = self.pass(stream);
            self.add("-incoming", format!("fd:{descriptor}"));
        }
        self.add("-qmp", "chardev:qmp");
        self.add("-serial", "chardev:console");
        self.virtio_device("virtio-serial-pci,max_ports=2");
        self.add("-device", "virtserialport,chardev=agent,name=kmatrix");
        Ok(())
    }

    fn port(&mut self, index: usize, port: Port) {
        let (backend, queues) = match port.plug {
            Plug::Socket(socket) => (format!("socket,fd={}", self.pass(socket)), 1),
            Plug::Tap { queues, vhost } => {
                let descriptors: Vec<String> =
                    queues.into_iter().map(|queue| self.pass(queue).to_string()).collect();
                (format!("tap,fds={},vhost={}", descriptors.join(":"), on(vhost)), descriptors.len())
            }
        };
        let card = match port.model {
            Model::E1000 => "e1000".to_owned(),
            Model::E1000e => "e1000e".to_owned(),
            Model::Virtio => {
                let Offloads { checksum, tso, lro } = port.offloads;
                let groups = [
                    ("csum guest_csum", checksum),
                    ("gso host_tso4 host_tso6 host_ecn host_ufo", tso),
                    ("guest_tso4 guest_tso6 guest_ecn guest_ufo", lro),
                ];
                let switches: String = groups
                    .iter()
                    .flat_map(|(names, state)| names.split(' ').map(|name| format!(",{name}={}", on(*state))))
                    .collect();
                // Otherwise QEMU's main thread would send, at a moment of the host's choosing.
                let on_a_timer = format!(",ioeventfd=off,tx=timer,x-txtimer={}", kmatrix_clock::SENDING_TIME);
                let sending = if self.is_simulated { &on_a_timer } else { "" };
                format!("virtio-net-pci,mq={},vectors={}{switches}{sending}", on(queues > 1), 2 * queues + 2)
            }
        };
        let mac = kmatrix_protocol::mac_text(port.mac);
        self.add("-netdev", format!("{backend},id=net{index}"));
        self.add("-device", format!("{card},netdev=net{index},mac={mac},romfile="));
    }

    /// The host's page cache takes every write at once, so the disk is as fast as its limits and no
    /// slower, whatever the host's own disk is doing.
    fn drive(&mut self, index: usize, drive: Drive) {
        let (descriptor, serial) = (self.pass(drive.file), drive.serial);
        let mut options = format!(
            "if=none,id={serial},format=raw,file.filename=/proc/self/fd/{descriptor},file.locking=off,cache=unsafe"
        );
        options += if drive.read_only { ",readonly=on" } else { ",werror=report" };
        let (requests, bytes) = (drive.iops, drive.bandwidth.map(|bandwidth| bandwidth.0));
        if self.is_simulated {
            let (requests, bytes) = (requests.unwrap_or(0), bytes.unwrap_or(0));
            self.plugin_options.push(format!("disk={serial}:{descriptor}:{requests}:{bytes}"));
        } else {
            options.extend(requests.map(|limit| format!(",throttling.iops-total={limit}")));
            options.extend(bytes.map(|limit| format!(",throttling.bps-total={limit}")));
        }
        self.add("-drive", options);
        self.virtio_device(&format!("virtio-blk-pci,id=disk{index},drive={serial},serial={serial}"));
    }
}

/// The start of the kernel's command line.
fn runners_words(hypervisor: &Hypervisor, needs_tracefs: bool) -> Vec<String> {
    let mut skipped = vec![SKIPPED_INITCALLS];
    skipped.extend((!needs_tracefs).then_some(INITCALLS_FOR_PROGRAMS));
    skipped.extend(hypervisor.is_simulated().then_some(INITCALLS_FOR_HPET));
    let mut words = vec![CMDLINE.to_owned(), format!("initcall_blacklist={}", skipped.join(","))];
    if hypervisor.accel == Accel::Tcg {
        words.push("tsc=reliable".into());
        // A kernel on one CPU takes a tenth of its boot to remove its lock prefixes, which cost an emulator nothing.
        words.push("noreplace-smp".into());
        // On the simulated clock the counter ticks once in each nanosecond.
        let tsc_khz = if hypervisor.is_simulated() { Some(1_000_000) } else { hypervisor.tsc_khz };
        words.extend(tsc_khz.map(|khz| format!("tsc_early_khz={khz}")));
    }
    if hypervisor.is_simulated() {
        // Calibrating that timer spins for 200 million instructions, most of the boot. The HPET ticks instead.
        words.push("noapictimer".into());
    }
    words
}

fn on(state: bool) -> &'static str {
    if state { "on" } else { "off" }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn longest_command_line_fits_the_kernels_buffer() {
        let config =
            kmatrix_core::kconfig::options(include_str!("../../../kernels/config/unmitigated.config"));
        let (built_in, own) =
            (config["CMDLINE"].trim_matches('"'), "x".repeat(kmatrix_core::matrix::MAX_OWN_CMDLINE));
        let simulated = Hypervisor {
            accel: Accel::Tcg,
            clock: kmatrix_core::matrix::Clock::Simulated,
            ..Hypervisor::absent()
        };
        let whole = format!("{built_in} {} {own}", runners_words(&simulated, false).join(" "));
        assert!(whole.len() <= 2047, "{}", whole.len());
    }
}
