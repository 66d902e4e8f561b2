//! One running node, a guest or an appliance, and the channels to it.

use super::appliance::Booting;
use super::arguments::GuestConfig;
use super::clock::{ClockSeat, Hold, SimulatedClock};
use super::plugin::Plugin;
use super::qemu::{Qemu, QemuExit};
use super::snapshot::SavedState;
use super::{Hypervisor, RunState, agent, console};
use crate::runtime;
use kmatrix_core::crash::Scanner;
use kmatrix_core::error::{Blame, Result};
use kmatrix_core::record::CrashReport;
use kmatrix_core::topology::NodeId;
use kmatrix_protocol::{Reply, Request};
use std::io;
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::unix::OwnedWriteHalf;
use tokio::sync::mpsc;
use tokio::task::{JoinHandle, JoinSet};
use tokio::time::{Instant, sleep, timeout};

/// For what is left in the console's socket to reach the log.
const DRAIN_LIMIT: Duration = Duration::from_secs(30);
/// For a guest's state to be saved or loaded.
pub(super) const TRANSFER_LIMIT: Duration = Duration::from_secs(60);
/// For the kernel to act on a SysRq key.
const SYSRQ_PAUSE: Duration = Duration::from_millis(150);

/// Something that one of a cell's nodes said or did.
pub struct NodeEvent {
    pub node: NodeId,
    pub at: Instant,
    pub kind: NodeEventKind,
    /// No simulated time passes until the event has been seen.
    pub hold: Option<Hold>,
}

pub enum NodeEventKind {
    Reply(Box<Reply>),
    /// The console shows a fatal report.
    Crash,
    /// The agent's channel ended, or carried something that is no message.
    ChannelLost(io::Error),
}

#[derive(Clone)]
pub(super) struct EventSender {
    node: NodeId,
    events: mpsc::Sender<NodeEvent>,
    clock: Option<Arc<SimulatedClock>>,
}

impl EventSender {
    pub fn hold(&self) -> Option<Hold> {
        self.clock.as_ref().map(SimulatedClock::hold)
    }

    /// The time is taken before any wait for room in the queue.
    pub async fn send(&self, kind: NodeEventKind) {
        let _ = self
            .events
            .send(NodeEvent { node: self.node, at: Instant::now(), kind, hold: self.hold() })
            .await;
    }
}

pub enum Launch<'a> {
    Guest(GuestConfig<'a>),
    Appliance(Booting),
}

impl Launch<'_> {
    /// Guests of one shape can be copies of one boot. An appliance has none.
    pub fn shape(&self) -> Option<String> {
        match self {
            Self::Guest(config) => Some(config.shape()),
            Self::Appliance(_) => None,
        }
    }
}

/// What is known of a machine once it has been stopped.
#[derive(Debug, Clone, Default)]
pub struct Stopped {
    /// Set where QEMU ended by itself.
    pub exit: Option<QemuExit>,
    pub crash: Option<CrashReport>,
    pub warnings: Vec<CrashReport>,
}

/// What waiting on a machine takes. The wait loop's tests give it scripted machines.
pub trait MachineControl {
    async fn send(&mut self, request: &Request) -> io::Result<()>;

    /// `None` if QEMU does not answer.
    async fn state(&mut self) -> Option<RunState>;

    /// An appliance cannot be paused, and runs on.
    async fn set_paused(&mut self, is_paused: bool) -> io::Result<()>;

    /// Has the kernel print its blocked tasks and what each CPU is doing, for the log of a hang.
    async fn dump_tasks(&mut self);

    /// Ends it, after `grace` for its last words. A second call gives the same findings.
    async fn stop(&mut self, grace: Duration) -> Stopped;

    /// What QEMU itself printed.
    fn complaints(&self) -> String;
}

