//! What all long work is handed: a place to report its progress, and the word that it is to stop.
//!
//! Work only sends events. What is shown of them is up to whoever made the context.

use crate::logging;
use crate::runtime::{self, block_on};
use kmatrix_core::error::{Blame, Error, Result};
use std::fs::{File, TryLockError};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

/// Long enough for another runner to build a distribution's config on a laptop.
const LOCK_LIMIT_HOURS: u64 = 6;
/// A shorter wait for a lock is not worth a note.
const QUIET_WAIT: Duration = Duration::from_secs(2);
/// What a shell reports for a program that SIGINT ended.
const EXIT_INTERRUPTED: i32 = 130;

#[derive(Debug, Clone)]
pub enum Event {
    Note(String),
    Warning(String),
    /// How each of a run's questions stands. These lines take the place of the last such.
    Standing(Vec<String>),
    /// A long piece of work starts. Several may be under way at once.
    Began {
        task: TaskId,
        what: String,
        extent: Extent,
    },
    Advanced {
        task: TaskId,
        done: u64,
        doing: String,
    },
    Ended {
        task: TaskId,
    },
}

/// How much a task has to do.
#[derive(Debug, Clone, Copy)]
pub enum Extent {
    Bytes(u64),
    Steps(u64),
    Unknown,
}

/// A task that began later has a greater id.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TaskId(u64);

type Listener = Arc<dyn Fn(Event) + Send + Sync>;

#[derive(Clone)]
pub struct Context {
    listener: Listener,
    cancellation: CancellationToken,
}

impl Context {
    pub fn new(listener: impl Fn(Event) + Send + Sync + 'static) -> Self {
        Self { listener: Arc::new(listener), cancellation: CancellationToken::new() }
    }

    /// A context whose events nobody hears.
    pub fn silent() -> Self {
        Self::new(|_| {})
    }

    /// For clearing up: it sends the same events, and is not cancelled along with this one.
    pub fn uncancellable(&self) -> Self {
        Self { listener: self.listener.clone(), cancellation: CancellationToken::new() }
    }

    /// For a part of the work: it is cancelled along with this one, and can be cancelled alone.
    pub fn child(&self) -> Self {
        Self { listener: self.listener.clone(), cancellation: self.cancellation.child_token() }
    }

    /// For the many small steps of one task: only their notes and warnings get through.
    pub fn without_tasks(&self) -> Self {
        let listener = self.listener.clone();
        let filter = move |event| {
            if let Event::Note(_) | Event::Warning(_) = event {
                listener(event);
            }
        };
        Self { listener: Arc::new(filter), cancellation: self.cancellation.clone() }
    }

    /// From now on the first SIGINT, SIGTERM or SIGHUP cancels this context, and a second ends the process.
    pub fn cancel_on_signals(&self) -> Result<()> {
        let mut kinds = vec![SignalKind::interrupt(), SignalKind::terminate()];
        // Under nohup, a hang-up is meant to be ignored.
        if !is_ignored(libc::SIGHUP) {
            kinds.push(SignalKind::hangup());
        }
        let signals_seen = Arc::new(AtomicU64::new(0));
        let _in_runtime = runtime::handle().enter();
        for kind in kinds {
            let mut arrivals = signal(kind).or_host("cannot handle signals")?;
            let (context, signals_seen) = (self.clone(), signals_seen.clone());
            tokio::spawn(async move {
                while arrivals.recv().await.is_some() {
                    if signals_seen.fetch_add(1, Ordering::Relaxed) > 0 {
                        std::process::exit(EXIT_INTERRUPTED);
                    }
                    context.cancel();
                }
            });
        }
        Ok(())
    }

    pub fn cancel(&self) {
        self.cancellation.cancel();
    }

    /// Fails with [`Error::Interrupted`] once the context is cancelled.
    pub fn check(&self) -> Result<()> {
        if self.cancellation.is_cancelled() { Err(Error::Interrupted) } else { Ok(()) }
    }

    pub async fn cancelled(&self) {
        self.cancellation.cancelled().await;
    }

    /// Awaits `future`, or drops it and fails with [`Error::Interrupted`] if the context is cancelled first.
    pub async fn unless_cancelled<F: Future>(&self, future: F) -> Result<F::Output> {
        self.cancellation.run_until_cancelled(future).await.ok_or(Error::Interrupted)
    }

    pub async fn sleep(&self, duration: Duration) -> Result<()> {
        self.unless_cancelled(tokio::time::sleep(duration)).await
    }

    pub fn note(&self, text: impl Into<String>) {
        let text = text.into();
        tracing::debug!(target: logging::SHOWN, "{text}");
        (self.listener)(Event::Note(text));
    }

    pub fn warn(&self, text: impl Into<String>) {
        let text = text.into();
        tracing::debug!(target: logging::SHOWN, "warning: {text}");
        (self.listener)(Event::Warning(text));
    }

