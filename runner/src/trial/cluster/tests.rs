//! The wait loop, with scripted machines and a clock that jumps to the next timer.

use super::*;
use crate::vm::{QemuExit, Stopped};
use kmatrix_core::record::{CrashKind, CrashReport};
use kmatrix_core::units::Span;
use kmatrix_protocol::{Cause, Feature, Progress};
use std::io;

const CLIENT: NodeId = 0;
const SERVER: NodeId = 1;

struct Scripted {
    node: NodeId,
    events: mpsc::Sender<NodeEvent>,
    /// What it gains between two probes. With `None` it does not answer them.
    gain: Option<Progress>,
    state: Option<RunState>,
    monitor_delay: Duration,
    stopped: Stopped,
    probes: u64,
    has_dumped_tasks: bool,
}

impl Scripted {
    fn after(&self, seconds: u64, kind: NodeEventKind) {
        let (node, events) = (self.node, self.events.clone());
        tokio::spawn(async move {
            tokio::time::sleep(Duration::from_secs(seconds)).await;
            let _ = events.send(NodeEvent { node, at: Instant::now(), kind, hold: None }).await;
        });
    }

    fn replies_after(&self, seconds: u64, reply: Reply) {
        self.after(seconds, NodeEventKind::Reply(Box::new(reply)));
    }
}

impl MachineControl for Scripted {
    async fn send(&mut self, request: &Request) -> io::Result<()> {
        if let (Request::Probe, Some(Progress { steps, wire_bytes, busy_seconds, .. })) = (request, self.gain)
        {
            self.probes += 1;
            let total = Progress {
                steps: steps * self.probes,
                wire_bytes: wire_bytes * self.probes,
                busy_seconds: busy_seconds * self.probes,
                clock_ns: 0,
            };
            self.replies_after(0, Reply::Progress(total));
        }
        Ok(())
    }

    async fn state(&mut self) -> Option<RunState> {
        tokio::time::sleep(self.monitor_delay).await;
        self.state.clone()
    }

    async fn set_paused(&mut self, _is_paused: bool) -> io::Result<()> {
        self.state.as_ref().map(drop).ok_or(io::ErrorKind::TimedOut.into())
    }

    async fn dump_tasks(&mut self) {
        self.has_dumped_tasks = true;
    }

    async fn stop(&mut self, _grace: Duration) -> Stopped {
        self.stopped.clone()
    }

    fn complaints(&self) -> String {
        "QEMU's words".into()
    }
}

/// A client and a server that answer probes and get nowhere. They have 90 s to boot, and may stall for 30 s.
fn started() -> Cluster<Scripted> {
    let (sender, events) = mpsc::channel(64);
    let machine = |node| Scripted {
        node,
        events: sender.clone(),
        gain: Some(Progress::default()),
        state: Some(RunState::Running),
        monitor_delay: Duration::ZERO,
        stopped: Stopped::default(),
        probes: 0,
        has_dumped_tasks: false,
    };
    let nodes = vec![("client".into(), machine(CLIENT)), ("server".into(), machine(SERVER))];
    let timeouts = Timeouts { boot: Span::seconds(90), stall: Span::seconds(30) };
    Cluster::new(&Context::silent(), nodes, events, timeouts, None)
}

fn hello(release: &str) -> Reply {
    Reply::Hello { version: kmatrix_protocol::version(), release: release.into() }
}

async fn booted() -> Cluster<Scripted> {
    let mut cluster = started();
    cluster.machines.iter().for_each(|machine| machine.replies_after(1, hello("6.1")));
    cluster.await_boot().await.unwrap();
    cluster
}

fn failure_of<T>(result: Result<T, Stop>) -> Failure {
    match result.err() {
        Some(Stop::Cell(failure)) => *failure,
        other => panic!("no failure of the cell: {other:?}"),
    }
}

/// Has the client go, and returns the failure with the seconds that it took to come.
async fn failed_go(cluster: &mut Cluster<Scripted>) -> (Failure, u64) {
    let start = Instant::now();
    (failure_of(cluster.call(vec![(CLIENT, Request::Go)]).await), start.elapsed().as_secs())
}

