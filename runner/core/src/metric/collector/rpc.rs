//! NFS calls by operation, as the client and the server count them.

use super::{Collector, Probe, SampledNode};
use crate::metric::counters::{Counters, numbers};
use crate::metric::evidence::SideEvidence;
use crate::metric::{Family, Metric, Metrics, Per, Sensitivity, Unit};
use crate::role::Role;
use kmatrix_protocol::Source;

/// Counters: all calls, and the bytes of data that a client got from the server and gave it.
pub const ALL_CALLS: &str = "rpc.calls";
pub const READ_BYTES: &str = "nfs.read_bytes";
pub const WRITTEN_BYTES: &str = "nfs.written_bytes";
/// The starts of counters that say how many of a client's mounts have each option, and how many of its connections have
/// each transport. These are as the mounts are at the end of the sample.
pub const OPTION: &str = "option.";
pub const TRANSPORT: &str = "transport.";
pub const MOUNTS: &str = "mounts";
const TRANSMISSIONS: &str = "transmissions";

/// Listed even at zero, since their absence from a sample is news. Other operations are listed when called.
const ALWAYS_LISTED: [&str; 5] = ["calls", "READ", "READ_PLUS", "WRITE", "COMMIT"];
pub const DATA_OPERATIONS: [&str; 3] = ["READ", "READ_PLUS", "WRITE"];

const V2_PROCEDURES: &str = "NULL GETATTR SETATTR ROOT LOOKUP READLINK READ WRITECACHE WRITE CREATE REMOVE RENAME LINK \
    SYMLINK MKDIR RMDIR READDIR STATFS";
const V3_PROCEDURES: &str = "NULL GETATTR SETATTR LOOKUP ACCESS READLINK READ WRITE CREATE MKDIR SYMLINK MKNOD REMOVE \
    RMDIR RENAME LINK READDIR READDIRPLUS FSSTAT FSINFO PATHCONF COMMIT";
/// By protocol number, from 0.
const V4_OPERATIONS: &str = "OP0 OP1 OP2 ACCESS CLOSE COMMIT CREATE DELEGPURGE DELEGRETURN GETATTR GETFH LINK LOCK LOCKT \
    LOCKU LOOKUP LOOKUPP NVERIFY OPEN OPENATTR OPEN_CONFIRM OPEN_DOWNGRADE PUTFH PUTPUBFH PUTROOTFH READ READDIR READLINK \
    REMOVE RENAME RENEW RESTOREFH SAVEFH SECINFO SETATTR SETCLIENTID SETCLIENTID_CONFIRM VERIFY WRITE RELEASE_LOCKOWNER \
    BACKCHANNEL_CTL BIND_CONN_TO_SESSION EXCHANGE_ID CREATE_SESSION DESTROY_SESSION FREE_STATEID GET_DIR_DELEGATION \
    GETDEVICEINFO GETDEVICELIST LAYOUTCOMMIT LAYOUTGET LAYOUTRETURN SECINFO_NO_NAME SEQUENCE SET_SSV TEST_STATEID \
    WANT_DELEGATION DESTROY_CLIENTID RECLAIM_COMPLETE ALLOCATE COPY COPY_NOTIFY DEALLOCATE IO_ADVISE LAYOUTERROR \
    LAYOUTSTATS OFFLOAD_CANCEL OFFLOAD_STATUS READ_PLUS SEEK WRITE_SAME CLONE GETXATTR SETXATTR LISTXATTRS REMOVEXATTR";

pub static CALLS: Family = Family::new("rpc", Unit::Calls).listed_with("calls").explains(|metric| {
    // These come with every other call, and would only repeat it.
    let is_news = !["calls", "SEQUENCE", "PUTFH"].contains(&metric.detail());
    let rank = if metric.role() == Some(Role::Client) { 1.0 } else { Sensitivity::COUNT.rank };
    is_news.then_some(Sensitivity { rank, ..Sensitivity::COUNT })
});
pub static PAYLOAD: Family = Family::new("payload", Unit::Bytes)
    .per(Per::Call)
    .higher_is_better()
    .explains(|metric| carries_data(metric).then_some(Sensitivity { least: 0.05, offset: 0.0, rank: 0.8 }));
pub static ROUND_TRIP: Family = Family::new("rtt", Unit::Seconds).per(Per::Call).explains(|metric| {
    (carries_data(metric) || metric.detail() == "COMMIT").then_some(Sensitivity {
        least: 0.15,
        offset: 0.001,
        rank: 0.7,
    })
});
pub static QUEUE: Family = Family::new("queue", Unit::Seconds).per(Per::Call);

