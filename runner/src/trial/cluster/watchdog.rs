//! Tells slow nodes from stuck ones, by their answers to probes.

use kmatrix_core::topology::NodeId;
use kmatrix_protocol::Progress;
use std::time::Duration;
use tokio::time::Instant;

/// Most samples are over sooner, and so are never disturbed by a probe.
const PROBE_EVERY: Duration = Duration::from_secs(2);
/// More than the keep-alives and lease renewals of a mount that is stuck.
const WIRE_PROGRESS: u64 = 8 << 10;
/// Retransmissions can keep a link busy for ever, and a loop a program, so these alone buy only this many stall periods.
const WIRE_ONLY_STALLS: u32 = 40;
/// An agent looks at its programs once in each second of its own clock.
const PROGRAMS_REPORT_WITHIN: Duration = Duration::from_millis(2100);
/// A runner that wakes this much after its timer was not running: it was suspended, or its cgroup was frozen.
const OVERSLEPT: Duration = Duration::from_secs(1);

pub struct Watchdog {
    /// How long there may be no sign of progress.
    pub limit: Duration,
    is_simulated: bool,
    /// Each node's last answer.
    progress: Vec<Progress>,
    /// When each node was sent a probe that it has not answered.
    probed: Vec<Option<Instant>>,
    last_probe: Instant,
    /// When some node last got on with its work.
    last_step: Instant,
    /// When that, traffic on the link or a program that computes was last seen.
    last_sign: Instant,
    /// Each node's own clock when it last gave such a sign.
    clocks_at_last_sign: Vec<u64>,
    /// When the runner last woke from a suspension.
    pub last_suspension: Option<Instant>,
}

impl Watchdog {
    pub fn new(nodes: usize, limit: Duration, is_simulated: bool) -> Self {
        let now = Instant::now();
        Self {
            limit,
            is_simulated,
            clocks_at_last_sign: vec![0; nodes],
            progress: vec![Progress::default(); nodes],
            probed: vec![None; nodes],
            last_probe: now,
            last_step: now,
            last_sign: now,
            last_suspension: None,
        }
    }

    /// Nothing before now counts against a node, which may have been paused with a probe still unanswered.
    pub fn begin_wait(&mut self) {
        [self.last_probe, self.last_step, self.last_sign] = [Instant::now(); 3];
        (0..self.probed.len()).for_each(|node| self.heard_from(node));
    }

    /// Call it on waking from a sleep that was to end by `due`. Nobody asked the nodes for progress while the
    /// runner was suspended, so the wait then begins again.
    pub fn woke(&mut self, due: Instant) {
        if due.elapsed() > OVERSLEPT {
            self.last_suspension = Some(Instant::now());
            self.begin_wait();
        }
    }

    /// When the wait is a hang, unless there is news before.
    pub fn deadline(&self) -> Instant {
        let stall = (self.last_sign + self.limit).min(self.last_step + self.limit * WIRE_ONLY_STALLS);
        self.probed.iter().flatten().map(|sent| *sent + self.limit).fold(stall, Instant::min)
    }

    pub fn next_probe(&self) -> Instant {
        // Answering a probe takes simulated time, so such a guest gets as few as can be.
        let seldom = self.limit / 4;
        self.last_probe + if self.is_simulated { seldom } else { seldom.min(PROBE_EVERY) }
    }

    pub fn is_probed(&self, node: NodeId) -> bool {
        self.probed[node].is_some()
    }

    pub fn probe_sent(&mut self, node: NodeId) {
        self.probed[node] = Some(Instant::now());
    }

    pub fn all_probed(&mut self) {
        self.last_probe = Instant::now();
    }

    pub fn probe_answered(&mut self, node: NodeId, at: Instant, now: Progress) {
        self.probed[node] = None;
        let before = std::mem::replace(&mut self.progress[node], now);
        let has_worked = now.steps != before.steps;
        // An answer may have been in the queue since before this wait, so times only move forward.
        if has_worked {
            self.last_step = self.last_step.max(at);
        }
        let has_computed = now.busy_seconds != before.busy_seconds;
        // The simulated clock races through a stuck mount's keep-alives, and crawls while a program computes.
        let since = |then: u64| Duration::from_nanos(now.clock_ns.saturating_sub(then));
        let periods =
            if self.is_simulated { since(before.clock_ns).as_secs() / PROBE_EVERY.as_secs() } else { 1 };
        let has_sent = now.wire_bytes.saturating_sub(before.wire_bytes) >= WIRE_PROGRESS * periods.max(1);
        let has_sign = has_worked || has_computed || has_sent;
        if has_sign {
            self.clocks_at_last_sign[node] = now.clock_ns;
        }
        if has_sign || (self.is_simulated && since(self.clocks_at_last_sign[node]) < PROGRAMS_REPORT_WITHIN) {
            self.last_sign = self.last_sign.max(at);
        }
    }

    /// The probe's answer may be behind much output, and the caller slow to take that.
    pub fn heard_from(&mut self, node: NodeId) {
        self.probed[node] = self.probed[node].map(|_| Instant::now());
    }

    /// The last node that has left a probe unanswered for that long.
    pub fn silent_for(&self, time: Duration) -> Option<NodeId> {
        self.probed.iter().rposition(|sent| sent.is_some_and(|sent| sent.elapsed() >= time))
    }
}
