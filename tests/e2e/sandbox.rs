//! A folder to run `kmatrix` in, and ways to look at what it did.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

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

pub struct Sandbox {
    folder: tempfile::TempDir,
    pub environment: Vec<(&'static str, String)>,
    /// A program and its arguments, through which kmatrix is started.
    pub launcher: Vec<String>,
    _turn: MutexGuard<'static, ()>,
}

#[derive(Debug)]
pub struct Finished {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    pub fn of(mut command: Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "\n{}\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(
            self.stdout.contains(text) || self.stderr.contains(text),
            "no {text:?} in\n{}\n{}",
            self.stdout,
            self.stderr
        );
        self
    }
}

impl Sandbox {
    /// With `m.yaml`: `matrix` laid over the base.
    pub fn new(matrix: &str) -> Self {
        // One test at a time: guests that fight for the cores would trip each other's deadlines.
        static TURN: Mutex<()> = Mutex::new(());
        let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        let sandbox = Self {
            folder: tempfile::tempdir().unwrap(),
            environment: Vec::new(),
            launcher: Vec::new(),
            _turn: turn,
        };
        sandbox.write("base.yaml", BASE);
        sandbox.write("m.yaml", format!("extends: base.yaml\n{matrix}"));
        sandbox
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), content).unwrap();
    }

    pub fn write_program(&self, name: &str, script: &str) {
        self.write(name, script);
        std::fs::set_permissions(self.path(name), std::os::unix::fs::PermissionsExt::from_mode(0o755))
            .unwrap();
    }

    /// From here on, `lines` of a shell script come before each guest's QEMU, and may change its arguments.
    pub fn wrap_qemu(&mut self, lines: &str) {
        self.write_program(
            "qemu",
            &format!("#!/bin/bash\ncase \"$*\" in *-kernel*)\n{lines}\nesac\nexec '{}' \"$@\"\n", qemu()),
        );
        self.environment.push(("KMATRIX_QEMU", self.path("qemu").to_string_lossy().into_owned()));
    }

    /// A kernel's folder in the cache.
    pub fn kernel(&self, name: &str) -> PathBuf {
        let built = self.kmatrix(&format!("kernel build base.yaml {name}")).exits(0).stdout;
        Path::new(built.lines().last().unwrap().trim()).parent().unwrap().to_owned()
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    /// From here on, any use of the network meets a closed port.
    pub fn go_offline(&mut self) {
        let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        self.environment.push(("KMATRIX_MIRROR", format!("http://{closed}/debian")));
        self.environment.extend(["http_proxy", "https_proxy"].map(|name| (name, format!("http://{closed}"))));
    }

    /// `arguments` are split as a shell would.
    pub fn command(&self, arguments: &str) -> Command {
        let program = std::env::var_os("KMATRIX_UNDER_TEST").unwrap_or(env!("CARGO_BIN_EXE_kmatrix").into());
        let words: Vec<std::ffi::OsString> = self.launcher.iter().map(Into::into).chain([program]).collect();
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]);
        command.args(shlex::split(arguments).unwrap()).current_dir(self.folder.path()).stdin(Stdio::null());
        command.env("COLUMNS", "200").envs(self.environment.iter().cloned());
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
        git.current_dir(folder).envs(self.environment.iter().cloned());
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
        let text = self.kmatrix("export run").exits(0).stdout;
        Export(csv::Reader::from_reader(text.as_bytes()).deserialize().map(Result::unwrap).collect())
    }

    /// The comparisons of `kmatrix compare --json`, which must exit with `code`.
    pub fn comparisons(&self, arguments: &str, code: i32) -> Vec<serde_json::Value> {
        let json: serde_json::Value =
            serde_json::from_str(&self.kmatrix(&format!("compare --json {arguments}")).exits(code).stdout)
                .unwrap();
        json["comparisons"].as_array().unwrap().clone()
    }

    pub fn header(&self) -> serde_json::Value {
        serde_json::from_str(&self.read("run/run.json")).unwrap()
    }
}

pub struct Background<'a> {
    child: Child,
    sandbox: &'a Sandbox,
}

impl Background<'_> {
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// The runner's own children, oldest first.
    pub fn children(&self) -> Vec<u32> {
        let all = std::fs::read_dir("/proc")
            .unwrap()
            .flatten()
            .filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        all.filter(|pid| status(*pid).is_some_and(|(_, parent)| parent == self.id())).collect()
    }

    pub fn finish(mut self) -> Finished {
        let code = wait_until("the runner ends", || self.child.try_wait().unwrap()).code();
        Finished { code, stdout: self.sandbox.read("stdout"), stderr: self.sandbox.read("stderr") }
    }
}

impl Drop for Background<'_> {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// A process's state and parent.
fn status(pid: u32) -> Option<(String, u32)> {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let mut fields = stat.rsplit_once(") ")?.1.split(' ');
    Some((fields.next()?.to_owned(), fields.next()?.parse().ok()?))
}

pub fn assert_all_end(pids: &[u32]) {
    assert!(!pids.is_empty());
    wait_until("the runner's children end", || {
        pids.iter().all(|pid| status(*pid).is_none_or(|(state, _)| state == "Z")).then_some(())
    });
}

pub fn signal(pid: u32, signal: nix::sys::signal::Signal) {
    nix::sys::signal::kill(nix::unistd::Pid::from_raw(pid.try_into().unwrap()), signal).unwrap();
}

#[track_caller]
pub fn wait_until<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(start.elapsed() < Duration::from_secs(300), "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// With a thread that does nothing but spin, if `hog` is set.
pub fn beside_hog<T>(hog: bool, work: impl FnOnce() -> T) -> T {
    let done = AtomicBool::new(!hog);
    std::thread::scope(|scope| {
        scope.spawn(|| std::iter::repeat(()).take_while(|()| !done.load(Ordering::Relaxed)).count());
        let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
        done.store(true, Ordering::Relaxed);
        result.unwrap()
    })
}

/// Runs a script that must succeed, with none of the user's git settings.
#[track_caller]
pub fn sh(folder: &Path, script: &str) -> String {
    let mut shell = Command::new("sh");
    shell.args(["-ec", script]).current_dir(folder).env("GIT_CONFIG_GLOBAL", "/dev/null");
    for role in ["AUTHOR", "COMMITTER"] {
        shell.env(format!("GIT_{role}_NAME"), "test").env(format!("GIT_{role}_EMAIL"), "test@example.org");
    }
    let output = shell.output().unwrap();
    assert!(output.status.success(), "{script}: {output:?}");
    String::from_utf8_lossy(&output.stdout).trim().to_owned()
}

pub type Row = HashMap<String, String>;

pub struct Export(pub Vec<Row>);

impl Export {
    /// The rows that match `column=value` pairs, written with spaces between. Totals, unless `node` or `time` is named.
    pub fn rows(&self, filter: &str) -> Vec<&Row> {
        let mut wanted: HashMap<&str, &str> = [("node", ""), ("time", "")].into();
        wanted.extend(filter.split_whitespace().map(|pair| pair.split_once('=').unwrap()));
        self.0.iter().filter(|row| wanted.iter().all(|(column, value)| row[*column] == *value)).collect()
    }

    pub fn values(&self, filter: &str) -> Vec<f64> {
        self.rows(filter).iter().map(|row| row["value"].parse().unwrap()).collect()
    }

    #[track_caller]
    pub fn value(&self, filter: &str) -> f64 {
        let values = self.values(filter);
        assert_eq!(values.len(), 1, "{filter}");
        values[0]
    }
}
