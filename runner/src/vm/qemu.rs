//! A guest's QEMU process, and what can be asked of it behind the guest's back.

use super::Hypervisor;
use super::arguments::{self, Channels, GuestConfig};
use super::clock::ClockSeat;
use super::machine::asynchronous;
use super::placement::{self, Pinning};
use super::plugin::Plugin;
use super::qmp::Qmp;
use crate::process::{self, Child};
use kmatrix_core::profile::Method;
use kmatrix_core::record::Accel;
use std::fs::File;
use std::io;
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::Stdio;
use std::time::Duration;

/// How a QEMU came to end by itself.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum QemuExit {
    /// The guest reset or powered off.
    ByGuest,
    /// Something on the host told it to quit, as SIGTERM does.
    ByHost,
    Killed {
        signal: i32,
    },
    Failed,
}

pub struct Qemu {
    process: Child,
    complaints: File,
    pub qmp: Qmp,
    pub plugin: Option<Plugin>,
    accel: Accel,
    pinning: Option<Pinning>,
    cpu_threads: Vec<u32>,
}

/// Before Linux 6.4 they are the kernel's own, and not among their owner's threads.
fn vhost_threads(owner: u32) -> impl Iterator<Item = u32> {
    let (name, processes) =
        (format!("vhost-{owner}\n"), std::fs::read_dir("/proc").into_iter().flatten().flatten());
    let ids = processes.filter_map(|process| process.file_name().to_str()?.parse().ok());
    ids.filter(move |id| std::fs::read_to_string(format!("/proc/{id}/comm")).is_ok_and(|own| own == name))
}

impl Qemu {
    /// The sockets are QEMU's ends.
    pub fn start(
        hypervisor: &Hypervisor,
        config: GuestConfig,
        [console, agent]: [UnixStream; 2],
        saved_state: Option<UnixStream>,
        seat: Option<&ClockSeat>,
    ) -> io::Result<Self> {
        let ((ours, qmp), complaints, pinning) =
            (UnixStream::pair()?, process::memory_file(b"")?, config.pinning.clone());
        let (our_plugin, plugin) =
            hypervisor.profiling.is_some_and(Method::uses_plugin).then(UnixStream::pair).transpose()?.unzip();
        let mut command = arguments::command(
            hypervisor,
            config,
            Channels { qmp, console, agent, saved_state, plugin },
            seat,
        )?;
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(complaints.try_clone()?);
        // From its first instruction it keeps off the cores of other jobs.
        if let Some(cores) = pinning.as_ref().map(|pinning| [&pinning.cpus[..], &[pinning.io]].concat()) {
            // SAFETY: this is one system call, with no allocation, which is what may run between fork and exec.
            unsafe { command.pre_exec(move || Ok(placement::pin(0, &cores)?)) };
        }
        Ok(Self {
            process: Child::spawn(command)?,
            complaints,
            qmp: Qmp::new(asynchronous(ours)?),
            plugin: our_plugin.map(asynchronous).transpose()?.map(Plugin::new),
            accel: hypervisor.accel,
            pinning,
            cpu_threads: Vec::new(),
        })
    }

    /// Puts each thread on its core. Those that come later take after the I/O thread that makes them. It gives
    /// `false` if there is a vhost thread that this user may not pin.
    pub async fn pin(&mut self) -> io::Result<bool> {
        let Some(pinning) = &self.pinning else { return Ok(true) };
        let cpus = self.qmp.cpu_threads().await?;
        for task in std::fs::read_dir(format!("/proc/{}/task", self.process.id()))?.flatten() {
            let Ok(thread) = task.file_name().to_string_lossy().parse() else { continue };
            let core = cpus
                .iter()
                .zip(&pinning.cpus)
                .find(|(cpu, _)| **cpu == thread)
                .map_or(pinning.io, |(_, core)| *core);
            // A worker may have ended meanwhile.
            placement::pin(thread, &[core])
                .or_else(|error| if error == nix::Error::ESRCH { Ok(()) } else { Err(error) })?;
        }
        Ok(vhost_threads(self.process.id()).all(|thread| placement::pin(thread, &[pinning.io]).is_ok()))
    }

    /// The time that QEMU's main thread has run, which moves packets unless vhost-net does. Only under KVM can it be
    /// what a guest waits for.
    pub fn main_thread_time(&self) -> Option<Duration> {
        let file =
            (self.accel == Accel::Kvm).then(|| format!("/proc/{0}/task/{0}/schedstat", self.process.id()))?;
        std::fs::read_to_string(file).ok()?.split(' ').next()?.parse().ok().map(Duration::from_nanos)
    }

    /// The time that an emulated guest's CPUs have not been halted, summed. Under KVM a halted CPU's
    /// thread keeps polling for a while, so its time would overstate the guest's.
    pub async fn busy_time(&mut self) -> Option<Duration> {
        if self.accel == Accel::Kvm {
            return None;
        }
        if self.cpu_threads.is_empty() {
            self.cpu_threads = self.qmp.cpu_threads().await.ok()?;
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
    pub async fn stop(&mut self, grace: Duration) -> Option<QemuExit> {
        let Ok(Some(status)) = self.process.wait(grace).await else {
            self.process.kill();
            let _ = self.process.wait(Duration::from_secs(5)).await;
            return None;
        };
        Some(match status.signal() {
            Some(signal) => QemuExit::Killed { signal },
            None if !status.success() => QemuExit::Failed,
            None if self.qmp.was_ended_by_guest().await => QemuExit::ByGuest,
            None => QemuExit::ByHost,
        })
    }

    /// What QEMU itself printed.
    pub fn complaints(&self) -> String {
        let text =
            String::from_utf8_lossy(&process::contents(&self.complaints).unwrap_or_default()).into_owned();
        text.lines().take(5).collect::<Vec<_>>().join("; ")
    }
}
