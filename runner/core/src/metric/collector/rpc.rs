//! Parses the kernel's counters, as a guest sent them, into named totals.

use kmatrix_protocol::Counters;
use std::collections::BTreeMap;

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

/// A level and not a count, so it is not subtracted.
const CONNECTIONS: &str = "tcp.connections";

/// Totals under names such as `rpc.READ` and `wire.rx_bytes`. One that the node did not give is absent.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Tally(pub BTreeMap<String, u64>);

fn numbers(text: &str) -> Vec<u64> {
    text.split_whitespace().map_while(|field| field.parse().ok()).collect()
}

impl Tally {
    pub fn of(counters: &Counters) -> Self {
        let mut tally = Self::default();
        tally.add("clock_ns", counters.clock_ns);
        counters.net_dev.lines().for_each(|line| tally.net_dev(line));
        counters.stat.lines().for_each(|line| tally.stat(line));
        counters.snmp.iter().for_each(|text| tally.snmp(text));
        counters.mountstats.iter().for_each(|text| tally.mountstats(text));
        counters.nfsd.iter().flat_map(|text| text.lines()).for_each(|line| tally.nfsd(line));
        // A server's count would include its own connection to rpcbind.
        if counters.mountstats.is_none() {
            tally.0.remove(CONNECTIONS);
        }
        let disk = numbers(counters.disk.as_deref().unwrap_or_default());
        if let [reads, _, sectors_read, _, writes, _, sectors_written, ..] = disk[..] {
            let [read, written] = [sectors_read, sectors_written].map(|sectors| sectors.saturating_mul(512));
            for (name, count) in
                [("reads", reads), ("writes", writes), ("read_bytes", read), ("written_bytes", written)]
            {
                tally.add(format!("disk.{name}"), count);
            }
        }
        for (id, name, ticks) in &counters.threads {
            // The end of a kworker's name changes with its latest work, and both readings must agree.
            tally.add(format!("thread.{id}.{}", name.split(['/', ':']).next().unwrap_or(name)), *ticks);
        }
        tally
    }

    pub fn get(&self, name: &str) -> Option<u64> {
        self.0.get(name).copied()
    }

    pub fn add(&mut self, name: impl Into<String>, count: u64) {
        let total = self.0.entry(name.into()).or_default();
        *total = total.saturating_add(count);
    }

    /// What was counted since `before`.
    pub fn since(mut self, before: &Self) -> Self {
        self.0
            .iter_mut()
            .filter(|(name, _)| *name != CONNECTIONS)
            .for_each(|(name, count)| *count = count.saturating_sub(before.get(name).unwrap_or(0)));
        self
    }

