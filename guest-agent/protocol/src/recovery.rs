//! The steps of a test of recovery, and what a machine remembers when it comes back.

use crate::DataFile;
use serde::{Deserialize, Serialize};
use std::net::IpAddr;
use std::time::Duration;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum RecoveryStep {
    /// Makes this client the holder. It opens the files, takes the lock, and has its first write acknowledged. It keeps them until
    /// the next unmount.
    Hold(HeldFiles),
    /// Has the holder begin its work, which goes on until [`Self::Settle`].
    Work,
    /// Waits at most so long for the holder's work to get on again, and ends that work. The holder keeps its lock.
    Settle(Duration),
    /// Makes this client the rival, which asks for the lock on that file again and again.
    Contend(String),
    /// Waits at most so long for the rival to have the lock.
    AwaitLock(Duration),
    /// Asks the server whether anybody has the lock on that file.
    IsLocked(String),
    Remember,
    RestartNfsd(Comeback),
    /// Resets the machine, with nothing written back. Its next word is [`crate::Reply::Hello`].
    Reset,
    /// Has the server take down the port of its first client for so long.
    Cut(Duration),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum RecoveryReply {
    Settled(HolderReport),
    /// How long the rival has had to wait since the request. `None` if it does not have the lock.
    Waited(Option<Duration>),
    Locked(bool),
    Remembered(Remembered),
}

/// All three are there beforehand.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct HeldFiles {
    /// It is empty at first, and grows with this content.
    pub written: DataFile,
    pub locked: String,
    /// It is open only for reading, so that an NFSv4 server delegates it.
    pub read: String,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct HolderReport {
    /// The longest time that one turn of its work took.
    pub stall: Duration,
    /// The bytes that `fsync` has acknowledged.
    pub acknowledged: u64,
    pub is_stuck: bool,
    /// What ended its reading and writing.
    pub error: Option<String>,
    /// What ended its use of the locked file.
    pub lock_error: Option<String>,
}

/// What nfsdcld and statd would have on their disk. The runner keeps it while a guest is down.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Remembered {
    /// The names of the NFSv4 clients that may reclaim their state.
    pub clients: Vec<Vec<u8>>,
    /// The hosts with which it shares NFSv3 locks.
    pub peers: Vec<IpAddr>,
    /// How often it has come back before.
    pub comebacks: u32,
}

/// For a node that starts again, in a cell whose other nodes have gone on.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Comeback {
    pub remembered: Remembered,
    pub grace_seconds: u64,
}
