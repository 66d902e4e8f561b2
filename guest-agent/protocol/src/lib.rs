//! The typed messages between the runner and a guest's agent, and their framing.
//!
//! The agent speaks first, with [`Reply::Hello`]. After that each [`Request`] gets one [`Reply`].
//! Only a probe, input for a shell, or the order to end programs, may be sent while another request is being worked on.
//!
//! A trial always runs on the agent that its runner brought along, so messages may change. An appliance waits in its
//! image's agent, which may be of any release, and [`version`] tells whether a runner can still speak with that one.
//!
//! [`Card`], [`FileSystem`], [`Io`], [`ModuleParam`], [`Operation`] and [`TreePass`] are also in the plan that a run
//! stores, so their JSON must not change.

pub mod appliance;
mod frame;
mod job;
mod observer;
mod program;
mod recovery;
#[cfg(test)]
mod released;
mod setup;

pub use appliance::version;
pub use frame::{MAX_FRAME, body_length, decode, encode, receive, send};
pub use job::*;
pub use observer::*;
pub use program::*;
pub use recovery::*;
pub use setup::*;

use serde::{Deserialize, Serialize};

/// Modules in this initramfs folder are loaded in name order, before the control channel exists.
pub const EARLY_MODULES: &str = "/modules/early";
/// The folder of the modules that [`NodeSetup`] names.
pub const MODULES: &str = "/modules";
/// Where a server keeps what it exports.
pub const EXPORT: &str = "/export";
/// Where the initramfs has busybox, if it has it.
pub const BUSYBOX: &str = "/busybox/busybox";
/// Where the initramfs has the user's files, in a folder for each workload.
pub const FILES: &str = "/files";
/// Where a suite may write its results.
pub const SUITE_RESULTS: &str = "/tmp/results.xml";
/// In bytes. The agent passes on little more than this, and the runner then refuses it all.
pub const MOST_SUITE_OUTPUT: u64 = 64 << 20;
/// Where the initramfs has the tools, on a machine that gets no disk for them.
pub const TOOLS_IMAGE: &str = "/tools.img";
/// Where it has what drivers ask for.
pub const FIRMWARE: &str = "/firmware";
/// The serial numbers of the disks.
pub const TOOLS_DISK: &str = "tools";
pub const EXPORT_DISK: &str = "export";
/// For the XFS that a program may have in place of the export.
pub const SPARE_DISK: &str = "spare";
/// Where the kernel has its pipes to the programs that serve NFS.
pub const PIPEFS: &str = "/run/rpc_pipefs";
pub const NFS_PORT: u16 = 2049;
pub const RDMA_PORT: u16 = 20049;
pub const MOUNT_PORT: u16 = 20048;
pub const LOCKD_PORT: u16 = 4045;
/// In the environment of each program that a workload runs, and so of all that those start.
pub const WORKLOAD_VARIABLE: &str = "KMATRIX_WORKLOAD";
/// Starts the console line with which the agent reports a failure that it cannot send.
pub const FATAL_PREFIX: &str = "kmatrix-agent: fatal: ";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Request {
    /// Asks for [`Reply::Progress`], even in the middle of other work.
    Probe,
    Configure(Box<NodeSetup>),
    Mount(Vec<MountSetup>),
    Unmount,
    /// Does all that is outside the timing: removing, creating and opening files.
    Prepare(Vec<Job>),
    /// Keeps files whose names start so open, until the next such request or an unmount.
    Hold {
        prefix: String,
        count: u32,
    },
    /// Leaves the folder there and empty, or with `remove`, gone.
    Clear {
        folder: String,
        remove: bool,
    },
    DropCaches,
    /// Answered with [`Reply::Readings`].
    Read(Vec<Source>),
    /// Runs the prepared jobs, side by side.
    Go,
    /// Compares every byte of each file with what it should hold.
    Verify(Vec<DataFile>),
    KernelLog,
    /// Answered with [`Reply::Output`] as it comes, and at last with [`Reply::Exited`].
    Shell(Shell),
    /// For the shell's standard input, answered once it is taken. No bytes end the input.
    Input(Vec<u8>),
    Cards,
    /// The trial is over. An appliance that is left without this reboots.
    Rest,
    /// This and the next three are for an appliance.
    Inventory,
    /// The next bytes of the next kernel.
    Upload(appliance::BootFile, Vec<u8>),
    /// Answered just before the new kernel starts.
    Kexec {
        cmdline: String,
    },
    /// Into the image's own kernel. It gets no answer.
    Reboot,
    /// The first step of [`Request::Configure`] alone, for a guest that is about to be copied.
    LoadModules(Vec<String>, Vec<ModuleParam>),
    /// The time since 1970, for a guest that is a copy or is on the simulated clock. It is answered with
    /// [`Reply::Hello`], as a boot is.
    Wake(std::time::Duration),
    /// Starts them all. This and the next are answered with [`Reply::Observed`].
    Observe(Vec<Observer>),
    EndObserving,
    /// The next [`Reply::Chunk`] of it.
    Fetch(Recording),
    /// A small file, in one [`Reply::Chunk`].
    GetFile(String),
    PutFile(String, Vec<u8>),
    /// Kills the programs that have this value in [`WORKLOAD_VARIABLE`], even in the middle of other work. It gets no
    /// answer.
    EndPrograms(String),
    /// Lets so much time pass. Only the simulated clock needs it, since that stands still unless an agent is at work.
    Sleep(std::time::Duration),
    /// Replaces nfsd's threads. One that last served a large call would replace all its pages when it next wakes.
    RenewThreads,
    /// Serves an XFS on [`SPARE_DISK`] in place of the export, or the export again. No client may have a mount.
    ServeSpare(bool),
    /// Answered with [`Reply::Output`] as it comes, then with [`Reply::Results`], and at last with [`Reply::Done`].
    Suite(SuiteJob),
    Recovery(RecoveryStep),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Shell {
    pub script: Option<String>,
    pub folder: String,
    /// Rows and columns of the terminal to give it.
    pub terminal: Option<(u16, u16)>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Reply {
    /// Stays the first variant, with `version` first, so that any runner can read it.
    Hello {
        version: u32,
        release: String,
    },
    Progress(Progress),
    Done,
    Failed(String),
    Mounted(Vec<MountFacts>),
    Readings(Readings),
    Finished(Finished),
    /// What is wrong with the data, if anything.
    Verified(Option<String>),
    KernelLog(String),
    Output {
        is_error: bool,
        bytes: Vec<u8>,
    },
    Exited(u8),
    Cards(Vec<CardFacts>),
    Inventory(appliance::Inventory),
    /// A line of an appliance's kernel log, at any time.
    Console(String),
    /// Like [`Reply::Failed`], where the agent knows what kind of failure it is.
    FailedBecause(Cause, String),
    /// A sentence for each observer that could not start, or that lost something.
    Observed(Vec<String>),
    /// It is empty at the end.
    Chunk(Vec<u8>),
    /// The next bytes of [`SUITE_RESULTS`].
    Results(Vec<u8>),
    Recovery(RecoveryReply),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Cause {
    /// A kernel was built without this.
    Unsupported(Feature),
    /// A program that sets the node up failed. This says how, without what it printed, which may differ each time.
    Program(String),
    /// A daemon did not start, or has ended, which may be told at any time. These are the last lines of its log.
    Daemon(Vec<String>),
    /// The kernel lacks a file that was to be written.
    NoSuchFile,
    /// A test could not be done, and the guest can go on. The signature is the same for the same fault on any boot.
    Test { signature: String, output: String },
    /// A program has given no sign of life for too long.
    Stuck,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Feature {
    Udp,
    ClientV2,
    ServerV2,
    Kerberos,
    Tls,
    Rdma,
    SoftRoce,
}

/// Totals that keep growing while a guest is slow, and stop when it hangs.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Progress {
    pub steps: u64,
    pub wire_bytes: u64,
    /// The seconds in which a program has been computing, outside the kernel.
    pub busy_seconds: u64,
    /// The guest's monotonic clock.
    pub clock_ns: u64,
}

/// Where in a guest there is text to read. The host does the parsing, off the guest's clock.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Source {
    File(String),
    /// Only some lines of a file, which spares the channel.
    Lines {
        path: String,
        starting: String,
    },
    /// This file of `/proc/net`, as each network namespace has it, one after the other.
    InEachNamespace(String),
    /// The lines of `/proc/net/dev` for the link's own interfaces.
    Ports,
    /// The `stat` of the export's disk in sysfs.
    ExportDisk,
    /// A line for each thread, with its id, its clock ticks and its name. It is slow to make.
    Threads,
    /// A line for each of the RDMA devices' counters of bytes, with its name and its value.
    RdmaCounters,
    /// A line with the driver of each RDMA device that carries a link.
    RdmaDrivers,
    /// A file that may be only for writing, and then gives no text.
    IfReadable(String),
    /// A line with the MTU of each interface that has a link's addresses.
    Mtus,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Readings {
    /// One for each source. It is empty where the guest has no such file.
    pub texts: Vec<String>,
    /// The guest's monotonic clock, after the last of them.
    pub clock_ns: u64,
}