#[tokio::test(start_paused = true)]
async fn answers_are_in_the_order_asked_whichever_comes_first() {
    let mut cluster = started();
    cluster.machines[CLIENT].replies_after(80, hello("6.12"));
    cluster.machines[SERVER].replies_after(1, hello("6.1"));
    assert_eq!(cluster.await_boot().await.unwrap(), ["6.12", "6.1"]);
}

#[tokio::test(start_paused = true)]
async fn silent_boot_is_a_hang_at_the_boot_limit() {
    let (mut cluster, start) = (started(), Instant::now());
    cluster.machines[CLIENT].replies_after(1, hello("6.1"));
    let failure = failure_of(cluster.await_boot().await);
    assert_eq!((failure.kind, &*failure.node), (FailureKind::Hang, "server"));
    assert_eq!((&*failure.signature, start.elapsed().as_secs()), (Failure::NO_BOOT, 90));
}

#[tokio::test(start_paused = true)]
async fn broken_kvm_stops_the_run_without_waiting_out_the_boot() {
    let (mut cluster, start) = (started(), Instant::now());
    cluster.machines[SERVER].state = Some(RunState::InternalError);
    assert!(matches!(cluster.await_boot().await, Err(Stop::Run(Error::Host(_)))));
    assert_eq!(start.elapsed().as_secs(), 2);
}

#[tokio::test(start_paused = true)]
async fn short_sample_is_not_disturbed_by_a_probe() {
    let mut cluster = booted().await;
    tokio::time::sleep(Duration::from_secs(600)).await;
    cluster.machines[CLIENT].replies_after(1, Reply::Done);
    cluster.call(vec![(CLIENT, Request::Go)]).await.unwrap();
    assert_eq!(cluster.machines[CLIENT].probes, 0);
}

#[tokio::test(start_paused = true)]
async fn slow_work_that_makes_progress_may_take_any_time() {
    let mut cluster = booted().await;
    cluster.machines[CLIENT].gain = Some(Progress { steps: 1, ..Progress::default() });
    cluster.machines[CLIENT].replies_after(3601, Reply::Done);
    let start = Instant::now();
    let answers = cluster.call(vec![(CLIENT, Request::Go)]).await.unwrap();
    assert_eq!((answers[0].at - start).as_secs(), 3601);
}

#[tokio::test(start_paused = true)]
async fn keep_alives_are_no_progress_and_traffic_or_computing_alone_buys_only_so_long() {
    for (wire_bytes, busy_seconds, seconds) in
        [(0, 0, 30), (200, 0, 30), (1 << 20, 0, 40 * 30), (0, 2, 40 * 30)]
    {
        let mut cluster = booted().await;
        cluster.machines[CLIENT].gain = Some(Progress { steps: 0, wire_bytes, busy_seconds, clock_ns: 0 });
        let (failure, took) = failed_go(&mut cluster).await;
        assert_eq!((failure.kind, &*failure.node, took), (FailureKind::Hang, "client", seconds));
        assert!(failure.title.starts_with("no progress for 30s"), "{}", failure.title);
        assert!(cluster.machines.iter().all(|machine| machine.has_dumped_tasks));
    }
}

#[tokio::test(start_paused = true)]
async fn silent_server_is_named_and_is_a_hang_only_while_its_qemu_runs() {
    for (state, kind, title) in [
        (Some(RunState::Running), FailureKind::Hang, "no answer for 30s"),
        (Some(RunState::Other("paused".into())), FailureKind::Machine, "QEMU is in the state `paused`"),
        (None, FailureKind::Machine, "QEMU does not answer"),
    ] {
        let mut cluster = booted().await;
        (cluster.machines[SERVER].gain, cluster.machines[SERVER].state) = (None, state);
        let (failure, _) = failed_go(&mut cluster).await;
        assert_eq!((failure.kind, &*failure.node), (kind, "server"));
        assert!(failure.title.starts_with(title), "{}", failure.title);
    }
}