    pub fn show_standing(&self, lines: Vec<String>) {
        lines.iter().for_each(|line| tracing::debug!(target: logging::SHOWN, "{line}"));
        (self.listener)(Event::Standing(lines));
    }

    pub fn begin(&self, what: impl Into<String>, extent: Extent) -> Task {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let (id, what) = (TaskId(NEXT_ID.fetch_add(1, Ordering::Relaxed)), what.into());
        tracing::debug!(target: logging::SHOWN, "{what}");
        (self.listener)(Event::Began { task: id, what, extent });
        Task { id, listener: self.listener.clone() }
    }

    /// Takes the exclusive lock on `file`. `what` names the thing that the lock stands for.
    pub fn lock(&self, file: &File, what: &str) -> Result<()> {
        self.wait_for_lock(what, || Ok(is_taken(file.try_lock(), what)?.then_some(())))
    }

    /// As [`Self::lock`], but other holders of the shared lock are not in the way.
    pub fn lock_shared(&self, file: &File, what: &str) -> Result<()> {
        self.wait_for_lock(what, || Ok(is_taken(file.try_lock_shared(), what)?.then_some(())))
    }

    /// Repeats `attempt` until it gives something. A blocking `flock` could have no deadline, and could not
    /// be cancelled.
    pub fn wait_for_lock<T>(&self, what: &str, mut attempt: impl FnMut() -> Result<Option<T>>) -> Result<T> {
        let start = Instant::now();
        let mut has_told = false;
        loop {
            if let Some(done) = attempt()? {
                return Ok(done);
            }
            if start.elapsed() > Duration::from_secs(LOCK_LIMIT_HOURS * 3600) {
                let why = format!("another kmatrix has held {what} for {LOCK_LIMIT_HOURS} hours");
                return Err(Error::Host(why));
            }
            if start.elapsed() > QUIET_WAIT && !has_told {
                self.note(format!("waiting for another kmatrix to finish with {what}"));
                has_told = true;
            }
            // With equal pauses, two runners could stay in each other's way.
            block_on(self.sleep(Duration::from_millis(fastrand::u64(10..100))))?;
        }
    }
}

/// Whether a `try_lock` got the lock on `what`.
pub fn is_taken(attempt: Result<(), TryLockError>, what: &str) -> Result<bool> {
    match attempt {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => Err(error).or_host(format_args!("cannot lock {what}")),
    }
}

fn is_ignored(signal: libc::c_int) -> bool {
    // SAFETY: all zeros is a valid sigaction, and with no new action the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &raw mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}

/// A long piece of work, which ends when this is dropped.
pub struct Task {
    id: TaskId,
    listener: Listener,
}

impl Task {
    pub fn advance(&self, done: u64, doing: impl Into<String>) {
        (self.listener)(Event::Advanced { task: self.id, done, doing: doing.into() });
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        (self.listener)(Event::Ended { task: self.id });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::sync::mpsc;

    fn recorded() -> (Context, mpsc::Receiver<Event>) {
        let (sender, events) = mpsc::channel();
        (Context::new(move |event| _ = sender.send(event)), events)
    }

    #[test]
    fn cancelling_reaches_a_child_and_spares_the_clearing_up() {
        let context = Context::silent();
        context.child().cancel();
        assert!(context.check().is_ok());

        let (child, clearing_up) = (context.child(), context.uncancellable());
        context.cancel();
        assert!(matches!(block_on(child.sleep(Duration::from_secs(60))), Err(Error::Interrupted)));
        assert!(block_on(clearing_up.sleep(Duration::ZERO)).is_ok());
    }

    #[test]
    fn tasks_that_overlap_are_told_apart() {
        let (context, events) = recorded();
        let (first, second) = (context.begin("a", Extent::Unknown), context.begin("b", Extent::Unknown));
        let (first_id, second_id) = (first.id, second.id);
        drop(first);
        second.advance(1, "");
        assert!(first_id < second_id);
        assert!(matches!(
            events.try_iter().collect::<Vec<_>>()[2..],
            [Event::Ended { task: ended }, Event::Advanced { task: advanced, .. }]
                if ended == first_id && advanced == second_id
        ));
    }

    #[test]
    fn context_without_tasks_still_warns() {
        let (context, events) = recorded();
        drop(context.without_tasks().begin("a", Extent::Unknown));
        context.without_tasks().warn("b");
        assert!(matches!(events.try_iter().collect::<Vec<_>>()[..], [Event::Warning(_)]));
    }

    #[test]
    fn wait_for_a_lock_can_be_cancelled_and_a_free_lock_is_taken() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let (holder, waiter, context) = (file.reopen().unwrap(), file.reopen().unwrap(), Context::silent());
        context.lock(&holder, "it").unwrap();
        context.cancel();
        assert!(matches!(context.lock(&waiter, "it"), Err(Error::Interrupted)));
        holder.unlock().unwrap();
        assert!(context.lock(&waiter, "it").is_ok());
    }
}
