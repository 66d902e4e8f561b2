//! Runs the kernel's make with a log and a sign of progress, and finds the first real error.

use super::toolchain::Toolchain;
use super::workspace::{OUTPUT, Workspace};
use kmatrix_core::error::{Blame, Error, Result};
use crate::event::{Extent, Sink, Task};
use crate::process::Family;
use std::fmt;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

/// The longest that one step, such as linking a distribution's kernel, may print nothing.
const SILENCE: Duration = Duration::from_secs(3600);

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
pub struct Failed {
    first_error: String,
    log: PathBuf,
}

impl Failed {
    /// Moves the log out of the next build's way.
    pub fn kept_for(self, tree: &str) -> Self {
        let kept = self.log.with_file_name(format!("failed-{tree:.12}.build.log"));
        if std::fs::copy(&self.log, &kept).is_ok() { Self { log: kept, ..self } } else { self }
    }
}

impl fmt::Display for Failed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the build failed:\n{}\nThe whole log: {}", self.first_error, self.log.display())
    }
}

pub struct Make<'a> {
    task: Task<'a>,
    workspace: &'a Workspace,
    toolchain: &'a Toolchain,
    log: File,
}

impl<'a> Make<'a> {
    pub fn new(
        events: Sink<'a>,
        name: &str,
        workspace: &'a Workspace,
        toolchain: &'a Toolchain,
    ) -> Result<Self> {
        let log = File::create(workspace.log()).or_host("cannot write the build log")?;
        let task = Task::begin(events, format!("building {name}"), Extent::Unknown);
        Ok(Self { task, workspace, toolchain, log })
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
        make.args(&self.toolchain.variables).args(arguments);
        make.stdin(Stdio::null()).stdout(self.log.try_clone()?).stderr(self.log.try_clone()?);
        Ok(make)
    }

    pub fn run(&self, arguments: &[&str]) -> Result<Result<(), Failed>> {
        let doing = "cannot run make";
        let mut follower = BufReader::new(File::open(self.workspace.log()).or_host(doing)?);
        let mut make = self.command(arguments).and_then(Family::spawn).or_host(doing)?;
        let (mut steps, mut last_line) = (0, Instant::now());
        let status = loop {
            if let Some(status) = make.wait(Duration::from_millis(200))? {
                break status;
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
        };
        if status.success() {
            return Ok(Ok(()));
        }
        let log = String::from_utf8_lossy(&std::fs::read(self.workspace.log()).or_host(doing)?).into_owned();
        let failed = Failed { first_error: first_error(&log), log: self.workspace.log() };
        // On a full disk, the log cannot say so.
        let room = crate::provision::cache::room(&failed.log).or_host(doing)?;
        if room.0 < 256 * kmatrix_core::units::MIB {
            return Err(Error::Host(format!(
                "only {} of the cache's disk is free, and {failed}",
                room.roughly()
            )));
        }
        let signs = [
            "No space left on device",
            "Killed signal terminated",
            "Error 137",
            "signal 9",
            "out of memory",
            "Cannot allocate memory",
            "memory exhausted",
            "Disk quota exceeded",
        ];
        let lacks_program =
            ["command not found", ": not found"].iter().any(|sign| failed.first_error.contains(sign));
        match status.code().is_none()
            || lacks_program
            || log
                .lines()
                .filter(|line| !quotes_source(line))
                .any(|line| signs.iter().any(|sign| line.contains(sign)))
        {
            true => Err(Error::Host(failed.to_string())),
            false => Ok(Err(failed)),
        }
    }
}

/// What a compiler prints under an error is indented too, but is no step like "  CC  x.o".
fn quotes_source(line: &str) -> bool {
    line.trim_start().trim_start_matches(|c: char| c.is_ascii_digit()).trim_start().starts_with('|')
}

/// make's own `*** Error 1` lines come last and say least.
fn first_error(log: &str) -> String {
    const SIGNS: [&str; 9] = [
        "error:",
        "Error:",
        "ERROR:",
        "undefined reference",
        "multiple definition",
        "syntax error",
        "No rule to make",
        "not found",
        "No space left",
    ];
    let lines: Vec<&str> = log.lines().collect();
    let sign = lines.iter().position(|line| SIGNS.iter().any(|sign| line.contains(sign)));
    let gave_up = lines.iter().position(|line| line.contains("*** ")).unwrap_or(lines.len());
    let shown: Vec<&str> = match sign {
        Some(at) => std::iter::once(&lines[at])
            .chain(lines[at + 1..].iter().take_while(|line| quotes_source(line)).take(3))
            .copied()
            .collect(),
        None => lines[gave_up.saturating_sub(3)..].iter().take(4).copied().collect(),
    };
    shown
        .iter()
        .map(|line| format!("  {:.300}", line.trim_start_matches("../")))
        .collect::<Vec<_>>()
        .join("\n")
}
