//! The userspace that some guests get: busybox in the initramfs, and Debian's programs on a read-only disk.

use crate::{counters, failure, init};
use anyhow::{Context, Result};
use kmatrix_protocol::{BUSYBOX, CommandJob, TOOLS_DISK, TOOLS_IMAGE, WORKLOAD_VARIABLE};
use nix::mount::{MsFlags, mount};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

const TOOLS: &str = "/tools";
/// In a second. The agent itself takes far fewer.
const BUSY_TICKS: u64 = 10;
const MAX_OUTPUT: u64 = 2 << 20;

/// Makes whatever there is look like an ordinary system.
pub fn set_up(has_disk: bool) -> Result<()> {
    if !fs::exists(BUSYBOX)? {
        return Ok(());
    }
    for folder in ["/tmp", "/etc", "/run", "/var", "/dev/shm", TOOLS] {
        fs::create_dir_all(folder)?;
    }
    for folder in ["/tmp", "/dev/shm"] {
        fs::set_permissions(folder, PermissionsExt::from_mode(0o1777))?;
    }
    Command::new(BUSYBOX).args(["--install", "-s", "/busybox"]).status().context("cannot run busybox")?;
    fs::write("/etc/passwd", "root:x:0:0::/tmp:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n")?;
    fs::write("/etc/group", "root:x:0:\nnogroup:x:65534:\n")?;
    fs::write("/etc/hosts", format!("127.0.0.1 localhost {}\n", nix::unistd::gethostname()?.display()))?;
    let mut links = vec![("/proc/mounts", "/etc/mtab"), ("/run", "/var/run"), ("/proc/self/fd", "/dev/fd")];
    links.extend([("fd/0", "/dev/stdin"), ("fd/1", "/dev/stdout"), ("fd/2", "/dev/stderr")]);
    if has_disk {
        let device = if fs::exists(TOOLS_IMAGE)? {
            loop_device().context("cannot attach the tools (CONFIG_BLK_DEV_LOOP)")?
        } else {
            format!("/dev/{}", init::disk(TOOLS_DISK)?)
        };
        mount(Some(device.as_str()), TOOLS, Some("squashfs"), MsFlags::MS_RDONLY, None::<&str>)
            .context("cannot mount the tools (CONFIG_SQUASHFS)")?;
        links.extend([
            ("tools/usr", "/usr"),
            ("usr/bin", "/bin"),
            ("usr/sbin", "/sbin"),
            ("usr/lib", "/lib"),
            ("usr/lib64", "/lib64"),
        ]);
        for entry in fs::read_dir(format!("{TOOLS}/etc")).into_iter().flatten().flatten() {
            let _ = symlink(entry.path(), std::path::Path::new("/etc").join(entry.file_name()));
        }
    } else {
        links.push(("busybox", "/bin"));
    }
    links
        .iter()
        .try_for_each(|(target, link)| symlink(target, link).with_context(|| format!("cannot make {link}")))
}

fn loop_device() -> Result<String> {
    use std::os::fd::AsRawFd;
    const SET_FILE: libc::c_ulong = 0x4c00;
    const FIND_FREE: libc::c_ulong = 0x4c82;
    let (control, image) = (File::open("/dev/loop-control")?, File::open(TOOLS_IMAGE)?);
    // SAFETY: the descriptor is open, and this request takes no argument.
    let number = nix::errno::Errno::result(unsafe { libc::ioctl(control.as_raw_fd(), FIND_FREE) })?;
    let device = format!("/dev/loop{number}");
    let attached = File::open(&device)?;
    // SAFETY: both descriptors are open, and the second is passed by value.
    nix::errno::Errno::result(unsafe { libc::ioctl(attached.as_raw_fd(), SET_FILE, image.as_raw_fd()) })?;
    Ok(device)
}

pub fn command(program: &str) -> Command {
    let mut command = Command::new(program);
    command.env_clear().envs([("PATH", PATH), ("HOME", "/tmp")]).stdin(Stdio::null());
    command
}

const PATH: &str = "/usr/sbin:/usr/bin:/busybox";

