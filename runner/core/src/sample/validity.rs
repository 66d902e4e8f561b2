//! Whether a sample measured what it claims to. When in doubt, it did not.

use super::proofs;
use crate::matrix::Settings;
use crate::metric::collector::{Direction, Facts, mount_option};
use crate::metric::evidence::{NodeReadings, SampleReadings};
use crate::record::Status;
use crate::role::Role;
use crate::workload::Traffic;
use std::time::Duration;

/// How far a guest's clock may stray from the host's.
const CLOCK_TOLERANCE: f64 = 1.02;

/// What reports and bisections call a sample that read or wrote the wrong bytes.
pub const WRONG_DATA: &str = "wrong data";

/// The note of a sample whose locks were rightly local.
pub const UNDER_DELEGATION: &str =
    "cache-bound: the client held a delegation, so its locks did not cross the link";

const ON_A_WARM_CLIENT: &str =
    "cache-bound: with `remount: false`, the client's cache did some or all of the work";

#[derive(Debug, Default, PartialEq)]
pub struct Validity {
    pub status: Status,
    pub note: String,
    pub has_wrong_data: bool,
}

/// `may_be_cached` says that the matrix asked for a warm client, and that its caches may rightly do this work.
pub fn judge(
    evidence: &SampleReadings,
    settings: &Settings,
    traffic: Traffic,
    may_be_cached: bool,
) -> Validity {
    let clients = evidence.with_role(Role::Client);
    let in_any_client =
        |check: &dyn Fn(&NodeReadings) -> Option<String>| clients.iter().find_map(|client| check(client));
    let judgement = |status: Status, note: String| Validity { status, note, has_wrong_data: false };

    if let Some(fault) = in_any_client(&|client| wrong_mount(client, settings)) {
        return judgement(Status::Invalid, fault);
    }
    let found_in_passing =
        in_any_client(&|client| client.outcomes.iter().find_map(|job| job.wrong_data.clone()));
    if let Some(what) = found_in_passing.or(evidence.wrong_data.clone()) {
        return Validity {
            has_wrong_data: true,
            ..judgement(Status::Invalid, format!("{WRONG_DATA}: {what}"))
        };
    }
    let route = match traffic {
        Traffic::Raw => Route::Link,
        _ if settings.has_pnfs() => Route::Disk,
        _ => Route::Nfs,
    };
    let unproved =
        in_any_client(&|client| proofs::unproved(client, settings)).filter(|_| route != Route::Link);
    if let Some(fault) = unproved
        .or_else(|| in_any_client(&|client| wrong_clock(client, evidence)))
        .or_else(|| out_of_step(evidence))
        .or_else(|| unwritten(evidence, route))
    {
        return judgement(Status::Invalid, fault);
    }
    let shortfall = in_any_client(&|client| unread(client, route).or_else(|| uncalled(client)));
    let unchecked = |what: &str| judgement(Status::Valid, format!("not checked against the wire: {what}"));
    match (shortfall, traffic) {
        (Some(shortfall), _) if !may_be_cached => {
            return judgement(Status::Invalid, format!("served from cache: {shortfall}"));
        }
        (Some(_), Traffic::Unknown) => {
            return unchecked("the command made no NFS call, as `remount: false` allows");
        }
        (None, Traffic::Unknown) => {
            return unchecked("the command made NFS calls, but has no `reads` or `writes`");
        }
        (Some(_), _) => return judgement(Status::CacheBound, ON_A_WARM_CLIENT.into()),
        (None, _) => {}
    }
    if clients.iter().any(|client| proofs::locks_under_delegation(client, &settings.mount)) {
        return judgement(Status::CacheBound, UNDER_DELEGATION.into());
    }
    if clients.iter().any(|client| revisits_records(client)) {
        let note = "cache-bound: the test revisits records, so only their first use must cross the link";
        return judgement(Status::CacheBound, note.into());
    }
    Validity::default()
}