pub struct Machine {
    /// `None` for an appliance.
    qemu: Option<Qemu>,
    /// Whether it was started from a snapshot.
    is_copy: bool,
    /// Whether that snapshot had its modules loaded.
    pub has_modules: bool,
    requests: OwnedWriteHalf,
    /// On the simulated clock, requests go this way.
    seat: Option<ClockSeat>,
    keyboard: OwnedWriteHalf,
    /// Our ends of the agent's channel and of the console, to shut them down by.
    sockets: [UnixStream; 2],
    console: JoinHandle<Scanner>,
    stopped: Option<Stopped>,
    /// They end when this is dropped.
    _tasks: JoinSet<()>,
}

/// Call it inside the runtime.
pub(super) fn asynchronous(socket: UnixStream) -> io::Result<tokio::net::UnixStream> {
    socket.set_nonblocking(true)?;
    tokio::net::UnixStream::from_std(socket)
}

impl Machine {
    /// Call it inside the runtime. The console goes to the file `log`.
    pub fn start(
        hypervisor: &Hypervisor,
        launch: Launch,
        log: &Path,
        node: NodeId,
        events: &mpsc::Sender<NodeEvent>,
        clock: Option<&Arc<SimulatedClock>>,
    ) -> Result<Self> {
        let events = EventSender { node, events: events.clone(), clock: clock.cloned() };
        Self::wire_up(hypervisor, launch, log, events).or_host("cannot start QEMU")
    }

    fn wire_up(hypervisor: &Hypervisor, launch: Launch, log: &Path, events: EventSender) -> io::Result<Self> {
        let [(console, their_console), (agent, their_agent)] = [UnixStream::pair()?, UnixStream::pair()?];
        let sockets = [console.try_clone()?, agent.try_clone()?];
        let (screen, keyboard) = asynchronous(console)?.into_split();
        let (replies, requests) = asynchronous(agent)?.into_split();
        let (log, mut tasks) = (std::fs::File::create(log)?, JoinSet::new());
        let seat = events.clock.as_ref().map(|clock| clock.seat(events.node)).transpose()?;
        let mut snapshot = None;
        let (qemu, relayed_console) = match launch {
            Launch::Guest(mut config) => {
                snapshot = config.snapshot.take();
                let state = snapshot.as_ref().map(|it| it.state.send()).transpose()?;
                (
                    Some(Qemu::start(
                        hypervisor,
                        config,
                        [their_console, their_agent],
                        state,
                        seat.as_ref(),
                    )?),
                    None,
                )
            }
            Launch::Appliance(booting) => {
                tasks.spawn(booting.attach(their_agent));
                (None, Some(asynchronous(their_console)?))
            }
        };
        tasks.spawn(agent::forward_replies(replies, relayed_console, events.clone()));
        let (is_copy, has_modules) = (snapshot.is_some(), snapshot.as_ref().is_some_and(|it| it.has_modules));
        let screen = io::Cursor::new(snapshot.map(|it| it.console.clone()).unwrap_or_default()).chain(screen);
        let console = tokio::spawn(console::watch(screen, log.into(), events));
        Ok(Self {
            qemu,
            is_copy,
            has_modules,
            requests,
            seat,
            keyboard,
            sockets,
            console,
            stopped: None,
            _tasks: tasks,
        })
    }

    /// Has QEMU begin to send events, so that it can say later why it ended, and sets a copy going.
    pub async fn connect_monitor(&mut self) {
        let connect = async {
            let Some(qemu) = &mut self.qemu else { return Ok(()) };
            if !self.is_copy {
                return qemu.qmp.connect().await;
            }
            runtime::timeout(TRANSFER_LIMIT, qemu.qmp.await_transfer()).await??;
            qemu.qmp.set_paused(false).await?;
            self.send(&Request::Wake(std::time::UNIX_EPOCH.elapsed().unwrap_or_default())).await
        };
        // A QEMU that does not start is reported by the wait for its agent.
        let _ = connect.await;
    }

