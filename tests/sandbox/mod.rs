//! A folder to run `kmatrix` in, and ways to look at what it did.
#![allow(dead_code, unused_imports, reason = "`cli`, `e2e` and `bench` each use a part of this")]

mod background;
mod cores;
mod export;
mod finished;
mod fixture;
mod mirror;
mod toy;

pub use background::{Background, SIGNALS, assert_all_end, ends_on, signal, wait_until};
pub use cores::beside_hog;
pub use export::{Export, Row};
pub use finished::{Finished, sh};
pub use fixture::fixtures;
pub use mirror::behind_faulty_mirror;
pub use toy::{Toy, nfs_c};

use cores::Claim;
use nix::sys::socket::{AddressFamily, SockFlag, SockType, SockaddrIn, bind, getsockname, socket};
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

/// One short sample on the Debian kernel that boots fastest. Tests lay their own settings over it.
const BASE: &str = "client: {kernel: debian-6.1}\nserver: {kernel: debian-6.1}\nrounds: 1\nrepeats: 1\n\
                    workloads: [iozone: {sizes: 256K, tests: [write, read]}]\n";

pub fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap().to_owned()
}

/// The user's own cache, so that kernels are downloaded once.
pub fn cache() -> PathBuf {
    let variable = |name| std::env::var_os(name).map(PathBuf::from);
    let usual = || {
        variable("XDG_CACHE_HOME")
            .unwrap_or_else(|| std::env::home_dir().unwrap().join(".cache"))
            .join("kmatrix")
    };
    variable("KMATRIX_CACHE").unwrap_or_else(usual)
}

pub fn qemu() -> String {
    std::env::var("KMATRIX_QEMU").unwrap_or("qemu-system-x86_64".into())
}

fn fake_qemu() -> PathBuf {
    repository().join("tests/sandbox/fake-qemu")
}

/// It stays bound and never listens, so it refuses connections and no other test's server is given it.
fn closed_port() -> SockaddrIn {
    static SOCKET: LazyLock<OwnedFd> = LazyLock::new(|| {
        let socket = socket(AddressFamily::Inet, SockType::Stream, SockFlag::SOCK_CLOEXEC, None).unwrap();
        bind(socket.as_raw_fd(), &SockaddrIn::new(127, 0, 0, 1, 0)).unwrap();
        socket
    });
    getsockname(SOCKET.as_raw_fd()).unwrap()
}

pub struct Sandbox {
    folder: tempfile::TempDir,
    pub environment: Vec<(&'static str, String)>,
    /// A program and its arguments, through which kmatrix is started.
    pub launcher: Vec<String>,
    _cores: Claim,
}

/// A failure that comes once in many boots can be understood only from its consoles.
impl Drop for Sandbox {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.folder.disable_cleanup(true);
            eprintln!("The test's folder is kept: {}", self.folder.path().display());
        }
    }
}

impl Sandbox {
    /// With `m.yaml`: `matrix` laid over the base. Other tests run at the same time.
    pub fn new(matrix: &str) -> Self {
        Self::holding(Claim::shared(), matrix)
    }

    /// For a test that judges times or sets a short deadline. No other test runs at the same time.
    pub fn alone(matrix: &str) -> Self {
        Self::holding(Claim::exclusive(), matrix)
    }

    /// As on a host with no network, an empty cache, and a QEMU that can only tell its version.
    pub fn without_guests(matrix: &str) -> Self {
        let mut sandbox = Self::new(matrix);
        sandbox.go_offline();
        sandbox.set_path("KMATRIX_CACHE", &sandbox.path("cache"));
        sandbox.set_path("KMATRIX_QEMU", &fake_qemu());
        sandbox
    }

