//! A guest's QEMU process, and what can be asked of it behind the guest's back.

use super::arguments::{self, Blueprint, Channels};
use super::placement::{self, Seat};
use super::qmp::Qmp;
use super::{Accel, Hypervisor};
use crate::process::{self, Child};
use std::fs::File;
use std::io;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

pub struct Qemu {
    process: Child,
    complaints: File,
    pub qmp: Qmp,
    accel: Accel,
    seat: Option<Seat>,
    cpu_threads: Vec<u32>,
}

impl Qemu {
    /// `console` and `agent` are QEMU's ends.
    pub fn start(
        hypervisor: &Hypervisor,
        blueprint: Blueprint,
        console: UnixStream,
        agent: UnixStream,
    ) -> io::Result<Self> {
        let ((ours, qmp), complaints, seat) =
            (UnixStream::pair()?, process::memory_file(b"")?, blueprint.seat.clone());
        let mut command = arguments::command(hypervisor, blueprint, Channels { qmp, console, agent })?;
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(complaints.try_clone()?);
        // From its first instruction it keeps off the cores of other jobs.
        if let Some(cores) = seat.as_ref().map(|seat| [&seat.cpus[..], &[seat.io]].concat()) {
            // SAFETY: this is one system call, with no allocation, which is what may run between fork and exec.
            unsafe { command.pre_exec(move || Ok(placement::pin(0, &cores)?)) };
        }
        Ok(Self {
            process: Child::spawn(command)?,
            complaints,
            qmp: Qmp::new(ours)?,
            accel: hypervisor.accel,
            seat,
            cpu_threads: Vec::new(),
        })
    }

    /// Puts each thread on its core. Those that come later take after the I/O thread that makes them.
    pub fn pin(&mut self) -> io::Result<()> {
        let Some(seat) = &self.seat else { return Ok(()) };
        let cpus = self.qmp.cpu_threads()?;
        for task in std::fs::read_dir(format!("/proc/{}/task", self.process.id()))?.flatten() {
            let Ok(thread) = task.file_name().to_string_lossy().parse() else { continue };
            let core = cpus
                .iter()
                .zip(&seat.cpus)
                .find(|(cpu, _)| **cpu == thread)
                .map_or(seat.io, |(_, core)| *core);
            // A worker may have ended meanwhile.
            placement::pin(thread, &[core])
                .or_else(|error| if error == nix::Error::ESRCH { Ok(()) } else { Err(error) })?;
        }
        Ok(())
    }

    /// The time that an emulated guest's CPUs have not been halted, summed. Under KVM a halted CPU's
    /// thread keeps polling for a while, so its time would overstate the guest's.
    pub fn busy_time(&mut self) -> Option<Duration> {
        if self.accel == Accel::Kvm {
            return None;
        }
        if self.cpu_threads.is_empty() {
            self.cpu_threads = self.qmp.cpu_threads().ok()?;
            self.cpu_threads.dedup();
        }
        let of_thread = |thread: &u32| {
            let stats =
                std::fs::read_to_string(format!("/proc/{}/task/{thread}/schedstat", self.process.id()))
                    .ok()?;
            // Running, and waiting for a core: the guest cannot tell them apart.
            stats
                .split(' ')
                .take(2)
                .map(|field| field.parse().ok().map(Duration::from_nanos))
                .sum::<Option<Duration>>()
        };
        self.cpu_threads.iter().map(of_thread).sum()
    }

    /// Gives it `grace` to end by itself, as it does after a panic, and then ends it.
    pub fn stop(&mut self, grace: Duration) -> Option<ExitStatus> {
        let status = self.process.wait(grace).ok().flatten();
        self.process.kill();
        let _ = self.process.wait(Duration::from_secs(5));
        status
    }

    /// What QEMU itself printed.
    pub fn complaints(&self) -> String {
        let text =
            String::from_utf8_lossy(&process::contents(&self.complaints).unwrap_or_default()).into_owned();
        text.lines().take(5).collect::<Vec<_>>().join("; ")
    }
}
