//! The one stream by which the engine tells what it is doing. Only its consumers print.

#[derive(Debug, Clone)]
pub enum Event {
    Note(String),
    Warning(String),
    /// A long piece of work starts. There is one at a time.
    Began {
        what: String,
        extent: Extent,
    },
    Advanced {
        done: u64,
        doing: String,
    },
    Ended,
    /// A round's trials are in the run folder, and there may be `more` to come.
    RoundStored {
        round: u32,
        more: bool,
    },
}

#[derive(Debug, Clone, Copy)]
pub enum Extent {
    Bytes(u64),
    Steps(u64),
    Unknown,
}

pub type Sink<'a> = &'a (dyn Fn(Event) + Sync);

/// Sends `Began` when made and `Ended` when dropped.
pub struct Task<'a>(Sink<'a>);

impl<'a> Task<'a> {
    pub fn begin(events: Sink<'a>, what: impl Into<String>, extent: Extent) -> Self {
        events(Event::Began { what: what.into(), extent });
        Self(events)
    }

    pub fn advance(&self, done: u64, doing: impl Into<String>) {
        (self.0)(Event::Advanced { done, doing: doing.into() });
    }
}

impl Drop for Task<'_> {
    fn drop(&mut self) {
        (self.0)(Event::Ended);
    }
}
