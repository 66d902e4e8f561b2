//! Starts and ends the observers of a sample, and hands out what they recorded.

mod packets;
mod stacks;
mod tracepoints;

use crate::counters;
use anyhow::{Result, anyhow};
use kmatrix_protocol::{MAX_RECORDING, Observer, Recording};
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::sync::mpsc;

/// Small enough to be made, under emulation, well within a stall's limit.
const CHUNK: u64 = 512 << 10;

/// What an observer has recorded, and a sentence on what it has lost.
type Recorded = (Box<dyn Read>, Option<String>);
/// An observer at work. Calling it ends that.
type Running = Box<dyn FnOnce() -> Result<Recorded>>;

#[derive(Default)]
pub struct Observers {
    running: Vec<(Recording, Running)>,
    recorded: BTreeMap<Recording, Box<dyn Read>>,
}

impl Observers {
    /// One that the kernel cannot give is no failure of the cell, so it only gets a sentence.
    pub fn start(&mut self, observers: Vec<Observer>) -> Vec<String> {
        self.recorded.clear();
        let start = |observer: Observer| {
            let (recording, running) = match observer {
                Observer::Stacks { period_ns } => (Recording::Stacks, stacks::start(period_ns)),
                Observer::Packets => (Recording::Packets, packets::start()),
                Observer::Tracepoints(events) => (Recording::Tracepoints, tracepoints::start(&events)),
            };
            running.map(|running| self.running.push((recording, running))).err()
        };
        observers.into_iter().filter_map(start).map(|error| format!("{error:#}")).collect()
    }

    pub fn end(&mut self) -> Vec<String> {
        let end = |(recording, running): (Recording, Running)| match running() {
            Ok((bytes, loss)) => {
                self.recorded.insert(recording, Box::new(bytes.take(MAX_RECORDING as u64)));
                loss
            }
            Err(error) => Some(format!("{error:#}")),
        };
        self.running.drain(..).filter_map(end).collect()
    }

    pub fn next_chunk(&mut self, recording: Recording) -> Result<Vec<u8>> {
        if recording == Recording::Symbols && !self.recorded.contains_key(&recording) {
            self.recorded.insert(recording, Box::new(Cursor::new(code_symbols()?)));
        }
        let mut chunk = Vec::new();
        if let Some(rest) = self.recorded.get_mut(&recording) {
            rest.take(CHUNK).read_to_end(&mut chunk)?;
        }
        if chunk.is_empty() {
            self.recorded.remove(&recording);
        }
        counters::step();
        Ok(chunk)
    }
}

/// Empty in a kernel without `CONFIG_KALLSYMS`. The padding before each function would double the list.
fn code_symbols() -> io::Result<Vec<u8>> {
    let mut kept = Vec::new();
    let Ok(file) = File::open("/proc/kallsyms") else { return Ok(kept) };
    let (mut file, mut line) = (BufReader::with_capacity(64 << 10, file), Vec::new());
    while file.read_until(b'\n', &mut line)? > 0 {
        // Sixteen digits of address come first, and then the kind and the name, each after a space.
        if let Some([b't' | b'T' | b'w' | b'W', b' ', name @ ..]) = line.get(17..)
            && !name.starts_with(b"__pfx_")
        {
            kept.extend_from_slice(&line);
        }
        line.clear();
        counters::step();
    }
    Ok(kept)
}

/// Has a thread do `work`, which ends soon after its channel has lost the sender.
fn in_background(
    work: impl FnOnce(mpsc::Receiver<()>) -> Result<(Vec<u8>, Option<String>)> + Send + 'static,
) -> Running {
    let (going, ended) = mpsc::channel();
    let thread = std::thread::spawn(|| work(ended));
    Box::new(move || {
        drop(going);
        let (bytes, loss) = thread.join().map_err(|_| anyhow!("an observer panicked"))??;
        Ok((Box::new(Cursor::new(bytes)), loss))
    })
}
