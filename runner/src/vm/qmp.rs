//! The few QMP commands and events that the runner needs.
//!
//! qapi's schema is that of one QEMU version, so commands are declared here, with only the fields in use.

use crate::runtime::timeout;
use nix::sys::socket::{ControlMessage, MsgFlags, sendmsg};
use qapi::{Command, Execute};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::io;
use std::os::fd::AsRawFd;
use std::time::Duration;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::net::UnixStream;
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};

const PATIENCE: Duration = Duration::from_secs(5);
/// QEMU flushes a guest's disks before it pauses the guest.
const PATIENCE_FOR_DISKS: Duration = Duration::from_secs(120);

/// Declares a command: its arguments, its name, and the type of its answer.
macro_rules! command {
    ($type:ident { $($field:ident: $of:ty),* }, $name:literal, $answer:ty) => {
        #[derive(Serialize)]
        #[serde(rename_all = "kebab-case")]
        struct $type { $($field: $of),* }

        impl Command for $type {
            type Ok = $answer;
            const NAME: &'static str = $name;
            const ALLOW_OOB: bool = false;
        }
    };
}

command!(Capabilities {}, "qmp_capabilities", Value);
command!(QueryStatus {}, "query-status", Status);
command!(QueryCpus {}, "query-cpus-fast", Vec<Cpu>);
command!(Pause {}, "stop", Value);
command!(Continue {}, "cont", Value);
command!(NameDescriptor { fdname: &'static str }, "getfd", Value);
command!(LimitMigration { max_bandwidth: u64 }, "migrate-set-parameters", Value);
command!(Migrate { uri: String }, "migrate", Value);
command!(QueryMigration {}, "query-migrate", Migration);
command!(SetAction { reboot: &'static str }, "set-action", Value);
command!(SendBreak { id: &'static str }, "chardev-send-break", Value);

#[derive(Deserialize)]
struct Status {
    status: RunState,
}

#[derive(Deserialize)]
struct Migration {
    #[serde(default)]
    status: String,
}

#[derive(Deserialize)]
struct Cpu {
    #[serde(rename = "thread-id")]
    thread: u32,
}

#[derive(Debug, Clone, PartialEq, Eq, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum RunState {
    Running,
    /// KVM gave up on the guest.
    InternalError,
    /// `paused`, `io-error` and so on.
    #[serde(untagged)]
    #[strum(to_string = "{0}")]
    Other(String),
}

pub struct Qmp {
    messages: Lines<BufReader<OwnedReadHalf>>,
    commands: OwnedWriteHalf,
    is_connected: bool,
    last_id: u32,
    guest_shut_down: bool,
}

impl Qmp {
    pub fn new(stream: UnixStream) -> Self {
        let (messages, commands) = stream.into_split();
        let messages = BufReader::new(messages).lines();
        Self { messages, commands, is_connected: false, last_id: 0, guest_shut_down: false }
    }

    async fn next_message(&mut self) -> io::Result<Value> {
        let line = self.messages.next_line().await?.ok_or(io::ErrorKind::UnexpectedEof)?;
        let message: Value = serde_json::from_str(&line)?;
        self.guest_shut_down |= message["event"] == "SHUTDOWN" && message["data"]["guest"] == true;
        Ok(message)
    }

    async fn send(&mut self, command: impl Command) -> io::Result<()> {
        // The id tells an answer from a late one to a command that was given up on.
        self.last_id += 1;
        self.commands.write_all(&serde_json::to_vec(&Execute::with_id(command, self.last_id))?).await
    }

    /// Answers QEMU's greeting. Until then it takes no command, and sends no event.
    pub async fn connect(&mut self) -> io::Result<()> {
        if !self.is_connected {
            timeout(PATIENCE, self.next_message()).await??;
            timeout(PATIENCE, self.send(Capabilities {})).await??;
            self.is_connected = true;
        }
        Ok(())
    }

    async fn execute<C: Command>(&mut self, command: C) -> io::Result<C::Ok> {
        self.execute_within(PATIENCE, command).await
    }

    async fn execute_within<C: Command>(&mut self, limit: Duration, command: C) -> io::Result<C::Ok> {
        self.connect().await?;
        let answer = async {
            self.send(command).await?;
            loop {
                let message = self.next_message().await?;
                if message["id"] == self.last_id {
                    return io::Result::Ok(message);
                }
            }
        };
        let mut answer = timeout(limit, answer).await??;
        match answer["error"]["desc"].as_str() {
            Some(refusal) => Err(io::Error::other(refusal.to_owned())),
            None => Ok(serde_json::from_value(answer["return"].take())?),
        }
    }

    pub async fn state(&mut self) -> io::Result<RunState> {
        Ok(self.execute(QueryStatus {}).await?.status)
    }

    /// A paused guest's clocks stand still with its CPUs, so no timer or lease of its own runs out.
    pub async fn set_paused(&mut self, is_paused: bool) -> io::Result<()> {
        if is_paused {
            self.execute_within(PATIENCE_FOR_DISKS, Pause {}).await.map(drop)
        } else {
            self.execute(Continue {}).await.map(drop)
        }
    }

    pub async fn let_reboot(&mut self, is_allowed: bool) -> io::Result<()> {
        self.execute(SetAction { reboot: if is_allowed { "reset" } else { "shutdown" } }).await.map(drop)
    }

    /// Pauses the guest, and has QEMU begin to write its state to the stream.
    pub async fn begin_saving(&mut self, stream: std::os::unix::net::UnixStream) -> io::Result<()> {
        const NAME: &str = "state";
        self.set_paused(true).await?;
        self.execute(LimitMigration { max_bandwidth: 1 << 40 }).await?;
        // A descriptor must come with some data, and QEMU keeps it for the next command that wants one.
        let (socket, descriptors) = (self.commands.as_ref().as_raw_fd(), [stream.as_raw_fd()]);
        let rights = [ControlMessage::ScmRights(&descriptors)];
        sendmsg::<()>(socket, &[io::IoSlice::new(b" ")], &rights, MsgFlags::MSG_NOSIGNAL, None)?;
        self.execute(NameDescriptor { fdname: NAME }).await?;
        self.execute(Migrate { uri: format!("fd:{NAME}") }).await.map(drop)
    }

    /// Until the guest's state has been saved or loaded. The caller sets the deadline.
    pub async fn await_transfer(&mut self) -> io::Result<()> {
        loop {
            // QEMU may take no command while it loads a large guest.
            let status = match self.execute(QueryMigration {}).await {
                Err(error) if error.kind() == io::ErrorKind::TimedOut => continue,
                answer => answer?.status,
            };
            match status.as_str() {
                "completed" => return Ok(()),
                "failed" | "cancelled" => return Err(io::Error::other("QEMU gave up on the guest's state")),
                _ => tokio::time::sleep(Duration::from_millis(10)).await,
            }
        }
    }

    /// The host's thread for each of the guest's CPUs.
    pub async fn cpu_threads(&mut self) -> io::Result<Vec<u32>> {
        Ok(self.execute(QueryCpus {}).await?.iter().map(|cpu| cpu.thread).collect())
    }

    /// A break on the serial line, which makes the next character a SysRq key.
    pub async fn send_break(&mut self) -> io::Result<()> {
        self.execute(SendBreak { id: "console" }).await.map(drop)
    }

    /// Of a QEMU that has ended: whether that was the guest's doing, by a reset or a power-off.
    pub async fn was_ended_by_guest(&mut self) -> bool {
        let _ = timeout(PATIENCE, async { while self.next_message().await.is_ok() {} }).await;
        self.guest_shut_down
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// With a QEMU that has greeted and then said these lines. Its end of the socket comes along.
    async fn after(lines: &[&str]) -> (Qmp, UnixStream) {
        let (ours, mut theirs) = UnixStream::pair().unwrap();
        theirs.write_all(format!("{{\"QMP\": {{}}}}\n{}\n", lines.join("\n")).as_bytes()).await.unwrap();
        theirs.shutdown().await.unwrap();
        (Qmp::new(ours), theirs)
    }

    #[tokio::test]
    async fn answer_is_found_by_its_id_behind_events_and_other_answers() {
        let (mut qmp, _qemu) = after(&[
            r#"{"return": {}, "id": 1}"#,
            r#"{"event": "STOP"}"#,
            r#"{"return": {"status": "paused"}, "id": 2}"#,
            r#"{"return": {"status": "internal-error"}, "id": 3}"#,
            r#"{"error": {"desc": "no CPUs"}, "id": 4}"#,
        ])
        .await;
        assert_eq!(qmp.state().await.unwrap().to_string(), "paused");
        assert_eq!(qmp.state().await.unwrap(), RunState::InternalError);
        assert_eq!(qmp.cpu_threads().await.unwrap_err().to_string(), "no CPUs");
    }

    #[tokio::test]
    async fn only_a_shutdown_that_the_guest_asked_for_is_put_down_to_it() {
        for (event, by_guest) in [
            (r#"{"event": "SHUTDOWN", "data": {"guest": true, "reason": "guest-reset"}}"#, true),
            (r#"{"event": "SHUTDOWN", "data": {"guest": false, "reason": "host-signal"}}"#, false),
            ("{}", false),
        ] {
            assert_eq!(after(&[event]).await.0.was_ended_by_guest().await, by_guest, "{event}");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn transfer_is_waited_for_while_qemu_is_too_busy_to_answer() {
        let (ours, mut theirs) = UnixStream::pair().unwrap();
        let late = async {
            tokio::time::sleep(PATIENCE * 3 + Duration::from_secs(1)).await;
            let lines = "{\"QMP\": {}}\n{\"return\": {\"status\": \"completed\"}, \"id\": 2}\n";
            theirs.write_all(lines.as_bytes()).await.unwrap();
        };
        let mut qmp = Qmp::new(ours);
        tokio::join!(timeout(PATIENCE * 10, qmp.await_transfer()), late).0.unwrap().unwrap();
    }
}
