//! Child processes that have a deadline and never outlive the runner.

use crate::context::Context;
use crate::runtime::{self, block_on};
use kmatrix_core::error::{Blame, Error, Result};
use kmatrix_core::text::{quoted, secrets};
use nix::sys::signal::{SigHandler, Signal, killpg, signal};
use nix::sys::wait::{Id, WaitPidFlag, waitid};
use nix::unistd::Pid;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitStatus, Output, Stdio};
use std::sync::{LazyLock, mpsc};
use std::time::{Duration, Instant};

struct SpawnRequest {
    command: Command,
    reply: mpsc::Sender<io::Result<tokio::process::Child>>,
}

/// The parent-death signal follows the thread that forked, so one lasting thread does all the forking.
static SPAWNER: LazyLock<mpsc::Sender<SpawnRequest>> = LazyLock::new(|| {
    let (sender, requests) = mpsc::channel();
    std::thread::spawn(move || {
        let _in_runtime = runtime::handle().enter();
        for SpawnRequest { command, reply } in requests {
            // The command holds the child's ends of its pipes and sockets, so it goes before the reply does.
            let child = tokio::process::Command::from(command).spawn();
            let _ = reply.send(child);
        }
    });
    sender
});

/// A process that is killed and reaped when this is dropped, and killed by the kernel if the runner dies first.
pub struct Child {
    process: tokio::process::Child,
    id: u32,
}

impl Child {
    /// Starts it in a group of its own, so that the terminal's ^C reaches only the runner, which then winds
    /// up in order.
    pub fn spawn(command: Command) -> io::Result<Self> {
        Self::spawn_in_group(command, 0)
    }

    fn spawn_in_group(mut command: Command, group: i32) -> io::Result<Self> {
        tracing::debug!("running {}", command_line(&command));
        let runner = nix::unistd::getpid();
        command.process_group(group);
        // SAFETY: prctl and getppid are plain system calls, which is what may run between fork and exec.
        unsafe {
            command.pre_exec(move || {
                nix::sys::prctl::set_pdeathsig(Signal::SIGKILL)?;
                if nix::unistd::getppid() == runner { Ok(()) } else { Err(io::ErrorKind::BrokenPipe.into()) }
            });
        }
        let (reply, replies) = mpsc::channel();
        SPAWNER.send(SpawnRequest { command, reply }).map_err(|_| io::ErrorKind::BrokenPipe)?;
        let process = replies.recv().map_err(io::Error::other)??;
        let id = process.id().expect("a child has an id until it is waited for");
        Ok(Self { process, id })
    }

    pub fn id(&self) -> u32 {
        self.id
    }

    /// The exit status, if it comes within `limit`.
    pub async fn wait(&mut self, limit: Duration) -> io::Result<Option<ExitStatus>> {
        match tokio::time::timeout(limit, self.process.wait()).await {
            Ok(status) => status.map(Some),
            // It may have ended before the runtime heard of it, above all when `limit` is zero.
            Err(_) => self.process.try_wait(),
        }
    }

    /// As [`Self::wait`], for blocking code. It gives up when `context` is cancelled.
    pub fn wait_blocking(&mut self, context: &Context, limit: Duration) -> Result<Option<ExitStatus>> {
        block_on(context.unless_cancelled(self.wait(limit)))?.or_host("cannot wait for a child process")
    }

    pub fn kill(&mut self) {
        let _ = self.process.start_kill();
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        // Once it is reaped, its id may be another process's.
        if self.process.id().is_none() {
            return;
        }
        self.kill();
        // tokio would reap it some time later, but its files and devices must be free when this returns.
        let _ = waitid(Id::Pid(pid(self.id)), WaitPidFlag::WEXITED | WaitPidFlag::WNOWAIT);
        let _ = self.process.try_wait();
    }
}

fn pid(id: u32) -> Pid {
    Pid::from_raw(id.cast_signed())
}

/// The command as one would type it, for the debug log.
fn command_line(command: &Command) -> String {
    let words = std::iter::once(command.get_program()).chain(command.get_args());
    words.map(|word| quoted(&secrets::hide(&word.to_string_lossy()))).collect::<Vec<_>>().join(" ")
}

/// Runs a program to its end, with `input` on its standard input, and collects what it prints. None of its descendants
/// outlives the call. A program that is not installed gives [`Error::NotFound`].
pub fn output(context: &Context, command: Command, input: &[u8], limit: Duration) -> Result<Output> {
    output_unless_stalled(context, command, input, limit, limit)
}

