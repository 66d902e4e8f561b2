//! What a night asks of the world.

use crate::bisect::{self, Conclusion, Ending, Named};
use crate::error::Result;
use crate::record::check::{Evidence, Standing};
use crate::record::watch::{Bisection, KnownCulprit, NightRun, Revision, State};

/// A repository and real machines, or a model of them. It keeps the budget.
pub trait NightBackend {
    /// The inner error is why the revision gives no kernel.
    fn build(&mut self, revision: &Revision) -> Result<Result<(), String>>;
    /// A few commits to try in place of a tip that does not build, newest first. None is in the history of `judged`.
    fn fallbacks(&mut self, tip: &Revision, judged: &Revision) -> Result<Vec<Revision>>;
    /// Begins the comparison or takes it further, with one of so many `shares` of the time that is left.
    fn compare(&mut self, old: &Revision, new: &Revision, shares: u32) -> Result<NightRun>;
    /// Begins the bisection or takes it further, with all the time that is left.
    fn search(&mut self, ends: &[Revision; 2], symptom: &Evidence) -> Result<Search>;
    fn has_time(&self) -> bool;
    /// The same change in the history of `tip`, where a rebase may have given it another hash.
    fn find_again(&mut self, culprit: &Revision, tip: &Revision) -> Result<Option<Revision>>;
    /// Whether `tip` comes before `pin` in the history of that.
    fn is_behind(&mut self, tip: &Revision, pin: &Revision) -> Result<bool>;
    /// Whether the source says that `tip` has dropped, reverted or fixed it.
    fn is_undone(&mut self, culprit: &Revision, tip: &Revision) -> Result<bool>;
    /// The next night starts from this state, even if this one is killed.
    fn keep(&mut self, state: &State) -> Result<()>;
}

/// What a bisection's own boots of its two ends showed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ends {
    Differ,
    Alike,
    Unclear,
}

pub struct Search {
    pub ends: Ends,
    pub culprits: Vec<KnownCulprit>,
    /// Whether the budget ended it before it had all its culprits.
    pub is_cut_short: bool,
    /// Why these ends cannot be searched.
    pub refusal: Option<String>,
    pub bisection: Bisection,
}

impl Search {
    pub fn refused(why: String, bisection: Bisection) -> Self {
        Self { ends: Ends::Unclear, culprits: Vec::new(), is_cut_short: false, refusal: Some(why), bisection }
    }

    pub fn of(conclusion: &Conclusion, is_out_of_time: bool, bisection: Bisection) -> Self {
        let revision = |named: &Named, author: Option<String>| Revision {
            commit: named.commit.clone(),
            name: named.name.clone(),
            subject: named.subject.clone(),
            author,
        };
        let culprit = |found: &bisect::Culprit| KnownCulprit {
            revision: revision(&found.revision, found.author.clone()),
            found_as: None,
            parent: revision(&found.parents[0], None),
            side: found.change.side,
            change: found.change.change,
        };
        let ends = match conclusion.outcome {
            Ending::NoRegression => Ends::Alike,
            _ if conclusion.endpoints.is_some() => Ends::Differ,
            _ => Ends::Unclear,
        };
        let is_cut_short = is_out_of_time
            && match conclusion.outcome {
                Ending::Undecided => true,
                Ending::Found => conclusion.remark.is_some(),
                Ending::NoRegression => false,
            };
        Self {
            ends,
            culprits: conclusion.culprits.iter().map(culprit).collect(),
            is_cut_short,
            refusal: None,
            bisection,
        }
    }
}

/// Whether a comparison that has had all its rounds on an earlier night is to be begun anew. A cell that has failed
/// gets no more rounds, and it may have failed by chance.
pub fn is_worth_repeating(readings: &[Evidence]) -> bool {
    let has = |standing: Standing| readings.iter().any(|reading| reading.standing == standing);
    readings.is_empty()
        || readings.iter().any(|it| it.is_of_a_failure() && it.d != 0.0)
        || (has(Standing::Open) && !has(Standing::Worse))
}
