//! Copies a guest's console to its log, and tells of a crash as soon as it shows.

use super::machine::{EventSender, NodeEventKind};
use kmatrix_core::crash::Scanner;
use kmatrix_core::text::printable;
use kmatrix_core::units::MIB;
use tokio::fs::File;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader};

/// A flooding guest must not fill the disk. Past this, lines are still read for crashes.
const MAX_LOG: u64 = 16 * MIB;
const MAX_LINE: u64 = 2048;

/// Runs until the console ends, and returns what was found on it.
pub async fn watch(console: impl AsyncRead + Unpin, mut log: File, events: EventSender) -> Scanner {
    let (mut console, mut scanner) = (BufReader::new(console), Scanner::default());
    let (mut bytes, mut logged) = (Vec::new(), 0);
    while let Ok(1..) = (&mut console).take(MAX_LINE).read_until(b'\n', &mut bytes).await {
        // The log is for `cat` too, so it gets no control characters either.
        let line = printable(&String::from_utf8_lossy(&bytes).replace('\r', ""));
        bytes.clear();
        if logged < MAX_LOG {
            logged += line.len() as u64;
            let end = if logged < MAX_LOG { "" } else { "\n[kmatrix: the log ends here, at its limit]\n" };
            let _ = log.write_all([line.as_str(), end].concat().as_bytes()).await;
        }
        if scanner.feed(&line) {
            // In a task of its own, a full queue of events cannot hold up the rest of the report.
            let events = events.clone();
            tokio::spawn(async move { events.send(NodeEventKind::Crash).await });
        }
    }
    let _ = log.flush().await;
    scanner
}