/// As [`output`], for a program that reports its progress on standard error. It is given up once it has neither printed
/// nor computed anything for as long as `patience`.
pub fn output_unless_stalled(
    context: &Context,
    mut command: Command,
    input: &[u8],
    limit: Duration,
    patience: Duration,
) -> Result<Output> {
    let program = command.get_program().to_string_lossy().into_owned();
    let doing = format!("cannot run {program}");
    let stdin = memory_file(input).or_host(&doing)?;
    let [stdout, stderr] = [memory_file(b"").or_host(&doing)?, memory_file(b"").or_host(&doing)?];
    let share = |file: &File| file.try_clone().map(Stdio::from).or_host(&doing);
    command.stdin(stdin).stdout(share(&stdout)?).stderr(share(&stderr)?);
    let mut group = ProcessGroup::spawn(command).map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => Error::NotFound(format!("{doing}: {error}")),
        _ => Error::Host(format!("{doing}: {error}")),
    })?;
    let (start, pause) = (Instant::now(), patience / 10);
    let (mut last_progress, mut printed, mut computed) = (start, 0, Duration::ZERO);
    let status = loop {
        if let Some(status) = group.wait_blocking(context, pause)? {
            break status;
        }
        if start.elapsed() >= limit {
            return Err(Error::Host(format!("{program} took over {} s", limit.as_secs())));
        }
        let now = (stderr.metadata().or_host(&doing)?.len(), group.cpu_time());
        // Polling a silent socket takes a little time too.
        if now.0 > printed || now.1 > computed + pause / 10 {
            last_progress = Instant::now();
        } else if last_progress.elapsed() >= patience {
            return Err(Error::Host(format!("{program} made no progress for {} s", patience.as_secs())));
        }
        (printed, computed) = now;
    };
    Ok(Output {
        status,
        stdout: contents(&stdout).or_host(&doing)?,
        stderr: contents(&stderr).or_host(&doing)?,
    })
}

/// A file that is in no folder, so that nothing is left behind however the runner ends.
pub fn memory_file(bytes: &[u8]) -> io::Result<File> {
    use nix::sys::memfd::{MFdFlags, memfd_create};
    use std::os::unix::fs::FileExt;
    let file = File::from(memfd_create("kmatrix", MFdFlags::MFD_CLOEXEC)?);
    file.write_all_at(bytes, 0)?;
    Ok(file)
}

/// All of a file, from its start.
pub fn contents(mut file: &File) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// A program with all its descendants, such as make and its compilers.
///
/// The parent-death signal reaches only a direct child. So a small shell, the watchdog, leads the process
/// group, and kills it when a pipe that only the runner holds is closed.
pub struct ProcessGroup {
    program: Child,
    watchdog: std::process::Child,
}

impl ProcessGroup {
    /// How long the program gets to clear up after SIGTERM.
    const GRACE: Duration = Duration::from_secs(5);

    pub fn spawn(command: Command) -> io::Result<Self> {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", "read -r _; kill -s KILL 0"]);
        // The watchdog must survive the group's SIGTERM, which may come before a `trap` of its own has run. Nor may it
        // stop with the group when a member, such as ssh, turns to the terminal with a question.
        let ignored = [Signal::SIGTERM, Signal::SIGHUP, Signal::SIGTTIN, Signal::SIGTTOU];
        // SAFETY: sigaction may run between fork and exec, and no handler is installed.
        unsafe {
            shell.pre_exec(move || {
                Ok(ignored.iter().try_for_each(|it| signal(*it, SigHandler::SigIgn).map(drop))?)
            });
        }
        shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        let mut watchdog = shell.process_group(0).spawn()?;
        match Child::spawn_in_group(command, watchdog.id().cast_signed()) {
            Ok(program) => Ok(Self { program, watchdog }),
            Err(error) => watchdog.wait().and(Err(error)),
        }
    }

    /// The program's exit status, if it comes within `limit`.
    pub fn wait_blocking(&mut self, context: &Context, limit: Duration) -> Result<Option<ExitStatus>> {
        self.program.wait_blocking(context, limit)
    }