    /// The guest stays paused afterwards.
    pub async fn save(&mut self) -> io::Result<SavedState> {
        let qmp = &mut self.qemu.as_mut().ok_or(io::ErrorKind::Unsupported)?.qmp;
        let (ours, theirs) = UnixStream::pair()?;
        let save = async {
            // The plugin must leave its wait before QEMU can pause the guest, so it does that itself.
            if let Some(seat) = &self.seat {
                seat.clock.timeline.ask_to_pause();
                while qmp.state().await? == RunState::Running {
                    sleep(Duration::from_millis(1)).await;
                }
            }
            qmp.begin_saving(theirs).await?;
            let state = SavedState::receive(ours).await?;
            qmp.await_transfer().await.map(|()| state)
        };
        runtime::timeout(TRANSFER_LIMIT, save).await?
    }

    /// Otherwise QEMU ends when its guest resets.
    pub async fn let_reboot(&mut self, is_allowed: bool) -> io::Result<()> {
        self.qemu.as_mut().ok_or(io::ErrorKind::Unsupported)?.qmp.let_reboot(is_allowed).await
    }

    pub fn plugin(&mut self) -> io::Result<&mut Plugin> {
        self.qemu.as_mut().and_then(|qemu| qemu.plugin.as_mut()).ok_or(io::ErrorKind::Unsupported.into())
    }

    pub async fn busy_time(&mut self) -> Option<Duration> {
        self.qemu.as_mut()?.busy_time().await
    }

    pub fn main_thread_time(&self) -> Option<Duration> {
        self.qemu.as_ref()?.main_thread_time()
    }

    /// It gives `false` if a vhost thread stays unpinned.
    pub async fn pin(&mut self) -> io::Result<bool> {
        match &mut self.qemu {
            Some(qemu) => qemu.pin().await,
            None => Ok(true),
        }
    }

    /// What was sent can still be read. This ends the readers even if a wrapper script's child holds the other end.
    fn shut_sockets(&self) {
        for socket in &self.sockets {
            let _ = socket.shutdown(Shutdown::Both);
        }
    }
}

impl MachineControl for Machine {
    async fn send(&mut self, request: &Request) -> io::Result<()> {
        match &self.seat {
            Some(seat) => seat.send(&kmatrix_protocol::encode(request)?),
            None => agent::send(&mut self.requests, request).await,
        }
    }

    async fn state(&mut self) -> Option<RunState> {
        match &mut self.qemu {
            Some(qemu) => qemu.qmp.state().await.ok(),
            None => Some(RunState::Running),
        }
    }

    async fn set_paused(&mut self, is_paused: bool) -> io::Result<()> {
        match &mut self.qemu {
            Some(qemu) => qemu.qmp.set_paused(is_paused).await,
            None => Ok(()),
        }
    }

    async fn dump_tasks(&mut self) {
        let Some(qemu) = &mut self.qemu else { return };
        for key in [b"8", b"w", b"l"] {
            if qemu.qmp.send_break().await.is_err() || self.keyboard.write_all(key).await.is_err() {
                return;
            }
            sleep(SYSRQ_PAUSE).await;
        }
    }

    async fn stop(&mut self, grace: Duration) -> Stopped {
        if let Some(stopped) = &self.stopped {
            return stopped.clone();
        }
        let exit = match &mut self.qemu {
            Some(qemu) => qemu.stop(grace).await,
            None => {
                sleep(grace).await;
                None
            }
        };
        self.shut_sockets();
        let found =
            timeout(DRAIN_LIMIT, &mut self.console).await.ok().and_then(Result::ok).unwrap_or_default();
        self.stopped.insert(Stopped { exit, crash: found.fatal, warnings: found.warnings }).clone()
    }

    fn complaints(&self) -> String {
        self.qemu.as_ref().map(Qemu::complaints).unwrap_or_default()
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        self.shut_sockets();
    }
}
