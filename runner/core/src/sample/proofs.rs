//! Whether the security, transport, layout and locks that a cell asks for were really in use during a sample.

use crate::matrix::{Mount, Proto, Sec, Settings, Xprtsec};
use crate::metric::collector::Facts;
use crate::metric::evidence::NodeReadings;

/// It says what is amiss, if anything.
type Proof<'a> = &'a dyn Fn() -> Option<String>;

/// Says so unless every mount has this value. The kernel shows the flavour that its RPC client has, not the one asked for.
fn other_option(client: &NodeReadings, name: &str, wanted: &str) -> Option<String> {
    let found = Facts(&client.counters).other_value(name, wanted)?;
    Some(format!("the mount has {name}={found}, not {wanted}"))
}

fn without_tls(client: &NodeReadings, wanted: Xprtsec) -> Option<String> {
    let is_plain = Facts(&client.counters).encrypted_connections() == 0;
    other_option(client, "xprtsec", &wanted.to_string())
        .or_else(|| is_plain.then(|| "the kernel encrypts no connection".into()))
}

fn without_rdma(client: &NodeReadings) -> Option<String> {
    let transports = Facts(&client.counters).transports();
    (transports != ["rdma"]).then(|| format!("the mount's transport is {}", transports.join(" and ")))
}

/// With a layout, no data passes through the server. The caller holds the bytes against the disk's counters.
fn without_layout(client: &NodeReadings) -> Option<String> {
    let calls = Facts(&client.counters).calls_with_data();
    (calls > 0).then(|| format!("{calls} READ and WRITE calls went through the server, and not to the disk"))
}

/// lockd's calls are in no counter of NFS. But a lock takes two of them, each in a packet of its own.
fn without_lockd(client: &NodeReadings, mount: &Mount) -> Option<String> {
    let (facts, locks) = (Facts(&client.counters), client.total(|job| job.locks));
    let of_nfs = if mount.proto == Proto::Rdma { 0 } else { facts.calls() };
    let packets = facts.packets_sent().saturating_sub(of_nfs);
    // The user may keep locks on the client, but not those of a test that is there to time the server's.
    if locks == 0 && mount.value_of("local_lock").is_some() {
        return None;
    }
    other_option(client, "local_lock", "none").or_else(|| {
        (packets < locks).then(|| format!("only {packets} packets can have carried its {locks} locks"))
    })
}

pub fn unproved(client: &NodeReadings, settings: &Settings) -> Option<String> {
    let mount = &settings.mount;
    let proofs: [(bool, &str, Proof); 5] = [
        (mount.sec != Sec::Sys, "wrong security", &|| other_option(client, "sec", &mount.sec.to_string())),
        (mount.xprtsec != Xprtsec::None, "not over TLS", &|| without_tls(client, mount.xprtsec)),
        (mount.proto == Proto::Rdma, "not over RDMA", &|| without_rdma(client)),
        (settings.has_pnfs(), "not by pNFS", &|| without_layout(client)),
        (mount.lock, "not locked on the server", &|| without_lockd(client, mount)),
    ];
    let mut asked_for = proofs.into_iter().filter(|(is_on, ..)| *is_on);
    asked_for.find_map(|(_, fault, proof)| Some(format!("{fault}: {}", proof()?)))
}

/// An NFSv4 client that holds a delegation is right to keep its locks to itself.
pub fn locks_under_delegation(client: &NodeReadings, mount: &Mount) -> bool {
    mount.vers.is_v4() && Facts(&client.counters).lock_calls() < client.total(|job| job.locks)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::metric::collector::{Probes, SampledNode, tls, wire};
    use crate::role::Role;
    use kmatrix_protocol::{JobReport, Source};

    /// Of a client that took 10 locks. `others` are further counters.
    fn fault(matrix: &str, mountstats: &str, others: &[(&str, u64)]) -> Option<String> {
        let mut client = NodeReadings::new("client", Role::Client);
        client.outcomes.push(JobReport { locks: 10, ..JobReport::default() });
        let probes =
            Probes::of(SampledNode { role: Role::Client, is_long: false, has_tls: false, has_rdma: false });
        let text = |source: &Source| match source {
            Source::File(path) if path.ends_with("mountstats") => mountstats.to_owned(),
            _ => String::new(),
        };
        probes.parse(&Vec::from_iter(probes.sources().iter().map(text)), &mut client.counters);
        others.iter().for_each(|(name, count)| client.counters.add(*name, *count));
        unproved(&client, &crate::matrix::tests::plan(matrix).cells[0].settings)
    }

    #[test]
    fn user_may_keep_the_locks_of_a_program_on_the_client() {
        let mut client = NodeReadings::new("client", Role::Client);
        client.counters.add_level("option.local_lock=flock", 1);
        let fault = |matrix| unproved(&client, &crate::matrix::tests::plan(matrix).cells[0].settings);
        assert_eq!(fault("mount: {vers: 3, options: local_lock=flock}"), None);
        assert!(fault("mount: {vers: 3}").unwrap().ends_with("the mount has local_lock=flock, not none"));
    }

    #[test]
    fn each_feature_is_proved_by_what_the_kernel_counts_and_not_by_what_was_asked() {
        let [krb5p, mtls, rdma, pnfs, lock] = [
            "mount: {sec: krb5p}",
            "mount: {xprtsec: mtls}",
            "mount: {proto: rdma}",
            "server: {pnfs: block}",
            "mount: {vers: 3, lock: true}",
        ];
        let (encrypted, packets) = (&[(tls::CONNECTIONS, 1)][..], &[(wire::PACKETS_SENT, 50)][..]);
        for (matrix, mountstats, others, expected) in [
            (krb5p, "\topts:\trw,sec=krb5p", &[][..], ""),
            (
                krb5p,
                "\topts:\trw,sec=krb5p\n\topts:\tsec=krb5i",
                &[],
                "wrong security: the mount has sec=krb5i, not krb5p",
            ),
            (krb5p, "", &[], "wrong security: the mount has sec=none, not krb5p"),
            (mtls, "\topts:\tsec=sys,xprtsec=mtls", encrypted, ""),
            (mtls, "\topts:\txprtsec=tls", encrypted, "not over TLS: the mount has xprtsec=tls, not mtls"),
            (mtls, "\topts:\txprtsec=mtls", &[], "not over TLS: the kernel encrypts no connection"),
            (rdma, "\txprt:\trdma 0 0\n\txprt:\trdma 0 0", &[], ""),
            (
                rdma,
                "\txprt:\trdma 0 0\n\txprt:\ttcp 0 0",
                &[],
                "not over RDMA: the mount's transport is rdma and tcp",
            ),
            (pnfs, " LAYOUTGET: 1 1 0 9 9 0 0 0", &[], ""),
            (
                pnfs,
                " READ_PLUS: 2 2 0 9 9 0 0 0",
                &[],
                "not by pNFS: 2 READ and WRITE calls went through the server, and not to the disk",
            ),
            (lock, "\topts:\tlocal_lock=none\n WRITE: 30 30 0 9 9 0 0 0", packets, ""),
            (
                lock,
                "\topts:\tlocal_lock=posix",
                packets,
                "not locked on the server: the mount has local_lock=posix, not none",
            ),
            (
                lock,
                "\topts:\tlocal_lock=none\n WRITE: 48 48 0 9 9 0 0 0",
                packets,
                "not locked on the server: only 2 packets can have carried its 10 locks",
            ),
        ] {
            assert_eq!(fault(matrix, mountstats, others).unwrap_or_default(), expected);
        }
    }
}
