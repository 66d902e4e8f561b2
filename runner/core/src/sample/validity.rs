//! Whether a sample measured what it claims to. When in doubt, it did not.

use super::acts::Traffic;
use super::metrics::{Evidence, Witness};
use crate::matrix::Settings;
use crate::record::Status;
use kmatrix_protocol::MountFacts;
use std::time::Duration;

/// How far a guest's clock may stray from the host's.
const CLOCK_TOLERANCE: f64 = 1.02;

/// Starts the note of a sample that read or wrote the wrong bytes.
pub const WRONG_DATA: &str = "wrong data";

/// The value of a mount option, as the kernel shows it.
pub fn option<'a>(mount: &'a MountFacts, name: &str) -> Option<&'a str> {
    mount.options.split(',').find_map(|option| option.strip_prefix(name)?.strip_prefix('='))
}

/// `warm` says that the matrix asked for reads that the client's cache may serve.
pub fn judge(evidence: &Evidence, settings: &Settings, traffic: Traffic, warm: bool) -> (Status, String) {
    let clients = || evidence.clients.iter();
    let outcomes = || clients().flat_map(|client| &client.outcomes);
    let wrong_data =
        outcomes().find_map(|outcome| outcome.wrong_data.as_ref()).or(evidence.wrong_data.as_ref());
    let fault = clients()
        .find_map(|client| wrong_mount(client, settings))
        .or_else(|| wrong_data.map(|what| format!("{WRONG_DATA}: {what}")))
        .or_else(|| {
            clients()
                .filter(|client| client.instructions.is_none())
                .find_map(|client| wrong_clock(client, evidence))
        })
        .or_else(|| unwritten(evidence, traffic));
    if let Some(fault) = fault {
        return (Status::Invalid, fault);
    }
    if let Some(shortfall) = clients().find_map(|client| unread(client, traffic).or_else(|| uncalled(client)))
    {
        return (
            if warm { Status::Cached } else { Status::Invalid },
            format!("served from cache: {shortfall}"),
        );
    }
    if traffic == Traffic::Unknown {
        return (
            Status::Valid,
            "not checked against the wire: the command made NFS calls, but has no `reads` or `writes`".into(),
        );
    }
    // A program that may have gone over its data again is cleared if all of it crossed the link after all.
    let revisits = |client: &Witness| {
        let crossed = ["nfs.read_bytes", "nfs.written_bytes"]
            .iter()
            .filter_map(|name| client.tally.get(name))
            .fold(0, u64::saturating_add);
        let (bytes, distinct) = (
            client.total(|outcome| outcome.bytes),
            client.total(|outcome| outcome.distinct_read.saturating_add(outcome.distinct_written)),
        );
        distinct < bytes && (client.reported.is_empty() || crossed < bytes)
    };
    if clients().any(revisits) {
        return (
            Status::CacheBound,
            "cache-bound: the test revisits records, so only their first use must cross the link".into(),
        );
    }
    (Status::Valid, String::new())
}

fn wrong_mount(client: &Witness, settings: &Settings) -> Option<String> {
    if client.mounts.is_empty() {
        return Some("wrong mount: nothing was mounted".into());
    }
    client.mounts.iter().find_map(|mount| {
        if !["nfs", "nfs4"].contains(&mount.fstype.as_str()) {
            return Some(format!("wrong mount: the file system is {}, not NFS", mount.fstype));
        }
        // The name after `proto=` holds the address family too: tcp6 is not tcp.
        let asked =
            [("vers", settings.mount.vers.name()), ("proto", settings.mount.proto.netid(settings.link.ip))];
        let (name, wanted) = asked.into_iter().find(|(name, wanted)| option(mount, name) != Some(wanted))?;
        Some(format!("wrong mount: it has {name}={}, not {wanted}", option(mount, name).unwrap_or("?")))
    })
}

/// The guest's timing lies inside the host's, and the guest's two readings of its counters outside it.
fn wrong_clock(client: &Witness, evidence: &Evidence) -> Option<String> {
    let watched = Duration::from_nanos(client.tally.get("clock_ns").unwrap_or(0));
    // fio gives its time in whole milliseconds.
    let rounding = Duration::from_millis((!client.reported.is_empty()).into());
    let fast = client.elapsed() > client.timed.mul_f64(CLOCK_TOLERANCE) + rounding
        || watched > evidence.watched.mul_f64(CLOCK_TOLERANCE);
    let slow = client.elapsed().is_zero() || watched.mul_f64(CLOCK_TOLERANCE) < client.timed;
    (fast || slow).then(|| {
        format!(
            "wrong clock: the {} timed {:.1?} where the host saw {:.1?}",
            client.name,
            client.elapsed(),
            client.timed
        )
    })
}

/// Says so if the least of the counts falls short of `needed`.
fn shortfall(needed: u64, counts: &[Option<u64>], verb: &str) -> Option<String> {
    let crossed = counts.iter().map(|count| count.unwrap_or(0)).min()?;
    (crossed < needed).then(|| format!("{crossed} of the {needed} bytes {verb} crossed the link"))
}

/// The link's count includes headers, so for NFS the client's own count of data must agree as well.
fn counts(client: &Witness, traffic: Traffic, wire: &str, nfs: &str) -> Vec<Option<u64>> {
    [wire]
        .into_iter()
        .chain((traffic != Traffic::Raw).then_some(nfs))
        .map(|name| client.tally.get(name))
        .collect()
}

fn unread(client: &Witness, traffic: Traffic) -> Option<String> {
    shortfall(
        client.total(|outcome| outcome.distinct_read),
        &counts(client, traffic, "wire.rx_bytes", "nfs.read_bytes"),
        "read",
    )
}