#[tokio::test(start_paused = true)]
async fn lost_channel_is_put_down_to_whoever_ended_the_machine() {
    let crash = CrashReport { kind: CrashKind::Panic, lines: vec!["Kernel panic - not syncing: x".into()] };
    for (exit, crash, kind) in [
        (Some(QemuExit::ByGuest), Some(crash), FailureKind::Crash(CrashKind::Panic)),
        (Some(QemuExit::ByGuest), None, FailureKind::Vanished),
        (Some(QemuExit::ByHost), None, FailureKind::Machine),
        (Some(QemuExit::Killed { signal: 9 }), None, FailureKind::Machine),
        (Some(QemuExit::Failed), None, FailureKind::Machine),
        (None, None, FailureKind::Error),
    ] {
        let mut cluster = booted().await;
        cluster.machines[SERVER].stopped = Stopped { exit, crash, warnings: Vec::new() };
        cluster.machines[SERVER].after(3, NodeEventKind::ChannelLost(io::ErrorKind::UnexpectedEof.into()));
        let (failure, took) = failed_go(&mut cluster).await;
        assert_eq!((failure.kind, &*failure.node, took), (kind, "server", 3), "{exit:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn qemu_that_fails_before_the_boot_never_gave_a_machine() {
    let mut cluster = started();
    cluster.machines[CLIENT].stopped.exit = Some(QemuExit::Failed);
    cluster.machines[CLIENT].after(0, NodeEventKind::ChannelLost(io::ErrorKind::UnexpectedEof.into()));
    let failure = failure_of(cluster.await_boot().await);
    assert_eq!((failure.kind, &*failure.title), (FailureKind::NoMachine, "QEMU's words"));
}

#[tokio::test(start_paused = true)]
async fn agents_cause_decides_the_kind_of_failure_and_its_words_do_not() {
    let words = || "unsupported transport protocol".to_owned();
    for (reply, kind, signature) in [
        (Reply::Failed(words()), FailureKind::Error, None),
        (Reply::FailedBecause(Cause::Unsupported(Feature::Udp), words()), FailureKind::Unsupported, None),
        (Reply::FailedBecause(Cause::Program("exit 1".into()), words()), FailureKind::Error, Some("exit 1")),
    ] {
        let mut cluster = booted().await;
        cluster.machines[CLIENT].replies_after(1, reply);
        let (failure, _) = failed_go(&mut cluster).await;
        assert_eq!((failure.kind, &*failure.signature), (kind, signature.unwrap_or(&failure.title)));
    }
}

#[tokio::test(start_paused = true)]
async fn failed_test_is_told_once_every_node_has_answered_and_the_cluster_goes_on() {
    let failed = |signature: &str| {
        Reply::FailedBecause(Cause::Test { signature: signature.into(), output: "said".into() }, "why".into())
    };
    let mut cluster = booted().await;
    cluster.machines[SERVER].replies_after(1, failed("EIO"));
    cluster.machines[CLIENT].replies_after(5, failed("killed"));
    let Err(Stop::Test(failure, output)) = cluster.call(cluster.to_everyone(&Request::Go)).await else {
        panic!()
    };
    assert_eq!(
        [&*failure.node, &*failure.signature, &*failure.title, &*output],
        ["server", "EIO", "why", "said"]
    );
    cluster.machines[CLIENT].replies_after(9, Reply::Done);
    assert_eq!(cluster.call(vec![(CLIENT, Request::Unmount)]).await.unwrap()[0].reply, Reply::Done);
}

#[tokio::test(start_paused = true)]
async fn reply_that_nobody_asked_for_fails_its_node() {
    let mut cluster = booted().await;
    cluster.machines[SERVER].replies_after(1, Reply::Done);
    let (failure, took) = failed_go(&mut cluster).await;
    assert_eq!((failure.kind, &*failure.node, took), (FailureKind::Error, "server", 1));
}

#[tokio::test(start_paused = true)]
async fn cancelling_ends_the_wait_at_once() {
    let mut cluster = booted().await;
    let (context, start) = (cluster.context.clone(), Instant::now());
    tokio::spawn(async move {
        tokio::time::sleep(Duration::from_secs(5)).await;
        context.cancel();
    });
    assert!(matches!(cluster.call(vec![(CLIENT, Request::Go)]).await, Err(Stop::Run(Error::Interrupted))));
    assert_eq!(start.elapsed().as_secs(), 5);
}

#[tokio::test(start_paused = true)]
async fn watched_command_may_idle_for_any_time_but_its_guest_may_not_freeze() {
    let mut cluster = booted().await;
    let an_hour = || tokio::time::sleep(Duration::from_secs(3600));
    assert!(matches!(cluster.watch_until(an_hour()).await, Ok(First::Other(()))));
    cluster.machines[CLIENT].gain = None;
    let failure = failure_of(cluster.watch_until(an_hour()).await);
    assert_eq!((failure.kind, &*failure.node), (FailureKind::Hang, "client"));
}

/// A second from now, that much time passes in which the runner does nothing.
fn suspend_soon(seconds: u64) {
    tokio::spawn(async move {
        tokio::time::sleep(Duration::from_secs(1)).await;
        tokio::time::advance(Duration::from_secs(seconds)).await;
    });
}

#[tokio::test(start_paused = true)]
async fn time_that_the_runner_was_suspended_is_no_stall() {
    let (mut cluster, start) = (booted().await, Instant::now());
    cluster.machines[CLIENT].replies_after(110, Reply::Done);
    suspend_soon(100);
    assert!(cluster.call(vec![(CLIENT, Request::Go)]).await.is_ok());
    assert!(cluster.was_suspended_since(start));
    assert!(!cluster.was_suspended_since(Instant::now()));
}

#[tokio::test(start_paused = true)]
async fn hang_is_still_found_after_a_suspension() {
    let mut cluster = booted().await;
    suspend_soon(100);
    let (failure, seconds) = failed_go(&mut cluster).await;
    assert_eq!((failure.kind, seconds), (FailureKind::Hang, 131));
}

#[tokio::test(start_paused = true)]
async fn lockup_that_follows_a_suspension_is_not_put_down_to_the_kernel() {
    for (seconds, kind) in [(100, FailureKind::Machine), (0, FailureKind::Crash(CrashKind::Lockup))] {
        let mut cluster = booted().await;
        let report = CrashReport { kind: CrashKind::Lockup, lines: vec!["soft lockup".into()] };
        cluster.machines[CLIENT].stopped.crash = Some(report);
        cluster.machines[CLIENT].after(2, NodeEventKind::Crash);
        suspend_soon(seconds);
        assert_eq!(failed_go(&mut cluster).await.0.kind, kind);
    }
}

#[tokio::test(start_paused = true)]
async fn probe_left_unanswered_over_a_pause_is_no_hang() {
    let mut cluster = booted().await;
    cluster.machines[SERVER].gain = None;
    for _turn in 0..2 {
        let start = Instant::now();
        cluster.machines[CLIENT].replies_after(3, Reply::Done);
        assert!(cluster.call(vec![(CLIENT, Request::Go)]).await.is_ok());
        assert!(!cluster.was_suspended_since(start));
        tokio::time::sleep(Duration::from_secs(100)).await;
    }
}

#[tokio::test(start_paused = true)]
async fn qemu_that_cannot_be_paused_is_not_put_down_to_the_kernel() {
    let mut cluster = booted().await;
    cluster.machines[SERVER].state = None;
    let failure = failure_of(cluster.set_paused(true).await);
    assert_eq!((failure.kind, &*failure.node), (FailureKind::Machine, "server"));
}

#[tokio::test(start_paused = true)]
async fn wait_for_a_frozen_qemu_is_not_taken_for_a_suspension() {
    let (mut cluster, start) = (booted().await, Instant::now());
    let server = &mut cluster.machines[SERVER];
    (server.gain, server.state, server.monitor_delay) = (None, None, Duration::from_secs(9));
    let (failure, _) = tokio::time::timeout(Duration::from_secs(100), failed_go(&mut cluster)).await.unwrap();
    assert_eq!((failure.kind, &*failure.node), (FailureKind::Machine, "server"));
    assert!(!cluster.was_suspended_since(start));
}

#[tokio::test(start_paused = true)]
async fn simulated_guest_is_stuck_only_if_its_own_clock_has_run_on_with_nothing_but_keep_alives() {
    let is_alive = |simulated_ms: u64, wire_bytes: u64| {
        let (start, limit) = (Instant::now(), Duration::from_secs(30));
        let mut watchdog = Watchdog::new(1, limit, true);
        let progress = Progress { wire_bytes, clock_ns: simulated_ms * 1_000_000, ..Progress::default() };
        watchdog.probe_answered(CLIENT, start + limit / 4, progress);
        watchdog.deadline() > start + limit
    };
    // It computes; it sleeps; it sends a keep-alive each second for an hour; it sends data.
    let guests = [(900, 0), (3_600_000, 0), (3_600_000, 3600 * 200), (3000, 1 << 20)];
    assert_eq!(guests.map(|(time, bytes)| is_alive(time, bytes)), [true, false, false, true]);
}