    fn holding(cores: Claim, matrix: &str) -> Self {
        let sandbox = Self {
            folder: tempfile::tempdir().unwrap(),
            // No test asks Debian's or Ubuntu's archives for anything. One that needs them serves its own.
            environment: ["KMATRIX_SNAPSHOT", "KMATRIX_ARCHIVE", "KMATRIX_MAINLINE"]
                .map(|name| (name, format!("http://{}", closed_port())))
                .into(),
            launcher: Vec::new(),
            _cores: cores,
        };
        sandbox.write("base.yaml", BASE);
        sandbox.write("m.yaml", format!("extends: base.yaml\n{matrix}"));
        sandbox
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Sets an environment variable to a path.
    pub fn set_path(&mut self, variable: &'static str, path: &Path) {
        self.environment.push((variable, path.display().to_string()));
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), content).unwrap();
    }

    /// Another process writes the program. If this one did, a child that another test forked at that moment
    /// would hold it open for writing, and the kernel would refuse to run it.
    pub fn write_program(&self, name: &str, script: &str) {
        self.write(&format!("{name}.text"), script);
        sh(self.folder.path(), &format!("install -m 755 {name}.text {name}"));
    }

    /// From here on, `lines` of a shell script come before each guest's QEMU, and may change its arguments.
    pub fn wrap_qemu(&mut self, lines: &str) {
        self.write_program(
            "qemu",
            &format!("#!/bin/bash\ncase \"$*\" in *-kernel*)\n{lines}\nesac\nexec '{}' \"$@\"\n", qemu()),
        );
        self.set_path("KMATRIX_QEMU", &self.path("qemu"));
    }

    /// A kernel's folder in the cache.
    pub fn kernel(&self, name: &str) -> PathBuf {
        let built = self.kmatrix(&format!("kernel build base.yaml {name}")).exits(0).stdout;
        Path::new(built.lines().last().unwrap().trim()).parent().unwrap().to_owned()
    }

    /// What a run records of a kernel.
    pub fn kernel_identity(&self, name: &str) -> serde_json::Value {
        serde_json::from_slice(&std::fs::read(self.kernel(name).join("kernel.json")).unwrap()).unwrap()
    }

    /// Downloads all that a command needs. It gets as far as starting its guests, and none boots.
    pub fn prefetch(&self, arguments: &str) {
        let mut command = self.command(arguments);
        command.env("KMATRIX_QEMU", fake_qemu()).env("TMPDIR", self.folder.path());
        Finished::of(command).says("this test must boot no guest");
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    #[track_caller]
    pub fn read_json(&self, name: &str) -> serde_json::Value {
        serde_json::from_str(&self.read(name)).unwrap()
    }

    /// The values of a file that has one on each line.
    #[track_caller]
    pub fn read_json_lines(&self, name: &str) -> Vec<serde_json::Value> {
        self.read(name).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// From here on, any use of the network meets a closed port.
    pub fn go_offline(&mut self) {
        let closed = closed_port();
        self.environment.push(("KMATRIX_MIRROR", format!("http://{closed}/debian")));
        self.environment.extend(["http_proxy", "https_proxy"].map(|name| (name, format!("http://{closed}"))));
    }

    /// `arguments` are split as a shell would.
    pub fn command(&self, arguments: &str) -> Command {
        let program = std::env::var_os("KMATRIX_UNDER_TEST").unwrap_or(env!("CARGO_BIN_EXE_kmatrix").into());
        self.command_of(Path::new(&program), arguments)
    }

    /// The same, for another build of kmatrix than the one under test.
    pub fn command_of(&self, program: &Path, arguments: &str) -> Command {
        let words: Vec<&Path> = self.launcher.iter().map(Path::new).chain([program]).collect();
        let mut command = Command::new(words[0]);
        command.args(&words[1..]);
        command.args(shlex::split(arguments).unwrap()).current_dir(self.folder.path()).stdin(Stdio::null());
        command.env_remove("KMATRIX_LOG").env("COLUMNS", "200").envs(self.environment.iter().cloned());
        command
    }

    pub fn kmatrix(&self, arguments: &str) -> Finished {
        Finished::of(self.command(arguments))
    }

    /// `git bisect start` with `start`, and then `git bisect run kmatrix bisect-step` with `arguments`.
    pub fn git_bisect(&self, folder: &Path, start: &str, arguments: &str) -> Finished {
        sh(folder, &format!("git bisect start {start}"));
        let (step, mut git) = (self.command(&format!("bisect-step {arguments}")), Command::new("git"));
        git.args(["bisect", "run"]).arg(step.get_program()).args(step.get_args());
        git.current_dir(folder).stdin(Stdio::null()).envs(self.environment.iter().cloned());
        Finished::of(git)
    }

    pub fn run(&self) -> Finished {
        self.kmatrix("run m.yaml --out run")
    }

    pub fn start(&self, arguments: &str) -> Background<'_> {
        let log = |name| std::fs::File::create(self.path(name)).unwrap();
        Background {
            child: self.command(arguments).stdout(log("stdout")).stderr(log("stderr")).spawn().unwrap(),
            sandbox: self,
        }
    }

    pub fn export(&self) -> Export {
        Export::parse(&self.kmatrix("export run").exits(0).stdout)
    }

    /// The comparisons of `kmatrix compare --json`, which must exit with `code`.
    pub fn comparisons(&self, arguments: &str, code: i32) -> Vec<serde_json::Value> {
        let json = self.kmatrix(&format!("compare --json {arguments}")).exits(code).json();
        json["comparisons"].as_array().unwrap().clone()
    }

    pub fn header(&self) -> serde_json::Value {
        self.read_json("run/run.json")
    }
}
