//! Child processes that have a deadline and never outlive the runner.

use kmatrix_core::error::{Blame, Error, Result};
use crate::interrupt;
use nix::sys::signal::Signal;
use std::io::{self, Read, Seek};
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitStatus, Output, Stdio};
use std::sync::{LazyLock, mpsc};
use std::time::{Duration, Instant};

type Order = (Command, mpsc::Sender<io::Result<std::process::Child>>);

/// The parent-death signal follows the thread that forked, so one lasting thread does all the forking.
static SPAWNER: LazyLock<mpsc::Sender<Order>> = LazyLock::new(|| {
    let (orders, queue) = mpsc::channel::<Order>();
    std::thread::spawn(move || {
        for (mut command, answer) in queue {
            let child = command.spawn();
            // The command holds the child's ends of its pipes and sockets.
            drop(command);
            let _ = answer.send(child);
        }
    });
    orders
});

/// Killed and reaped when dropped, and killed by the kernel if the runner dies first.
pub struct Child(std::process::Child);

impl Child {
    /// In a group of its own, so that the terminal's ^C reaches only the runner, which winds up in order.
    pub fn spawn(command: Command) -> io::Result<Self> {
        Self::spawn_in_group(command, 0)
    }

    fn spawn_in_group(mut command: Command, group: i32) -> io::Result<Self> {
        let runner = nix::unistd::getpid();
        command.process_group(group);
        // SAFETY: prctl and getppid are plain system calls, which is what may run between fork and exec.
        unsafe {
            command.pre_exec(move || {
                nix::sys::prctl::set_pdeathsig(Signal::SIGKILL)?;
                if nix::unistd::getppid() == runner { Ok(()) } else { Err(io::ErrorKind::BrokenPipe.into()) }
            });
        }
        let (answer, answered) = mpsc::channel();
        SPAWNER.send((command, answer)).map_err(|_| io::ErrorKind::BrokenPipe)?;
        answered.recv().map_err(io::Error::other)?.map(Self)
    }

    pub fn id(&self) -> u32 {
        self.0.id()
    }

    /// The exit status, if it comes within `limit`.
    pub fn wait(&mut self, limit: Duration) -> Result<Option<ExitStatus>> {
        let start = Instant::now();
        loop {
            let status = self.0.try_wait().or_host("cannot wait for a child process")?;
            if status.is_some() || start.elapsed() >= limit {
                return Ok(status);
            }
            interrupt::check()?;
            // Short programs are noticed at once, and long ones cost few wake-ups.
            std::thread::sleep((start.elapsed() / 16).clamp(Duration::from_micros(500), interrupt::TICK / 4));
        }
    }

    pub fn kill(&mut self) {
        let _ = self.0.kill();
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.kill();
        let _ = self.0.wait();
    }
}

/// Runs a program to its end, with `input` on its standard input, and collects what it prints.
pub fn output(mut command: Command, input: &[u8], limit: Duration) -> Result<Output> {
    let program = command.get_program().to_string_lossy().into_owned();
    let doing = format!("cannot run {program}");
    let stdin = memory_file(input).or_host(&doing)?;
    let [stdout, stderr] = [memory_file(b"").or_host(&doing)?, memory_file(b"").or_host(&doing)?];
    let share = |file: &std::fs::File| file.try_clone().map(Stdio::from).or_host(&doing);
    command.stdin(stdin).stdout(share(&stdout)?).stderr(share(&stderr)?);
    let status = Child::spawn(command).or_host(&doing)?.wait(limit)?;
    let status = status.ok_or_else(|| Error::Host(format!("{program} took over {} s", limit.as_secs())))?;
    Ok(Output {
        status,
        stdout: contents(&stdout).or_host(&doing)?,
        stderr: contents(&stderr).or_host(&doing)?,
    })
}

/// A file that is in no folder, so that nothing is left behind however the runner ends.
pub fn memory_file(bytes: &[u8]) -> io::Result<std::fs::File> {
    use nix::sys::memfd::{MFdFlags, memfd_create};
    use std::os::unix::fs::FileExt;
    let file = std::fs::File::from(memfd_create("kmatrix", MFdFlags::MFD_CLOEXEC)?);
    file.write_all_at(bytes, 0)?;
    Ok(file)
}

pub fn contents(mut file: &std::fs::File) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// A program with all its descendants, such as make and its compilers.
///
/// The parent-death signal reaches only a direct child. So a small shell leads the process group, and
/// kills it when a pipe that only the runner holds is closed.
pub struct Family {
    head: Child,
    warden: std::process::Child,
}

impl Family {
    pub fn spawn(command: Command) -> io::Result<Self> {
        let mut warden = Command::new("/bin/sh");
        warden.args(["-c", "trap '' TERM; read -r _; kill -s KILL 0"]).stdin(Stdio::piped());
        let mut warden = warden.stdout(Stdio::null()).stderr(Stdio::null()).process_group(0).spawn()?;
        match Child::spawn_in_group(command, warden.id().cast_signed()) {
            Ok(head) => Ok(Self { head, warden }),
            Err(error) => warden.wait().and(Err(error)),
        }
    }

    pub fn wait(&mut self, limit: Duration) -> Result<Option<ExitStatus>> {
        self.head.wait(limit)
    }
}

impl Drop for Family {
    fn drop(&mut self) {
        // On SIGTERM make deletes the files that it was making.
        let _ = nix::sys::signal::killpg(
            nix::unistd::Pid::from_raw(self.warden.id().cast_signed()),
            Signal::SIGTERM,
        );
        let start = Instant::now();
        while matches!(self.head.0.try_wait(), Ok(None)) && start.elapsed() < Duration::from_secs(5) {
            std::thread::sleep(Duration::from_millis(10));
        }
        // Waiting closes the warden's pipe first.
        let _ = self.warden.wait();
    }
}
