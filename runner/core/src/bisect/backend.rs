//! What the search asks of the world: builds and boots.

use super::signal::Signal;
use crate::error::Error;
use crate::record::Trial;
use crate::record::bisection::{Scope, Side};
use crate::role::Role;

/// Real machines, or a model of them.
pub trait SearchBackend {
    fn build(&mut self, setup: Setup) -> Result<Built, Halt>;
    /// A trial of each, taking turns. A QEMU that broke is never among them.
    fn boot(&mut self, setups: &[Setup], scope: &Scope) -> Result<Vec<Trial>, Halt>;
    fn report(&mut self, progress: SearchProgress);
}

/// The error is why the source gives no kernel.
pub type Built = Result<(), String>;

/// The revision that each role runs. `None` is the matrix's own kernel.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Setup {
    pub client: Option<usize>,
    pub server: Option<usize>,
    /// Set where that side runs a second build, with its code laid out in the way of this number.
    pub layout: Option<(Side, u32)>,
}

impl Setup {
    pub fn of(self, role: Role) -> Option<usize> {
        match role {
            Role::Client => self.client,
            Role::Server => self.server,
        }
    }

    pub fn layout_of(self, role: Role) -> Option<u32> {
        self.layout.filter(|(side, _)| side.roles().contains(&role)).map(|(_, number)| number)
    }

    pub fn revisions(self) -> impl Iterator<Item = usize> {
        self.client.into_iter().chain(self.server)
    }
}

/// The side that is searched, and what the other one runs meanwhile.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Focus {
    pub side: Side,
    pub other: Option<usize>,
}

impl Focus {
    pub fn setup(self, revision: usize) -> Setup {
        let of = |role| if self.side.roles().contains(&role) { Some(revision) } else { self.other };
        Setup { client: of(Role::Client), server: of(Role::Server), layout: None }
    }

    pub fn setups(self, revisions: [usize; 2]) -> [Setup; 2] {
        revisions.map(|revision| self.setup(revision))
    }

    pub fn second_builds(self, revisions: [usize; 2], layout: u32) -> [Setup; 2] {
        self.setups(revisions).map(|setup| Setup { layout: Some((self.side, layout)), ..setup })
    }
}

pub enum SearchProgress<'a> {
    /// The endpoints differ by this `d`.
    Following(&'a Signal, f64),
    Searching(Side),
    Probing {
        revision: usize,
        left: usize,
    },
    Confirming {
        revision: usize,
        against: usize,
    },
    /// On second builds.
    ConfirmingAgain,
    Skipping {
        revision: usize,
        why: &'a str,
    },
    /// A culprit explains only a part of the change.
    SeekingTheRest,
}

/// What ends a search early.
#[derive(Debug)]
pub enum Halt {
    /// With the reason. What was found so far stands.
    Undecided(String),
    /// A kernel that everything is compared with does not work.
    Broken(String),
    Error(Error),
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}
