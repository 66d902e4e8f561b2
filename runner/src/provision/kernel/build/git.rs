//! Runs git, shut off from whatever repository the runner was started in.

use crate::context::Context;
use crate::process;
use kmatrix_core::error::{Blame, Error, Result};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::time::Duration;

/// Long enough to clone Linux.
const LIMIT: Duration = Duration::from_secs(4 * 3600);
/// How long a fetch may make no progress. Unit tests would spend most of their time in it.
const PATIENCE: Duration = Duration::from_secs(if cfg!(test) { 1 } else { 300 });

/// Under `git bisect run` or in a hook these point at the user's repository and index.
const REPOSITORY_VARIABLES: [&str; 13] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
    "GIT_NAMESPACE",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_GRAFT_FILE",
    "GIT_SHALLOW_FILE",
    "GIT_IMPLICIT_WORK_TREE",
    "GIT_CONFIG",
    "GIT_DIFF_OPTS",
];

#[derive(Clone)]
pub struct Git {
    context: Context,
    /// Where git is started.
    folder: PathBuf,
    variables: Vec<(&'static str, PathBuf)>,
}

impl Git {
    /// The user's repository, with the user's settings. Only `watch` writes to it: it fetches, and keeps refs.
    pub fn theirs(context: &Context, folder: &Path) -> Self {
        Self { context: context.clone(), folder: folder.to_owned(), variables: Vec::new() }
    }

    /// A bare repository in the cache, where no setting of the user's can convert line ends or run a filter.
    fn ours(context: &Context, folder: &Path) -> Self {
        let plain = [
            ("GIT_DIR", folder),
            ("GIT_CONFIG_GLOBAL", Path::new("/dev/null")),
            ("GIT_CONFIG_NOSYSTEM", Path::new("1")),
        ];
        Self {
            context: context.clone(),
            folder: folder.to_owned(),
            variables: plain.map(|(name, value)| (name, value.to_owned())).into(),
        }
    }

    /// [`Self::ours`], made if need be. It can read the objects in the `borrowed` folders.
    pub fn create(context: &Context, folder: &Path, borrowed: &[PathBuf]) -> Result<Self> {
        let git = Self::ours(context, folder);
        let doing = format!("cannot write {}", folder.display());
        let attributes = folder.join("info/attributes");
        if !attributes.exists() {
            std::fs::create_dir_all(folder.join("info")).or_host(&doing)?;
            git.run(["init", "--quiet", "--bare", "--template="])?;
            std::fs::write(attributes, "* -text -ident -filter -working-tree-encoding\n").or_host(&doing)?;
        }
        let lines: Vec<u8> = borrowed
            .iter()
            .flat_map(|objects| [objects.as_os_str().as_encoded_bytes(), b"\n"].concat())
            .collect();
        std::fs::write(folder.join("objects/info/alternates"), lines).or_host(&doing)?;
        Ok(git)
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// With an index file of this name. The caller has the repository to itself, so a lock on it is a dead runner's.
    pub fn with_index(&self, name: &str) -> Self {
        let _ = std::fs::remove_file(self.folder.join(format!("{name}.lock")));
        let mut git = self.clone();
        git.variables.push(("GIT_INDEX_FILE", self.folder.join(name)));
        git
    }

    pub fn with_work_tree(mut self, folder: &Path) -> Self {
        self.variables.push(("GIT_WORK_TREE", folder.to_owned()));
        Self { folder: folder.to_owned(), ..self }
    }

    pub fn command(&self, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Command {
        let mut git = Command::new("git");
        for name in REPOSITORY_VARIABLES {
            git.env_remove(name);
        }
        git.envs(self.variables.iter().cloned())
            .env("LC_ALL", "C")
            .env("GIT_TERMINAL_PROMPT", "0")
            .env("GIT_OPTIONAL_LOCKS", "0");
        git.arg("-C")
            .arg(&self.folder)
            .args(["-c", "gc.auto=0", "-c", "maintenance.auto=false"])
            .args(arguments);
        git
    }

    /// What git printed, whether or not it succeeded.
    pub fn attempt(&self, arguments: impl IntoIterator<Item: AsRef<OsStr>>, input: &[u8]) -> Result<Output> {
        process::output(&self.context, self.command(arguments), input, LIMIT)
            .map_err(|error| error.during("kernels from source need git"))
    }

    /// Runs `git fetch`, after git's own `options`. The inner error is git's complaint. A fetch that stalls, over any
    /// transport, is the outer error.
    pub fn fetch(&self, options: &[&str], arguments: &[&str]) -> Result<Result<(), String>> {
        let command = self.command([options, &["fetch", "--progress"], arguments].concat());
        let mut output = process::output_unless_stalled(&self.context, command, b"", LIMIT, PATIENCE)?;
        let said = String::from_utf8_lossy(&output.stderr);
        let is_progress = |line: &str| {
            line.contains('\r')
                || ["remote: Enumerating", "remote: Total", " * ", "   "]
                    .iter()
                    .any(|it| line.starts_with(it))
        };
        output.stderr = Vec::from_iter(said.lines().filter(|line| !is_progress(line))).join("\n").into();
        Ok(if output.status.success() { Ok(()) } else { Err(complaint(&output)) })
    }

    pub fn bytes(&self, arguments: impl IntoIterator<Item: AsRef<OsStr>>, input: &[u8]) -> Result<Vec<u8>> {
        let output = self.attempt(arguments, input)?;
        match output.status.success() {
            true => Ok(output.stdout),
            false => {
                Err(Error::Host(format!("git failed in {}: {}", self.folder.display(), complaint(&output))))
            }
        }
    }

    /// Its output, without the last newline.
    pub fn run(&self, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.bytes(arguments, b"")?).trim_end().to_owned())
    }

    /// The hash of an object, if there is one of that name.
    pub fn resolve(&self, name: &str) -> Result<Option<String>> {
        let output = self.attempt(["rev-parse", "--verify", "--quiet", name], b"")?;
        Ok(output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned()))
    }
}

/// The start of what a failed git said, on one line.
pub fn complaint(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).lines().take(4).collect::<Vec<_>>().join("; ")
}