    pub fn sum<'a>(tallies: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut sum = Self::default();
        tallies.into_iter().flat_map(|tally| &tally.0).for_each(|(name, count)| sum.add(name, *count));
        sum
    }

    /// The totals whose names start with `prefix`, by the rest of their names.
    pub fn under<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = (&'a str, u64)> {
        self.0.iter().filter_map(move |(name, count)| Some((name.strip_prefix(prefix)?, *count)))
    }

    fn net_dev(&mut self, line: &str) {
        let fields = numbers(line.split_once(':').unwrap_or_default().1);
        for (direction, fields) in ["rx", "tx"].iter().zip(fields.chunks(8)) {
            for (name, count) in ["bytes", "packets", "errors", "drops"].iter().zip(fields) {
                self.add(format!("wire.{direction}_{name}"), *count);
            }
        }
    }

    fn stat(&mut self, line: &str) {
        let (cpu, fields) = line.split_once(' ').unwrap_or_default();
        if let [user, nice, system, idle, iowait, irq, softirq, ..] = numbers(fields)[..] {
            // Idle time is exact on a tickless kernel; the other columns are sampled.
            self.add(format!("ticks.{cpu}.idle"), idle.saturating_add(iowait));
            self.add(format!("ticks.{cpu}.softirq"), softirq);
            [user, nice, system, irq, softirq]
                .iter()
                .for_each(|ticks| self.add(format!("ticks.{cpu}.busy"), *ticks));
        }
    }

    fn snmp(&mut self, text: &str) {
        let mut tcp = text.lines().filter(|line| line.starts_with("Tcp:")).map(str::split_whitespace);
        for (column, value) in tcp.next().into_iter().flatten().zip(tcp.next().into_iter().flatten()) {
            match (column, value.parse()) {
                ("RetransSegs", Ok(count)) => self.add("tcp.retrans", count),
                ("CurrEstab", Ok(count)) => self.add(CONNECTIONS, count),
                _ => {}
            }
        }
    }

    fn mountstats(&mut self, text: &str) {
        for (label, fields) in text.lines().filter_map(|line| line.trim_start().split_once(':')) {
            let is_operation =
                !label.is_empty() && label.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'_');
            match (label, &numbers(fields)[..]) {
                ("bytes", &[_, _, _, _, read, written, ..]) => {
                    self.add("nfs.read_bytes", read);
                    self.add("nfs.written_bytes", written);
                }
                (_, &[calls, transmissions, _, sent, received, queue_ms, rtt_ms, ..]) if is_operation => {
                    self.add(format!("rpc.{label}"), calls);
                    self.add("rpc.calls", calls);
                    self.add("transmissions", transmissions);
                    if calls > 0 {
                        self.add(format!("payload.{label}"), sent.saturating_add(received));
                        self.add(format!("queue_ms.{label}"), queue_ms);
                        self.add(format!("rtt_ms.{label}"), rtt_ms);
                    }
                }
                _ => {}
            }
        }
    }

    fn nfsd(&mut self, line: &str) {
        let (label, fields) = line.split_once(' ').unwrap_or_default();
        let fields = numbers(fields);
        let names = match label {
            "rpc" => return fields.iter().take(1).for_each(|calls| self.add("rpc.calls", *calls)),
            "proc2" => V2_PROCEDURES,
            "proc3" => V3_PROCEDURES,
            "proc4ops" => V4_OPERATIONS,
            _ => return,
        };
        // The first field is how many follow.
        names
            .split_whitespace()
            .zip(fields.iter().skip(1))
            .for_each(|(name, calls)| self.add(format!("rpc.{name}"), *calls));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn client_counters_add_up_over_mounts_in_both_layouts() {
        let mountstats = "device proc mounted on /proc with fstype proc\n\
            device [fd00::1]:/ mounted on /mnt/0 with fstype nfs4 statvers=1.1\n\
            \tevents:\t1 2 3 4 5 6 7 8 9\n\tbytes:\t9 9 9 9 100 200 9 9\n\txprt:\ttcp 1 2 3 4 5 6 7 8\n\
            \t   READ_PLUS: 5 6 0 10 500 1 20 21 0\n\
            device s:/export mounted on /mnt/1 with fstype nfs statvers=1.1\n\
            \tbytes:\t9 9 9 9 11 22 9 9\n\t        READ: 2 2 0 1 2 3 4 5\n";
        let tally = Tally::of(&Counters {
            mountstats: Some(mountstats.into()),
            net_dev: "port0_0:12345678 10 1 2 0 0 0 0 900 9 0 0 0 0 0 0\n".into(),
            snmp: vec!["Tcp: MaxConn RetransSegs InErrs\nTcp: -1 7 0\n".into()],
            ..Counters::default()
        });
        let names = [
            "rpc.READ_PLUS",
            "rpc.READ",
            "rpc.calls",
            "transmissions",
            "nfs.read_bytes",
            "wire.rx_bytes",
            "wire.tx_bytes",
            "tcp.retrans",
        ];
        assert_eq!(names.map(|name| tally.get(name).unwrap()), [5, 2, 7, 8, 111, 12_345_678, 900, 7]);
    }

    #[test]
    fn server_operations_are_named_by_protocol_number() {
        let counts = |count: u64| (0..count).map(|number| format!(" {number}")).collect::<String>();
        let of = |text: String| Tally::of(&Counters { nfsd: Some(text), ..Counters::default() });
        let v4 = of(format!("rpc 44 0 0\nproc4ops 76{}\n", counts(76)));
        let names = ["rpc.calls", "rpc.READ", "rpc.WRITE", "rpc.READ_PLUS", "rpc.REMOVEXATTR"];
        assert_eq!(names.map(|name| v4.get(name).unwrap()), [44, 25, 38, 68, 75]);
        let v3 = of(format!("proc3 22{}\n", counts(22)));
        assert_eq!(["rpc.READ", "rpc.COMMIT"].map(|name| v3.get(name).unwrap()), [6, 21]);
    }
}