/// The command for a job, whose folders and user are there once this returns.
pub fn script(job: CommandJob) -> Result<Command> {
    let folders = [&job.folder, &job.shared_folder];
    for folder in folders {
        // A read-only mount refuses this even for a folder that is there.
        let made = fs::create_dir_all(folder).or_else(|error| fs::metadata(folder).map(drop).or(Err(error)));
        made.with_context(|| format!("cannot make {folder}"))?;
    }
    let mut command = command(&job.shell);
    if let Some(user) = job.user {
        command.uid(user).gid(user).env("USER", add_account(user)?);
        for folder in folders {
            let found = fs::metadata(folder)?;
            if found.uid() != user && found.mode() & 0o777 != 0o777 {
                fs::set_permissions(folder, PermissionsExt::from_mode(0o777))?;
                // An export that squashes root refuses this, and the mode then has to do.
                let _ = chown(folder, Some(user), Some(user));
            }
        }
    }
    command.args(["-c", &job.script]).current_dir(&job.folder).envs(job.environment);
    Ok(command)
}

/// Gives the user's name. Programs such as git and ssh refuse a user who has none.
fn add_account(user: u32) -> Result<String> {
    let (accounts, groups) = (fs::read_to_string("/etc/passwd")?, fs::read_to_string("/etc/group")?);
    if let Some((name, _)) = accounts.lines().find_map(|line| line.split_once(&format!(":x:{user}:"))) {
        return Ok(name.to_owned());
    }
    let name = format!("user{user}");
    fs::write("/etc/passwd", format!("{accounts}{name}:x:{user}:{user}::/tmp:/bin/bash\n"))?;
    fs::write("/etc/group", format!("{groups}{name}:x:{user}:\n"))?;
    Ok(name)
}

pub enum Activity {
    Calling,
    Computing,
    Idle,
}

/// A program cannot say how far it has come, but finished calls show that it is not stuck.
#[derive(Default)]
pub struct Signs {
    calls: u64,
    ticks: u64,
}

impl Signs {
    /// Call it once a second. It adds what it sees to the agent's progress.
    pub fn look(&mut self) -> Activity {
        let now = Self { calls: counters::nfs_calls(), ticks: counters::user_ticks() };
        let before = std::mem::replace(self, now);
        if self.calls > before.calls + 1 {
            counters::step();
            Activity::Calling
        } else if self.ticks >= before.ticks + BUSY_TICKS {
            counters::busy_second();
            Activity::Computing
        } else {
            Activity::Idle
        }
    }
}

/// Runs a program to its end and returns the end of what it printed. It is an error unless it exits with 0.
pub fn run(mut command: Command, name: &str) -> Result<String> {
    let mut log =
        File::from(nix::sys::memfd::memfd_create("output", nix::sys::memfd::MFdFlags::MFD_CLOEXEC)?);
    // Appending, since a script that writes to /dev/stdout opens the file anew.
    nix::fcntl::fcntl(&log, nix::fcntl::FcntlArg::F_SETFL(nix::fcntl::OFlag::O_APPEND))?;
    let mut child = command
        .stdout(log.try_clone()?)
        .stderr(log.try_clone()?)
        .spawn()
        .with_context(|| format!("cannot start {name}"))?;
    let (running, ended) = mpsc::channel::<()>();
    std::thread::spawn(move || {
        let mut signs = Signs::default();
        while ended.recv_timeout(Duration::from_secs(1)) == Err(mpsc::RecvTimeoutError::Timeout) {
            signs.look();
        }
    });
    let status = child.wait()?;
    drop(running);
    let mut bytes = Vec::new();
    log.seek(SeekFrom::Start(log.metadata()?.len().saturating_sub(MAX_OUTPUT)))?;
    log.read_to_end(&mut bytes)?;
    let output = String::from_utf8_lossy(&bytes).into_owned();
    if !status.success() {
        return Err(failure::of_program(format!("{name} ended with {status}"), &output));
    }
    Ok(output)
}

/// Kills all that a workload's programs have started, in whatever session it now is.
pub fn end_programs(workload: &str) {
    let mark = format!("{WORKLOAD_VARIABLE}={workload}");
    let marked = |entry: fs::DirEntry| {
        let id = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?);
        let environment = fs::read(entry.path().join("environ")).ok()?;
        environment.split(|byte| *byte == 0).any(|variable| variable == mark.as_bytes()).then_some(id)
    };
    // One may fork between the look and the signal. One that has ended shows no environment.
    init::poll(Duration::from_secs(1), || {
        let found = fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(marked);
        (found.filter(|id| kill(*id, Signal::SIGKILL).is_ok()).count() == 0).then_some(())
    });
}