/// A program that may have gone over its data again is cleared if all of it crossed the link after all.
fn revisits_records(client: &NodeReadings) -> bool {
    let [read, written] = [Direction::In, Direction::Out].map(|way| Facts(&client.counters).nfs_bytes(way));
    let bytes = client.total(|job| job.bytes);
    let distinct = client.total(|job| job.distinct_read.saturating_add(job.distinct_written));
    distinct < bytes && (!client.has_report() || read.saturating_add(written) < bytes)
}

fn wrong_mount(client: &NodeReadings, settings: &Settings) -> Option<String> {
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
        let (name, wanted) =
            asked.into_iter().find(|(name, wanted)| mount_option(&mount.options, name) != Some(wanted))?;
        Some(format!(
            "wrong mount: it has {name}={}, not {wanted}",
            mount_option(&mount.options, name).unwrap_or("?")
        ))
    })
}

/// The guest's timing lies inside the host's, and the guest's two readings of its counters outside it.
fn wrong_clock(client: &NodeReadings, evidence: &SampleReadings) -> Option<String> {
    let watched = client.watched;
    // fio gives its time in whole milliseconds.
    let rounding = Duration::from_millis(client.has_report().into());
    let fast = client.elapsed() > client.timed.mul_f64(CLOCK_TOLERANCE) + rounding
        || watched > evidence.watched.mul_f64(CLOCK_TOLERANCE);
    let slow = client.elapsed().is_zero() || watched.mul_f64(CLOCK_TOLERANCE) < client.timed;
    (fast || slow).then(|| {
        format!(
            "wrong clock: the {} timed {:.1?} where the {} saw {:.1?}",
            client.name,
            client.elapsed(),
            if is_simulated(client) { "wire" } else { "host" },
            client.timed
        )
    })
}

fn is_simulated(node: &NodeReadings) -> bool {
    Facts(&node.counters).instructions().is_some()
}

/// On the simulated clock every node keeps the wire's time, the server too, and no packet is late.
fn out_of_step(evidence: &SampleReadings) -> Option<String> {
    let timed = evidence.nodes.iter().map(|node| node.timed).max()?;
    let allowed = timed.div_f64(CLOCK_TOLERANCE)..=evidence.watched.mul_f64(CLOCK_TOLERANCE);
    let stray = evidence.nodes.iter().find(|node| is_simulated(node) && !allowed.contains(&node.watched));
    let of_node = |NodeReadings { name, watched, .. }: &NodeReadings| {
        format!("wrong clock: the {name} saw {watched:.1?} pass where the wire saw {:.1?}", evidence.watched)
    };
    let late = || format!("wrong clock: {} of the simulated wire's packets came late", evidence.late_packets);
    stray.map(of_node).or_else(|| (evidence.late_packets > 0).then(late))
}

/// The way that a sample's bytes must take.
#[derive(Clone, Copy, PartialEq)]
enum Route {
    /// With no NFS.
    Link,
    Nfs,
    /// Straight to the export's disk, by pNFS.
    Disk,
}

/// Says so if fewer than the `needed` bytes were `moved` on the route.
fn shortfall(moved: u64, needed: u64, verb: &str, route: Route) -> Option<String> {
    let place = if route == Route::Disk { "went to or from the disk" } else { "crossed the link" };
    (moved < needed).then(|| format!("{moved} of the {needed} bytes {verb} {place}"))
}

fn moved(node: &NodeReadings, route: Route, way: Direction) -> u64 {
    let facts = Facts(&node.counters);
    match route {
        Route::Link => facts.link_bytes(way),
        // The link's count includes headers, so the client's own count of data must agree as well.
        Route::Nfs => facts.link_bytes(way).min(facts.nfs_bytes(way)),
        Route::Disk => facts.disk_bytes(way),
    }
}

fn unread(client: &NodeReadings, route: Route) -> Option<String> {
    shortfall(
        moved(client, route, Direction::In),
        client.total(|outcome| outcome.distinct_read),
        "read",
        route,
    )
}

