//! The few QMP commands that the runner needs.
//!
//! qapi's schema is that of one QEMU version, so answers are read here with only the fields in
//! use, and events are skipped unread.

use qapi::{Command, Execute, qmp};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::time::Duration;

pub struct Qmp {
    stream: BufReader<UnixStream>,
    greeted: bool,
    last_id: u32,
}

impl Qmp {
    pub fn new(stream: UnixStream) -> io::Result<Self> {
        const PATIENCE: Option<Duration> = Some(Duration::from_secs(5));
        stream.set_read_timeout(PATIENCE)?;
        stream.set_write_timeout(PATIENCE)?;
        Ok(Self { stream: BufReader::new(stream), greeted: false, last_id: 0 })
    }

    fn execute<T: DeserializeOwned>(&mut self, command: impl Command) -> io::Result<T> {
        if !std::mem::replace(&mut self.greeted, true) {
            self.execute::<Value>(qmp::qmp_capabilities { enable: None })?;
        }
        // The id tells this answer from a late one to a command that was given up on.
        self.last_id += 1;
        let request = serde_json::to_vec(&Execute::with_id(command, self.last_id))?;
        self.stream.get_mut().write_all(&request)?;
        for line in (&mut self.stream).lines() {
            let mut message: Value = serde_json::from_str(&line?)?;
            if message["id"] == self.last_id {
                return match message["error"]["desc"].as_str() {
                    Some(refusal) => Err(io::Error::other(refusal.to_owned())),
                    None => Ok(serde_json::from_value(message["return"].take())?),
                };
            }
        }
        Err(io::ErrorKind::UnexpectedEof.into())
    }

    /// `running`, `paused`, `internal-error` and so on.
    pub fn status(&mut self) -> io::Result<String> {
        #[derive(Deserialize)]
        struct Status {
            status: String,
        }
        self.execute::<Status>(qmp::query_status {}).map(|answer| answer.status)
    }

    /// The host's thread for each of the guest's CPUs.
    pub fn cpu_threads(&mut self) -> io::Result<Vec<u32>> {
        #[derive(Deserialize)]
        struct Cpu {
            #[serde(rename = "thread-id")]
            thread: u32,
        }
        Ok(self.execute::<Vec<Cpu>>(qmp::query_cpus_fast {})?.iter().map(|cpu| cpu.thread).collect())
    }

    /// The instructions that the guest has run, under `-icount`. Time spent halted adds none.
    pub fn instructions(&mut self) -> io::Result<u64> {
        #[derive(Deserialize)]
        struct Replay {
            icount: u64,
        }
        self.execute::<Replay>(qmp::query_replay {}).map(|replay| replay.icount)
    }

    /// A break on the serial line, which makes the next character a SysRq key.
    pub fn send_break(&mut self) -> io::Result<()> {
        self.execute::<Value>(qmp::chardev_send_break { id: "console".into() }).map(drop)
    }
}
