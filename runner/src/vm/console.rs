//! Copies a guest's console to its log, and tells of a crash as soon as it shows.

use super::crash::Scanner;
use kmatrix_core::text::printable;
use kmatrix_core::units::MIB;
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;

/// A flooding guest must not fill the disk. Past this, lines are still read for crashes.
const MAX_LOG: u64 = 16 * MIB;
const MAX_LINE: u64 = 2048;

pub struct Console {
    scanner: Arc<Mutex<Scanner>>,
    thread: Option<JoinHandle<()>>,
}

impl Console {
    pub fn watch(socket: UnixStream, mut log: File, on_crash: impl Fn() + Send + 'static) -> Self {
        let scanner = Arc::<Mutex<Scanner>>::default();
        let shared = scanner.clone();
        let thread = std::thread::spawn(move || {
            let (mut socket, mut bytes, mut logged) = (BufReader::new(socket), Vec::new(), 0);
            while (&mut socket).take(MAX_LINE).read_until(b'\n', &mut bytes).is_ok_and(|length| length > 0) {
                // The log is for `cat` too, so it gets no control characters either.
                let line = printable(&String::from_utf8_lossy(&bytes).replace('\r', ""));
                bytes.clear();
                if logged < MAX_LOG {
                    logged += line.len() as u64;
                    let end =
                        if logged < MAX_LOG { "" } else { "\n[kmatrix: the log ends here, at its limit]\n" };
                    let _ = log.write_all([line.as_str(), end].concat().as_bytes());
                }
                let crashed = shared.lock().unwrap_or_else(PoisonError::into_inner).feed(&line);
                if crashed {
                    on_crash();
                }
            }
        });
        Self { scanner, thread: Some(thread) }
    }

    /// Waits for the last lines. QEMU must have ended, which closes the socket.
    pub fn drain(&mut self) {
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }

    pub fn findings(&self) -> MutexGuard<'_, Scanner> {
        self.scanner.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