fn carries_data(metric: &Metric) -> bool {
    DATA_OPERATIONS.contains(&metric.detail())
}

pub struct RpcCollector;

impl Collector for RpcCollector {
    fn families(&self) -> Vec<&'static Family> {
        vec![&CALLS, &PAYLOAD, &ROUND_TRIP, &QUEUE]
    }

    fn probes(&self, node: SampledNode) -> Vec<Probe> {
        vec![match node.role {
            Role::Client => Probe::Guest(Source::File("/proc/self/mountstats".into()), mountstats),
            // nfs-ganesha keeps no such file, and so gives no counts.
            Role::Server => Probe::Guest(Source::File("/proc/net/rpc/nfsd".into()), nfsd),
        }]
    }

    fn metrics(&self, side: &SideEvidence) -> Metrics {
        let mut metrics = metrics_of(side.role, &side.counters);
        let bytes = side.counters.under("payload.").map(|(_, bytes)| bytes as f64).reduce(|a, b| a + b);
        metrics.extend(bytes.map(|bytes| (super::wire::RPC_BYTES.of(side.role, "rpc_bytes"), bytes)));
        metrics
    }
}

pub fn metrics_of(role: Role, counters: &Counters) -> Metrics {
    let mut metrics = Metrics::new();
    let listed = counters.under("rpc.").filter(|(name, calls)| *calls > 0 || ALWAYS_LISTED.contains(name));
    for (operation, calls) in listed {
        metrics.insert(CALLS.of(role, operation), calls as f64);
        for (family, counter, scale) in
            [(&PAYLOAD, "payload", 1.0), (&ROUND_TRIP, "rtt_ms", 1e-3), (&QUEUE, "queue_ms", 1e-3)]
        {
            let total = counters.get(&format!("{counter}.{operation}")).filter(|_| calls > 0);
            metrics
                .extend(total.map(|total| (family.of(role, operation), total as f64 * scale / calls as f64)));
        }
    }
    if let Some((transmissions, calls)) = counters.get(TRANSMISSIONS).zip(counters.get(ALL_CALLS)) {
        metrics.insert(CALLS.of(role, "retrans"), transmissions.saturating_sub(calls) as f64);
    }
    metrics
}

/// Whether a line of mountstats with this label counts an operation.
pub fn is_operation(label: &str) -> bool {
    !label.is_empty() && label.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'_')
}

/// Adds up all of a client's mounts.
pub fn mountstats(text: &str, counters: &mut Counters) {
    for (label, columns) in text.lines().filter_map(|line| line.trim_start().split_once(':')) {
        match (label, &numbers(columns)[..]) {
            ("bytes", &[_, _, _, _, read, written, ..]) => {
                counters.add(READ_BYTES, read);
                counters.add(WRITTEN_BYTES, written);
            }
            ("opts", _) => {
                counters.add_level(MOUNTS, 1);
                let is_proof = |option: &&str| {
                    ["sec=", "xprtsec=", "local_lock="].iter().any(|name| option.starts_with(name))
                };
                columns
                    .trim()
                    .split(',')
                    .filter(is_proof)
                    .for_each(|option| counters.add_level(format!("{OPTION}{option}"), 1));
            }
            ("xprt", _) => counters
                .add_level(format!("{TRANSPORT}{}", columns.split_whitespace().next().unwrap_or("")), 1),
            (_, &[calls, transmissions, _, sent, received, queue_ms, rtt_ms, ..]) if is_operation(label) => {
                counters.add(format!("rpc.{label}"), calls);
                counters.add(ALL_CALLS, calls);
                counters.add(TRANSMISSIONS, transmissions);
                if calls > 0 {
                    counters.add(format!("payload.{label}"), sent.saturating_add(received));
                    counters.add(format!("queue_ms.{label}"), queue_ms);
                    counters.add(format!("rtt_ms.{label}"), rtt_ms);
                }
            }
            _ => {}
        }
    }
}

fn nfsd(text: &str, counters: &mut Counters) {
    for (label, columns) in text.lines().filter_map(|line| line.split_once(' ')) {
        // The first column of a table of operations is how many follow.
        let (names, first) = match label {
            "rpc" => ("calls", 0),
            "proc2" => (V2_PROCEDURES, 1),
            "proc3" => (V3_PROCEDURES, 1),
            "proc4ops" => (V4_OPERATIONS, 1),
            _ => continue,
        };
        for (name, calls) in names.split_whitespace().zip(numbers(columns).into_iter().skip(first)) {
            counters.add(format!("rpc.{name}"), calls);
        }
    }
}
