//! Runs the kernel's make, with a log and a sign of progress.

use super::log;
use super::workspace::{OUTPUT, Workspace};
use crate::context::{Context, Extent, Task};
use crate::process::ProcessGroup;
use crate::provision::cache;
use kmatrix_core::error::{Blame, Error, Result};
use kmatrix_core::units::MIB;
use std::fmt;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

const DOING: &str = "cannot run make";

/// The longest that one step, such as linking a distribution's kernel, may print nothing.
const SILENCE: Duration = Duration::from_secs(3600);

/// How often the log is read for signs of progress.
const PROGRESS_EVERY: Duration = Duration::from_millis(200);

/// With these the same source gives the same bytes, on any day and for any user.
const STAMPS: [(&str, &str); 5] = [
    ("KBUILD_BUILD_TIMESTAMP", "Thu Jan  1 00:00:00 UTC 1970"),
    ("KBUILD_BUILD_USER", "kmatrix"),
    ("KBUILD_BUILD_HOST", "kmatrix"),
    ("KBUILD_BUILD_VERSION", "1"),
    ("LOCALVERSION", ""),
];

/// Anything else in the environment could change the kernel without changing its key.
const KEPT_VARIABLES: [&str; 6] = ["PATH", "HOME", "LD_LIBRARY_PATH", "XDG_", "CCACHE_", "PKG_CONFIG_"];

/// The source does not build. That is the source's fault, and not the host's.
#[derive(Debug)]
pub struct BuildFailure {
    first_error: String,
    log: PathBuf,
}

impl BuildFailure {
    /// Whether what an earlier build left may be at fault: a dependency on a file that has gone, or a generated
    /// header that was not made again.
    pub fn may_be_stale(&self) -> bool {
        ["No rule to make", "generated/"].iter().any(|sign| self.first_error.contains(sign))
    }

    /// Moves the log out of the next build's way.
    pub fn kept_for(self, tree: &str) -> Self {
        let kept = self.log.with_file_name(format!("failed-{tree:.12}.build.log"));
        if std::fs::copy(&self.log, &kept).is_ok() { Self { log: kept, ..self } } else { self }
    }
}

impl fmt::Display for BuildFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the build failed:\n{}\nThe whole log: {}", self.first_error, self.log.display())
    }
}

pub struct Make<'a> {
    context: &'a Context,
    task: Task,
    workspace: &'a Workspace,
    variables: &'a [String],
    log: File,
}

impl<'a> Make<'a> {
    pub fn new(
        context: &'a Context,
        name: &str,
        workspace: &'a Workspace,
        variables: &'a [String],
    ) -> Result<Self> {
        let log = File::create(workspace.log()).or_host("cannot write the build log")?;
        let task = context.begin(format!("building {name}"), Extent::Unknown);
        Ok(Self { context, task, workspace, variables, log })
    }

    fn command(&self, arguments: &[&str]) -> std::io::Result<Command> {
        let mut make = Command::new("make");
        let kept = std::env::vars_os()
            .filter(|(name, _)| KEPT_VARIABLES.iter().any(|kept| name.to_string_lossy().starts_with(kept)));
        make.env_clear().envs(kept).envs(STAMPS).env("LC_ALL", "C").env("TMPDIR", self.workspace.scratch());
        // The cache may lie inside some repository, which the kernel's scripts must not take for their own.
        make.env("GIT_DIR", "/nonexistent");
        let jobs = std::thread::available_parallelism().map_or(1, usize::from);
        make.current_dir(self.workspace.source()).args([
            format!("-j{jobs}"),
            format!("O={OUTPUT}"),
            "ARCH=x86_64".into(),
        ]);
        make.args(self.variables).args(arguments);
        make.stdin(Stdio::null()).stdout(self.log.try_clone()?).stderr(self.log.try_clone()?);
        Ok(make)
    }

    /// The inner error is the source's fault, and the outer one the host's.
    pub fn run(&self, arguments: &[&str]) -> Result<Result<(), BuildFailure>> {
        let status = self.run_to_end(arguments)?;
        if status.success() {
            return Ok(Ok(()));
        }
        let text = std::fs::read(self.workspace.log()).or_host(DOING)?;
        let text = String::from_utf8_lossy(&text);
        let failed = BuildFailure { first_error: log::first_error(&text), log: self.workspace.log() };
        // On a full disk, the log cannot say so.
        let free = cache::free_space(&failed.log).or_host(DOING)?;
        if free.0 < 256 * MIB {
            let free = free.roughly();
            return Err(Error::Host(format!("only {free} of the cache's disk is free, and {failed}")));
        }
        let was_killed = status.code().is_none();
        if was_killed || log::blames_host(&text) {
            return Err(Error::Host(failed.to_string()));
        }
        Ok(Err(failed))
    }

    fn run_to_end(&self, arguments: &[&str]) -> Result<ExitStatus> {
        let mut follower = BufReader::new(File::open(self.workspace.log()).or_host(DOING)?);
        let mut make = self.command(arguments).and_then(ProcessGroup::spawn).or_host(DOING)?;
        let (mut steps, mut last_line) = (0, Instant::now());
        loop {
            if let Some(status) = make.wait_blocking(self.context, PROGRESS_EVERY)? {
                return Ok(status);
            }
            for line in (&mut follower).split(b'\n').map_while(Result::ok) {
                (steps, last_line) = (steps + 1, Instant::now());
                let step = String::from_utf8_lossy(&line).split_whitespace().collect::<Vec<_>>().join(" ");
                self.task.advance(steps, format!("step {steps}, {step}"));
            }
            if last_line.elapsed() > SILENCE {
                return Err(Error::Host(format!(
                    "make printed nothing for an hour; its log: {}",
                    self.workspace.log().display()
                )));
            }
        }
    }
}
