//! Runs git, shut off from whatever repository the runner was started in.

use crate::context::Context;
use crate::process;
use crate::provision::cache;
use kmatrix_core::error::{Blame, Error, Result};
use kmatrix_core::text::shell_word;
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

/// How a repository names its objects. Git's own default differs between versions and settings.
#[derive(Clone, Copy, Default, PartialEq, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum HashFormat {
    /// That of Linux's own history.
    #[default]
    Sha1,
    Sha256,
}

impl HashFormat {
    pub fn of(object: &str) -> Self {
        if object.len() == 64 { Self::Sha256 } else { Self::Sha1 }
    }
}

#[derive(Clone)]
pub struct Git {
    context: Context,
    /// Where git is started.
    folder: PathBuf,
    variables: Vec<(&'static str, PathBuf)>,
    settings: Vec<String>,
}

impl Git {
    /// The user's repository, with the user's settings. Only `watch` writes to it: it fetches, and keeps refs.
    pub fn theirs(context: &Context, folder: &Path) -> Self {
        // With `safe.bareRepository=explicit`, git takes a bare repository only by name. The user has named this one,
        // unless it is merely where kmatrix was started.
        let is_bare =
            folder != Path::new(".") && folder.join("HEAD").is_file() && !folder.join(".git").exists();
        let variables = Vec::from_iter(is_bare.then(|| ("GIT_DIR", PathBuf::from("."))));
        Self { context: context.clone(), folder: folder.to_owned(), variables, settings: Vec::new() }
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
            settings: Vec::new(),
        }
    }

    /// [`Self::ours`], made if need be. It can read the objects in the `borrowed` folders, which have this `format`.
    pub fn create(
        context: &Context,
        folder: &Path,
        borrowed: &[PathBuf],
        format: HashFormat,
    ) -> Result<Self> {
        let git = Self::ours(context, folder);
        let doing = format!("cannot write {}", folder.display());
        let attributes = folder.join("info/attributes");
        let config = std::fs::read_to_string(folder.join("config")).unwrap_or_default();
        if !attributes.exists() || config.contains("sha256") != (format == HashFormat::Sha256) {
            cache::remove(folder)
                .and_then(|()| std::fs::create_dir_all(folder.join("info")))
                .or_host(&doing)?;
            let mut maker = git.clone();
            maker.variables.push(("GIT_DEFAULT_HASH", <&str>::from(format).into()));
            maker.run(["init", "--quiet", "--bare", "--template="])?;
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

    /// With one setting on top of the repository's own.
    pub fn with_setting(&self, name: &str, value: &str) -> Self {
        let mut git = self.clone();
        git.settings.push(format!("{name}={value}"));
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
            .args(self.settings.iter().flat_map(|setting| ["-c", setting]))
            .args(arguments);
        git
    }

    /// What git printed, whether or not it succeeded.
    pub fn attempt(&self, arguments: impl IntoIterator<Item: AsRef<OsStr>>, input: &[u8]) -> Result<Output> {
        process::output(&self.context, self.command(arguments), input, LIMIT)
            .map_err(|error| error.during("kernels from source need git"))
    }

    /// Runs `git fetch`. The inner error is git's complaint. A fetch that stalls, over any transport, is the outer error.
    pub fn fetch(&self, arguments: &[&str], input: &[u8]) -> Result<Result<(), String>> {
        let command = self.command([&["fetch", "--progress"], arguments].concat());
        let mut output = process::output_unless_stalled(&self.context, command, input, LIMIT, PATIENCE)?;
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

    /// The full hash of a commit, by any of its names.
    pub fn commit(&self, name: &str) -> Result<String> {
        let hash = if name.starts_with('-') { None } else { self.resolve(&format!("{name}^{{commit}}"))? };
        hash.ok_or_else(|| {
            let fix = self.unshallowing().unwrap_or_else(|| "check the name, or fetch it".into());
            Error::Input(format!("{} has no commit `{name}`; {fix}", self.folder.display()))
        })
    }

    /// What to tell the user, if this clone's history is cut short.
    pub fn unshallowing(&self) -> Option<String> {
        let folder = shell_word(&self.folder.to_string_lossy());
        (self.run(["rev-parse", "--is-shallow-repository"]).ok()? == "true")
            .then(|| format!("the clone is shallow, so run `git -C {folder} fetch --unshallow`"))
    }
}

/// The start of what a failed git said, on one line.
pub fn complaint(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).lines().take(4).collect::<Vec<_>>().join("; ")
}