fn uncalled(client: &NodeReadings) -> Option<String> {
    let (needed, made) = (client.total(|outcome| outcome.least_calls), Facts(&client.counters).calls());
    (made < needed)
        .then(|| format!("{made} calls reached the server, where the work takes at least {needed}"))
}

fn unwritten(evidence: &SampleReadings, route: Route) -> Option<String> {
    let written = |client: &NodeReadings| client.total(|outcome| outcome.distinct_written);
    let clients = evidence.with_role(Role::Client);
    let server = evidence.with_role(Role::Server).first().copied().filter(|_| route != Route::Disk);
    // Before Linux 5.3, virtio-net counts a packet as sent only when it sends a later one. So where there is a
    // server of ours, its card alone tells what crossed the link.
    let of_client = |client: &&NodeReadings| {
        let sent = match (server, route) {
            (None, _) => moved(client, route, Direction::Out),
            (Some(_), Route::Nfs) => Facts(&client.counters).nfs_bytes(Direction::Out),
            (Some(_), _) => return None,
        };
        shortfall(sent, written(client), "written", route)
    };
    let sent = clients.iter().find_map(of_client);
    let all = clients.iter().map(|client| written(client)).fold(0, u64::saturating_add);
    let received = || shortfall(moved(server?, Route::Link, Direction::In), all, "written", route);
    sent.or_else(received).map(|shortfall| format!("not written to the server: only {shortfall}"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::metric::collector::{rdma, wire};
    use crate::metric::counters::Counters;
    use kmatrix_protocol::{JobReport, MountFacts};

    /// A sound sample that reads 1000 bytes and writes 1000, changed by `spoil`.
    fn verdict(warm: bool, spoil: impl FnOnce(&mut SampleReadings)) -> (Status, String) {
        let client = NodeReadings {
            watched: Duration::from_millis(11),
            counters: Counters::from([
                ("wire.rx_bytes", 1100),
                ("wire.tx_bytes", 1100),
                ("nfs.read_bytes", 1000),
                ("nfs.written_bytes", 1000),
            ]),
            outcomes: vec![JobReport {
                end_ns: 9_000_000,
                bytes: 2000,
                distinct_read: 1000,
                distinct_written: 1000,
                ..JobReport::default()
            }],
            mounts: vec![MountFacts {
                fstype: "nfs4".into(),
                options: "rw,vers=4.2,mountproto=udp,proto=tcp".into(),
                readahead_kib: None,
            }],
            timed: Duration::from_millis(10),
            ..NodeReadings::new("client", Role::Client)
        };
        let server = NodeReadings {
            counters: Counters::from([(wire::RECEIVED, 1100)]),
            ..NodeReadings::new("server", Role::Server)
        };
        let mut evidence = SampleReadings {
            nodes: vec![client, server],
            watched: Duration::from_millis(12),
            ..SampleReadings::default()
        };
        spoil(&mut evidence);
        let found = judge(&evidence, &crate::matrix::tests::plan("").cells[0].settings, Traffic::Nfs, warm);
        assert_eq!(found.has_wrong_data, found.note.starts_with(WRONG_DATA));
        (found.status, found.note)
    }

    fn assert_invalid(reason: &str, spoil: impl FnOnce(&mut SampleReadings)) {
        let (status, note) = verdict(false, spoil);
        assert!(status == Status::Invalid && note.contains(reason), "{status:?}: {note}");
    }

    fn lower(name: &str, count: u64) -> impl FnOnce(&mut SampleReadings) {
        move |evidence| {
            let counters = &mut evidence.nodes[0].counters;
            let excess = counters.get(name).unwrap() - count;
            *counters = counters.clone().since(&Counters::from([(name, excess)]));
        }
    }

    #[test]
    fn sample_that_the_wire_confirms_is_valid() {
        assert_eq!(verdict(false, |_| {}), (Status::Valid, String::new()));
        assert_eq!(verdict(true, |_| {}).0, Status::Valid);
    }

    #[test]
    fn cached_read_is_invalid_unless_a_warm_client_was_asked_for() {
        assert_invalid("served from cache: 999 of the 1000", lower("wire.rx_bytes", 999));
        assert_invalid("served from cache", lower("nfs.read_bytes", 990));
        let (status, _) = verdict(true, lower("wire.rx_bytes", 0));
        assert!(status == Status::CacheBound && status.counts());
        assert_eq!(verdict(true, lower("nfs.written_bytes", 0)).0, Status::Invalid);
    }

    #[test]
    fn operations_that_made_no_calls_were_served_from_cache() {
        assert_invalid("0 calls reached the server", |evidence| {
            evidence.nodes[0].outcomes[0].least_calls = 5
        });
        assert!(verdict(true, |evidence| evidence.nodes[0].outcomes[0].least_calls = 5).0.counts());
    }

    #[test]
    fn write_that_stayed_on_the_client_is_invalid() {
        assert_invalid("not written", lower("nfs.written_bytes", 10));
        assert_invalid("not written", |evidence| evidence.nodes[1].counters = Counters::default());
    }

    #[test]
    fn clients_card_that_counts_late_matters_only_with_an_external_server() {
        assert_eq!(verdict(false, lower("wire.tx_bytes", 10)).0, Status::Valid);
        assert_invalid("not written", |evidence| {
            lower("wire.tx_bytes", 10)(evidence);
            evidence.nodes.pop();
        });
    }

    #[test]
    fn bytes_of_a_cards_own_rdma_count_as_on_the_link() {
        let by_rdma = |evidence: &mut SampleReadings| {
            lower("wire.rx_bytes", 0)(evidence);
            evidence.nodes[0].counters.add(rdma::RECEIVED, 1000);
            evidence.nodes[1].counters = Counters::from([(rdma::RECEIVED, 1000)]);
        };
        assert_eq!(verdict(false, by_rdma).0, Status::Valid);
    }

    #[test]
    fn mount_of_another_kind_is_invalid() {
        assert_invalid("tmpfs, not NFS", |evidence| evidence.nodes[0].mounts[0].fstype = "tmpfs".into());
        for (options, reason) in [
            ("vers=4.1,proto=tcp", "vers=4.1"),
            ("vers=4.2,proto=tcp6", "tcp6"),
            ("vers=4.2,proto=udp", "udp"),
        ] {
            assert_invalid(reason, |evidence| evidence.nodes[0].mounts[0].options = options.into());
        }
    }

    #[test]
    fn wrong_data_is_invalid_whichever_check_finds_it() {
        assert_invalid("wrong data", |evidence| evidence.wrong_data = Some("x".into()));
        assert_invalid("wrong data", |evidence| evidence.nodes[0].outcomes[0].wrong_data = Some("x".into()));
    }

    #[test]
    fn guest_clock_that_runs_fast_or_slow_is_invalid() {
        assert_invalid("wrong clock", |evidence| evidence.nodes[0].outcomes[0].end_ns = 11_000_000);
        assert_invalid("wrong clock", |evidence| evidence.nodes[0].watched = Duration::from_millis(9));
    }

    #[test]
    fn on_the_simulated_clock_the_servers_time_must_be_the_wires_and_no_packet_late() {
        let simulated = |server_milliseconds: u64, late_packets: u64| {
            move |evidence: &mut SampleReadings| {
                evidence.nodes.iter_mut().for_each(|node| node.counters.add("instructions", 1));
                evidence.nodes[1].watched = Duration::from_millis(server_milliseconds);
                evidence.late_packets = late_packets;
            }
        };
        assert_eq!(verdict(false, simulated(11, 0)).0, Status::Valid);
        assert_invalid("the server saw 9.0ms pass where the wire saw 12.0ms", simulated(9, 0));
        assert_invalid("the server saw 13.0ms", simulated(13, 0));
        assert_invalid("2 of the simulated wire's packets came late", simulated(11, 2));
    }

    #[test]
    fn revisited_records_are_valid_and_labelled() {
        let (status, _) = verdict(false, |evidence| evidence.nodes[0].outcomes[0].bytes = 9000);
        assert!(status == Status::CacheBound && status.counts());
    }
}
