//! The two clients of a test of recovery: the holder, which writes and keeps a lock, and the rival, which wants that lock.

use crate::workload::pattern::Pattern;
use crate::{failure, init};
use anyhow::{Context, Result};
use kmatrix_protocol::{Content, HeldFiles, HolderReport};
use nix::errno::Errno;
use nix::fcntl::{FcntlArg, fcntl};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::time::{Duration, Instant};

/// The holder begins with these large writes, back to back. The fault comes among them, so that it is likely to meet
/// data that the server has taken as UNSTABLE and has not committed.
const BURST: [usize; 4] = [2 << 20; 4];
const SMALL_WRITE: usize = 16 << 10;
/// Between later turns of the holder's work, and between the rival's tries.
const PAUSE: Duration = Duration::from_millis(250);
/// The byte whose lock is held, and the one that is locked and unlocked in each turn.
const HELD_BYTE: i64 = 0;
const OTHER_BYTE: i64 = 2;

fn lock_of(kind: libc::c_int, byte: i64) -> Result<libc::flock> {
    Ok(libc::flock { l_type: kind.try_into()?, l_whence: 0, l_start: byte, l_len: 1, l_pid: 0 })
}

fn set_lock(file: &File, kind: libc::c_int, byte: i64) -> Result<()> {
    fcntl(file, FcntlArg::F_SETLK(&lock_of(kind, byte)?))?;
    Ok(())
}

fn open(path: &str) -> Result<File> {
    File::options().read(true).write(true).open(path).with_context(|| format!("cannot open {path}"))
}

/// For the server. Opening the file recalls any delegation, so that a lock which was only cached is sent.
pub fn is_locked(path: &str) -> Result<bool> {
    let mut lock = lock_of(libc::F_WRLCK, HELD_BYTE)?;
    fcntl(open(path)?, FcntlArg::F_GETLK(&mut lock))?;
    Ok(libc::c_int::from(lock.l_type) != libc::F_UNLCK)
}

fn locked<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

struct Application {
    written: File,
    locked: File,
    read: File,
    content: Content,
    pattern: Pattern,
    report: HolderReport,
}

impl Application {
    fn write(&mut self, length: usize) -> Result<()> {
        let offset = self.report.acknowledged;
        self.written.write_all_at(self.pattern.record(&self.content, offset, length), offset)?;
        self.written.sync_all()?;
        self.report.acknowledged += length as u64;
        Ok(())
    }

    /// An NFSv4 client that has lost its lock fails the write. Only a new lock waits for the grace period of NFSv3.
    fn use_lock(&self) -> Result<()> {
        self.locked.write_all_at(&[1], 0)?;
        self.locked.sync_all()?;
        set_lock(&self.locked, libc::F_WRLCK, OTHER_BYTE)?;
        set_lock(&self.locked, libc::F_UNLCK, OTHER_BYTE)
    }

    fn take_turn(&mut self, length: usize) {
        let start = Instant::now();
        let done = self.write(length).and_then(|()| Ok(self.read.read_exact_at(&mut [0], 0)?));
        self.report.error = done.err().map(|error| failure::root_name(&error));
        if self.report.lock_error.is_none() {
            self.report.lock_error = self.use_lock().err().map(|error| failure::root_name(&error));
        }
        self.report.stall = self.report.stall.max(start.elapsed());
    }
}

#[derive(Default)]
struct Progress {
    turns: usize,
    /// The work ends after so many turns.
    last_turn: Option<usize>,
    has_ended: bool,
    report: HolderReport,
}

pub struct Holder {
    /// The thread that works has it meanwhile.
    application: Arc<Mutex<Application>>,
    progress: Arc<Mutex<Progress>>,
}

impl Holder {
    pub fn new(files: HeldFiles) -> Result<Self> {
        let mut application = Application {
            written: open(&files.written.path)?,
            locked: open(&files.locked)?,
            read: File::open(&files.read).with_context(|| format!("cannot open {}", files.read))?,
            content: files.written.content,
            pattern: Pattern::default(),
            report: HolderReport::default(),
        };
        set_lock(&application.locked, libc::F_WRLCK, HELD_BYTE).context("cannot lock")?;
        application.pattern.reserve(BURST[0]);
        application.write(SMALL_WRITE).context("cannot write")?;
        Ok(Self { application: Arc::new(Mutex::new(application)), progress: Arc::default() })
    }

    pub fn work(&self) {
        let (application, progress) = (self.application.clone(), self.progress.clone());
        std::thread::spawn(move || {
            let mut application = locked(&application);
            for length in BURST.into_iter().chain(std::iter::repeat(SMALL_WRITE)) {
                application.take_turn(length);
                let mut progress = locked(&progress);
                (progress.turns, progress.report) = (progress.turns + 1, application.report.clone());
                progress.has_ended =
                    progress.report.error.is_some() || progress.last_turn == Some(progress.turns);
                if progress.has_ended {
                    return;
                }
                drop(progress);
                if length == SMALL_WRITE {
                    std::thread::sleep(PAUSE);
                }
            }
        });
    }

    /// The turn that is under way may have begun before the fault, so one more follows it.
    pub fn settle(&self, patience: Duration) -> HolderReport {
        let turns = locked(&self.progress).turns;
        locked(&self.progress).last_turn = Some(turns + 2);
        let ended = init::poll_every(PAUSE, patience, || locked(&self.progress).has_ended.then_some(()));
        HolderReport { is_stuck: ended.is_none(), ..locked(&self.progress).report.clone() }
    }
}

pub struct Rival {
    got_lock: Arc<Mutex<Option<Instant>>>,
    /// Its thread lets go of the file when this is dropped.
    _wanted: mpsc::Sender<()>,
}

impl Rival {
    /// It returns after the first try.
    pub fn new(path: String) -> Result<Self> {
        let (got_lock, (wanted, released)) = (Arc::new(Mutex::new(None)), mpsc::channel());
        let (mut file, shared) = (open(&path)?, got_lock.clone());
        let mut try_once = move || match set_lock(&file, libc::F_WRLCK, HELD_BYTE) {
            Ok(()) => drop(locked(&shared).get_or_insert_with(Instant::now)),
            Err(error) if matches!(error.downcast_ref(), Some(Errno::EAGAIN | Errno::EACCES)) => {}
            // A server that has forgotten this client may take only a new open.
            Err(_) => drop(open(&path).map(|reopened| file = reopened)),
        };
        try_once();
        std::thread::spawn(move || {
            while released.recv_timeout(PAUSE) == Err(mpsc::RecvTimeoutError::Timeout) {
                try_once();
            }
        });
        Ok(Self { got_lock, _wanted: wanted })
    }

    pub fn await_lock(&self, patience: Duration) -> Option<Duration> {
        let start = Instant::now();
        init::poll_every(PAUSE, patience, || *locked(&self.got_lock))
            .map(|then| then.saturating_duration_since(start))
    }
}