    /// What its members have used so far, with the children that they have waited for.
    fn cpu_time(&self) -> Duration {
        /// The unit of `/proc`, on every x86 kernel.
        const TICK: Duration = Duration::from_millis(10);
        let ticks = |process: std::fs::DirEntry| {
            let stat = std::fs::read_to_string(process.path().join("stat")).ok()?;
            // After the name, the third field is the group, and the twelfth is the first of the four times.
            let fields =
                Vec::from_iter(stat.rsplit_once(") ")?.1.split(' ').map(|it| it.parse::<u32>().ok()));
            let times = fields.get(11..15).filter(|_| fields[2] == Some(self.watchdog.id()))?;
            Some(times.iter().flatten().sum::<u32>())
        };
        TICK * std::fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(ticks).sum::<u32>()
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        // On SIGTERM make deletes the files that it was making, and git its locks.
        let _ = killpg(pid(self.watchdog.id()), Signal::SIGTERM);
        let _ = block_on(self.program.wait(Self::GRACE));
        // Waiting closes the watchdog's pipe first.
        let _ = self.watchdog.wait();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIMIT: Duration = Duration::from_secs(60);

    fn shell(script: &str) -> Command {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", script]);
        shell
    }

    #[test]
    fn output_has_the_status_and_both_streams() {
        let output = output(&Context::silent(), shell("cat; echo b >&2; exit 3"), b"a", LIMIT).unwrap();
        assert_eq!(output.status.code(), Some(3));
        assert_eq!((output.stdout, output.stderr), (b"a".to_vec(), b"b\n".to_vec()));
    }

    #[test]
    fn program_is_given_up_only_once_it_neither_prints_nor_computes() {
        let run = |script| {
            output_unless_stalled(&Context::silent(), shell(script), b"", LIMIT, Duration::from_secs(1))
        };
        std::thread::scope(|scope| {
            let printing = scope.spawn(|| run("for _ in 1 2 3 4 5 6 7 8; do echo >&2; sleep 0.2; done"));
            let computing = scope.spawn(|| run("timeout --foreground 1.6 sh -c 'while :; do :; done'"));
            assert_eq!(
                run("echo >&2; sleep 600").unwrap_err().to_string(),
                "/bin/sh made no progress for 1 s"
            );
            assert!(printing.join().unwrap().is_ok() && computing.join().unwrap().is_ok());
        });
    }

    #[test]
    fn missing_program_is_told_from_one_that_cannot_run() {
        let run = |program: &str| output(&Context::silent(), Command::new(program), b"", LIMIT);
        assert!(matches!(run("/nonexistent/program"), Err(Error::NotFound(_))));
        assert!(matches!(run("/dev/null"), Err(Error::Host(_))));
    }

    #[test]
    fn wait_ends_at_its_limit_or_when_cancelled() {
        let (context, mut child) = (Context::silent(), Child::spawn(shell("exec sleep 600")).unwrap());
        assert_eq!(child.wait_blocking(&context, Duration::from_millis(1)).unwrap(), None);
        context.cancel();
        assert!(matches!(child.wait_blocking(&context, LIMIT), Err(Error::Interrupted)));
    }

    #[test]
    fn child_outlives_the_thread_that_asked_for_it_and_is_gone_once_dropped() {
        let asker = std::thread::spawn(|| Child::spawn(shell("exec sleep 600")).unwrap());
        let mut child = asker.join().unwrap();
        assert_eq!(block_on(child.wait(Duration::from_millis(50))).unwrap(), None);
        let folder = format!("/proc/{}", child.id());
        drop(child);
        assert!(!std::path::Path::new(&folder).exists());
    }

    #[test]
    fn dropping_a_group_ends_the_programs_children_too() {
        let (mut reader, writer) = io::pipe().unwrap();
        let mut command = shell("(trap '' TERM; echo; sleep 60; echo survived) & wait");
        command.stdout(writer);
        let group = ProcessGroup::spawn(command).unwrap();
        reader.read_exact(&mut [0]).unwrap();
        drop(group);
        assert_eq!(io::read_to_string(reader).unwrap(), "");
    }

    #[test]
    fn watchdog_survives_a_sigterm_that_comes_at_once() {
        for _ in 0..20 {
            let mut group = ProcessGroup::spawn(shell("exec sleep 600")).unwrap();
            killpg(pid(group.watchdog.id()), Signal::SIGTERM).unwrap();
            let end = group.watchdog.wait().unwrap();
            assert_eq!(std::os::unix::process::ExitStatusExt::signal(&end), Some(libc::SIGKILL));
        }
    }

    #[test]
    fn logged_command_line_is_quoted_and_has_no_password() {
        let mut git = Command::new("git");
        git.args(["two words", "https://me:secret@example.org/linux"]);
        let words = shlex::split(&command_line(&git)).unwrap();
        assert_eq!(words, ["git", "two words", "https://<credentials>@example.org/linux"]);
    }
}