fn uncalled(client: &Witness) -> Option<String> {
    let (needed, made) =
        (client.total(|outcome| outcome.least_calls), client.tally.get("rpc.calls").unwrap_or(0));
    (made < needed)
        .then(|| format!("{made} calls reached the server, where the work takes at least {needed}"))
}

fn unwritten(evidence: &Evidence, traffic: Traffic) -> Option<String> {
    let written = |client: &Witness| client.total(|outcome| outcome.distinct_written);
    let sent = evidence.clients.iter().find_map(|client| {
        shortfall(written(client), &counts(client, traffic, "wire.tx_bytes", "nfs.written_bytes"), "written")
    });
    let all = evidence.clients.iter().map(written).fold(0, u64::saturating_add);
    let received = || shortfall(all, &[evidence.server.as_ref()?.tally.get("wire.rx_bytes")], "written");
    sent.or_else(received).map(|shortfall| format!("not written to the server: only {shortfall}"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::trial::counters::Tally;
    use kmatrix_protocol::Outcome;

    fn tally(counts: &[(&str, u64)]) -> Tally {
        Tally(counts.iter().map(|(name, count)| ((*name).to_owned(), *count)).collect())
    }

    /// A sound sample that reads 1000 bytes and writes 1000, changed by `spoil`.
    fn verdict(warm: bool, spoil: impl FnOnce(&mut Evidence)) -> (Status, String) {
        let client = Witness {
            tally: tally(&[
                ("clock_ns", 11_000_000),
                ("wire.rx_bytes", 1100),
                ("wire.tx_bytes", 1100),
                ("nfs.read_bytes", 1000),
                ("nfs.written_bytes", 1000),
            ]),
            outcomes: vec![Outcome {
                end_ns: 9_000_000,
                bytes: 2000,
                distinct_read: 1000,
                distinct_written: 1000,
                ..Outcome::default()
            }],
            mounts: vec![MountFacts {
                fstype: "nfs4".into(),
                options: "rw,vers=4.2,mountproto=udp,proto=tcp".into(),
                readahead_kib: None,
            }],
            timed: Duration::from_millis(10),
            ..Witness::default()
        };
        let mut evidence = Evidence {
            clients: vec![client],
            server: Some(Witness { tally: tally(&[("wire.rx_bytes", 1100)]), ..Witness::default() }),
            timed: Duration::from_millis(10),
            watched: Duration::from_millis(12),
            wrong_data: None,
        };
        spoil(&mut evidence);
        judge(&evidence, &crate::matrix::tests::plan("").cells[0].settings, Traffic::Nfs, warm)
    }

    fn assert_invalid(reason: &str, spoil: impl FnOnce(&mut Evidence)) {
        let (status, note) = verdict(false, spoil);
        assert!(status == Status::Invalid && note.contains(reason), "{status:?}: {note}");
    }

    fn set(name: &str, count: u64) -> impl FnOnce(&mut Evidence) {
        move |evidence| _ = evidence.clients[0].tally.0.insert(name.into(), count)
    }

    #[test]
    fn sample_that_the_wire_confirms_is_valid() {
        assert_eq!(verdict(false, |_| {}), (Status::Valid, String::new()));
        assert_eq!(verdict(true, |_| {}).0, Status::Valid);
    }

    #[test]
    fn cached_read_is_invalid_unless_asked_for_and_never_counts() {
        assert_invalid("served from cache: 999 of the 1000", set("wire.rx_bytes", 999));
        assert_invalid("served from cache", set("nfs.read_bytes", 990));
        let (status, _) = verdict(true, set("wire.rx_bytes", 0));
        assert!(status == Status::Cached && !status.counts());
    }

    #[test]
    fn operations_that_made_no_calls_were_served_from_cache() {
        assert_invalid("0 calls reached the server", |evidence| {
            evidence.clients[0].outcomes[0].least_calls = 5
        });
    }

    #[test]
    fn write_that_stayed_on_the_client_is_invalid() {
        assert_invalid("not written", set("wire.tx_bytes", 10));
        assert_invalid("not written", |evidence| evidence.server.as_mut().unwrap().tally = Tally::default());
    }

    #[test]
    fn mount_of_another_kind_is_invalid() {
        assert_invalid("tmpfs, not NFS", |evidence| evidence.clients[0].mounts[0].fstype = "tmpfs".into());
        for (options, reason) in [
            ("vers=4.1,proto=tcp", "vers=4.1"),
            ("vers=4.2,proto=tcp6", "tcp6"),
            ("vers=4.2,proto=udp", "udp"),
        ] {
            assert_invalid(reason, |evidence| evidence.clients[0].mounts[0].options = options.into());
        }
    }

    #[test]
    fn wrong_data_is_invalid_whichever_check_finds_it() {
        assert_invalid("wrong data", |evidence| evidence.wrong_data = Some("x".into()));
        assert_invalid("wrong data", |evidence| {
            evidence.clients[0].outcomes[0].wrong_data = Some("x".into())
        });
    }

    #[test]
    fn guest_clock_that_runs_fast_or_slow_is_invalid() {
        assert_invalid("wrong clock", |evidence| evidence.clients[0].outcomes[0].end_ns = 11_000_000);
        assert_invalid("wrong clock", set("clock_ns", 9_000_000));
    }

    #[test]
    fn revisited_records_are_valid_and_labelled() {
        let (status, _) = verdict(false, |evidence| evidence.clients[0].outcomes[0].bytes = 9000);
        assert!(status == Status::CacheBound && status.counts());
    }
}
