//! QEMU's command line. Channels and links go as descriptors, so there are no sockets on disk.

use super::{Accel, Hypervisor};
use crate::matrix::Guest;
use crate::units::MIB;
use command_fds::{CommandFdExt, FdMapping};
use kmatrix_protocol::Mac;
use std::ffi::OsStr;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::Command;

/// Nothing here changes how fast NFS runs; it only shortens the boot and makes crashes plain.
const CMDLINE: &str = "console=ttyS0 loglevel=5 panic=-1 oops=panic sysrq_always_enabled printk.time=1 \
                       nokaslr no_timer_check cryptomgr.notests i8042.nokbd i8042.noaux";

/// All that one guest is made of.
pub struct Blueprint<'a> {
    pub settings: &'a Guest,
    pub kernel: PathBuf,
    pub initramfs: PathBuf,
    pub ports: Vec<Port>,
    pub gdb_port: Option<u16>,
}

/// A network card, and the end of a cable that is plugged into it.
pub struct Port {
    pub mac: Mac,
    pub plug: OwnedFd,
}

/// The two ends of a private link between two guests.
pub fn cable() -> io::Result<(OwnedFd, OwnedFd)> {
    use nix::sys::socket::{setsockopt, sockopt::SndBuf};
    let (one, other) = UnixStream::pair()?;
    for end in [&one, &other] {
        setsockopt(end, SndBuf, &(1 << 20))?;
    }
    Ok((one.into(), other.into()))
}

/// QEMU's ends of the sockets over which the runner speaks to it and its guest.
pub struct Channels {
    pub qmp: UnixStream,
    pub console: UnixStream,
    pub agent: UnixStream,
}

struct Arguments {
    command: Command,
    descriptors: Vec<FdMapping>,
}

pub fn command(hypervisor: &Hypervisor, blueprint: Blueprint, channels: Channels) -> io::Result<Command> {
    let mut arguments = Arguments { command: Command::new(&hypervisor.program), descriptors: Vec::new() };
    arguments.machine(hypervisor.accel, blueprint.settings);
    arguments.boot(hypervisor, &blueprint);
    arguments.channels(channels);
    blueprint.ports.into_iter().enumerate().for_each(|(index, port)| arguments.port(index, port));
    let Arguments { mut command, descriptors } = arguments;
    command.fd_mappings(descriptors).map_err(io::Error::other)?;
    Ok(command)
}

impl Arguments {
    fn add(&mut self, option: &str, value: impl AsRef<OsStr>) {
        self.command.arg(option).arg(value);
    }

    /// The number under which QEMU finds the descriptor.
    fn pass(&mut self, descriptor: impl Into<OwnedFd>) -> i32 {
        let child_fd = self.descriptors.last().map_or(3, |last| last.child_fd + 1);
        self.descriptors.push(FdMapping { parent_fd: descriptor.into(), child_fd });
        child_fd
    }

    fn machine(&mut self, accel: Accel, settings: &Guest) {
        self.command.args(["-nodefaults", "-no-user-config", "-no-reboot", "-display", "none"]);
        self.add("-machine", "q35,sata=off,smbus=off,usb=off,vmport=off");
        self.add("-accel", accel.name());
        self.add("-cpu", accel.cpu_model());
        self.add("-smp", settings.cpus.to_string());
        self.add("-m", format!("{}M", settings.memory.0 / MIB));
        self.add("-device", "virtio-rng-pci");
    }

    fn boot(&mut self, hypervisor: &Hypervisor, blueprint: &Blueprint) {
        let mut words = vec![CMDLINE.to_owned()];
        if hypervisor.accel == Accel::Tcg {
            words.push("tsc=reliable".into());
            words.extend(hypervisor.tsc_khz.map(|khz| format!("tsc_early_khz={khz}")));
        }
        // A built-in module takes its parameters only here; the agent gives a loaded one its own.
        let params = &blueprint.settings.module_params;
        words.extend(
            params.iter().map(|param| format!("{}.{}=\"{}\"", param.module, param.name, param.value)),
        );
        words.push(blueprint.settings.cmdline.clone());
        if let Some(port) = blueprint.gdb_port {
            self.add("-gdb", format!("tcp:127.0.0.1:{port}"));
        }
        self.add("-kernel", &blueprint.kernel);
        self.add("-initrd", &blueprint.initramfs);
        self.add("-append", words.join(" "));
    }

    fn channels(&mut self, channels: Channels) {
        for (name, socket) in
            [("qmp", channels.qmp), ("console", channels.console), ("agent", channels.agent)]
        {
            let descriptor = self.pass(socket);
            self.add("-chardev", format!("socket,id={name},fd={descriptor}"));
        }
        self.add("-mon", "chardev=qmp,mode=control");
        self.add("-serial", "chardev:console");
        self.add("-device", "virtio-serial-pci,max_ports=2");
        self.add("-device", "virtserialport,chardev=agent,name=kmatrix");
    }

    fn port(&mut self, index: usize, port: Port) {
        let descriptor = self.pass(port.plug);
        let mac = port.mac.map(|byte| format!("{byte:02x}")).join(":");
        self.add("-netdev", format!("socket,id=net{index},fd={descriptor}"));
        self.add("-device", format!("virtio-net-pci,netdev=net{index},mac={mac},romfile="));
    }
}
