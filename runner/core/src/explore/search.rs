//! The search in one group of compared cells: run a program on all, and follow each difference that is new.

use super::difference::{Observation, ProgramDifference};
use super::generate::{Generator, MOST_STEPS};
use super::groups::{CellGroup, SearchedPair};
use super::shrink::shrink;
use crate::error::Result;
use crate::listing::{FileCall, Listing, Term};
use crate::record::exploring::{Exploring, ExploringEntry};
use crate::workload::program::{CostKind, Program};
use crate::workload::suspect::{Divergence, Suspect};
use kmatrix_protocol::{Expectation, LONGEST, Verb, is_errno};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

/// A difference must come again so often before it is shrunk, and once more afterwards.
const REPEATS: usize = 2;
/// Gains are only listed, so they get at most this share of the runs.
const SHARE_OF_GAINS: f64 = 0.1;
/// A shrinking that is under way may go so far past the budget.
const OVERTIME: Duration = Duration::from_secs(20);

/// So many of the programs that reach a changed function are kept for changing.
const TRIES_AT_A_CHANGE: u32 = 30;

/// Booted cells that run what they are given.
pub trait Lab {
    /// In each of these cells, on a fresh mount and in a fresh folder. The server then runs the `survey` there.
    fn observe(&mut self, cells: &[usize], listing: &Listing, survey: &Listing) -> Result<Vec<Observation>>;
    /// The same, with the cell's server running the program itself, and no NFS.
    fn observe_locally(&mut self, cell: usize, listing: &Listing) -> Result<Observation>;
    /// By this command. It is `None` once a cell has failed to boot, and the search cannot go on.
    fn time_spent(&self) -> Option<Duration>;
    fn keep(&mut self, entry: &ExploringEntry) -> Result<()>;
}

/// A pair, turned so that its cell is the one that may be worse.
#[derive(Clone, Copy)]
struct Angle {
    pair: SearchedPair,
    is_gain: bool,
}

pub struct ProgramSearch<'a> {
    lab: &'a mut dyn Lab,
    group: &'a CellGroup,
    asked: &'a Exploring,
    /// The totals so far.
    progress: ExploringEntry,
    earlier: Duration,
    budget: Duration,
    runs_for_gains: u64,
    corpus: Vec<Listing>,
    /// How many programs have been seen to reach each function.
    reached: BTreeMap<String, u32>,
    suspects: Vec<Suspect>,
    /// What each cell shows of a program with no step.
    overheads: BTreeMap<usize, Observation>,
}

/// Steps that look at each path which the program names.
fn survey_of(listing: &Listing) -> Listing {
    let paths = BTreeSet::from_iter(listing.calls.iter().flat_map(FileCall::paths));
    let steps = |path: &str| {
        format!(
            "stat {path} STATX_BASIC_STATS => any; read {path} 0 {LONGEST} => any; list {path} NOTHING => any;"
        )
    };
    String::from_iter(paths.into_iter().map(steps)).parse().unwrap_or_default()
}

impl Angle {
    fn cells(self) -> [usize; 2] {
        let [old, new] = self.pair.cells.before_and_after();
        if self.is_gain { [new, old] } else { [old, new] }
    }
}

impl<'a> ProgramSearch<'a> {
    /// `past` has the entries of earlier commands. `budget` is this search's share of the time.
    pub fn new(
        lab: &'a mut dyn Lab,
        (search, group): (usize, &'a CellGroup),
        (asked, past): (&'a Exploring, &[ExploringEntry]),
        budget: Duration,
    ) -> Self {
        let past = Vec::from_iter(past.iter().filter(|entry| entry.search == search));
        let last = past.last().map(|it| (*it).clone()).unwrap_or_default();
        let reached = past.iter().flat_map(|entry| &entry.reached);
        let corpus = asked.kept.corpus.iter().chain(reached.clone().map(|(text, _)| text));
        Self {
            lab,
            group,
            asked,
            earlier: Duration::try_from_secs_f64(last.seconds).unwrap_or_default(),
            progress: ExploringEntry { search, suspect: None, reached: None, ..last },
            budget,
            runs_for_gains: 0,
            corpus: corpus.filter_map(|text| text.parse().ok()).collect(),
            reached: reached.flat_map(|(_, functions)| functions).map(|name| (name.clone(), 1)).collect(),
            suspects: past.iter().filter_map(|entry| entry.suspect.clone()).collect(),
            overheads: BTreeMap::new(),
        }
    }

    fn has_time(&self, overtime: Duration) -> bool {
        self.lab.time_spent().is_some_and(|spent| self.earlier + spent < self.budget + overtime)
    }

    /// Each program has dice of its own, so a resumed search does not begin with the same ones again.
    pub fn run(mut self) -> Result<()> {
        if self.has_time(Duration::ZERO) {
            let (cells, nothing) = (&self.group.cells, Listing::default());
            self.overheads = cells.iter().copied().zip(self.observe(cells, &nothing)?).collect();
        }
        while self.has_time(Duration::ZERO) {
            let own = (self.progress.search as u64) << 40 ^ self.progress.programs;
            let dice = self.asked.seed.wrapping_mul(0x9e37_79b9_7f4a_7c15) ^ own;
            let listing = Generator::new(dice, &self.group.mount_options).next(&self.corpus);
            self.try_program(&listing)?;
        }
        self.keep(None, None)
    }

    fn keep(&mut self, suspect: Option<Suspect>, reached: Option<(String, BTreeSet<String>)>) -> Result<()> {
        self.suspects.extend(suspect.clone());
        let seconds = (self.earlier + self.lab.time_spent().unwrap_or_default()).as_secs_f64();
        self.lab.keep(&ExploringEntry { seconds, suspect, reached, ..self.progress.clone() })
    }

    fn observe(&mut self, cells: &[usize], listing: &Listing) -> Result<Vec<Observation>> {
        self.progress.runs += cells.len() as u64;
        self.lab.observe(cells, listing, &survey_of(listing))
    }

    fn try_program(&mut self, listing: &Listing) -> Result<()> {
        let CellGroup { cells, pairs, .. } = self.group;
        let seen = BTreeMap::from_iter(cells.iter().copied().zip(self.observe(cells, listing)?));
        self.progress.programs += u64::from(self.lab.time_spent().is_some());
        // A cell names a function only once, so those of the mount go with the first program.
        let of_mount =
            BTreeSet::from_iter(self.overheads.values_mut().flat_map(|it| std::mem::take(&mut it.functions)));
        self.steer(listing, seen.values().flat_map(|it| &it.functions).chain(&of_mount).collect())?;
        for (is_gain, pair) in
            [false, true].into_iter().flat_map(|it| pairs.iter().map(move |pair| (it, *pair)))
        {
            let (angle, runs_before) = (Angle { pair, is_gain }, self.progress.runs);
            let has_room = !is_gain || (self.runs_for_gains as f64) < SHARE_OF_GAINS * runs_before as f64;
            if let Some(difference) = self.difference(angle, angle.cells().map(|cell| &seen[&cell]), listing)
                && has_room
                && self.has_time(Duration::ZERO)
                && !self.is_known(angle, &difference, listing)
            {
                self.follow(angle, listing.clone(), difference)?;
                self.runs_for_gains += if is_gain { self.progress.runs - runs_before } else { 0 };
            }
        }
        Ok(())
    }

    fn difference(
        &self,
        angle: Angle,
        [better, worse]: [&Observation; 2],
        listing: &Listing,
    ) -> Option<ProgramDifference> {
        worse.less_overhead(angle.cells().map(|cell| &self.overheads[&cell])).worse_than(better, listing)
    }

    /// Later programs are made from those that reach a new function, or one of the changed ones that few others reach.
    fn steer(&mut self, listing: &Listing, functions: BTreeSet<&String>) -> Result<()> {
        let (mut new, mut is_on_target) = (BTreeSet::new(), false);
        for function in functions {
            let count = self.reached.entry(function.clone()).or_default();
            new.extend((*count == 0).then(|| function.clone()));
            is_on_target |= *count < TRIES_AT_A_CHANGE && self.asked.changed.contains(function);
            *count += 1;
        }
        self.corpus.extend((is_on_target || !new.is_empty()).then(|| listing.clone()));
        if new.is_empty() { Ok(()) } else { self.keep(None, Some((listing.to_string(), new))) }
    }

    /// One cause shows in dozens of programs. It is taken for a known one if the program has that one's kind of step.
    fn is_known(&self, angle: Angle, difference: &ProgramDifference, listing: &Listing) -> bool {
        let steps = difference.step.and_then(|step| listing.calls.get(step..=step)).unwrap_or(&listing.calls);
        self.suspects.iter().any(|known| {
            (known.is_gain, known.side) == (angle.is_gain, angle.pair.side)
                && known.divergence.is_like(&difference.divergence)
                && steps.iter().any(|call| call.verb.form().family == known.verb.1)
        })
    }

    /// The difference, if the program shows one like this, with the run that was the better.
    fn look(
        &mut self,
        angle: Angle,
        listing: &Listing,
        like: &Divergence,
    ) -> Result<Option<(ProgramDifference, Observation)>> {
        let mut seen = self.observe(&angle.cells(), listing)?;
        let difference =
            self.difference(angle, [&seen[0], &seen[1]], listing).filter(|it| it.divergence.is_like(like));
        Ok(difference.map(|it| (it, seen.swap_remove(0))))
    }

    fn follow(
        &mut self,
        angle: Angle,
        listing: Listing,
        ProgramDifference { divergence, .. }: ProgramDifference,
    ) -> Result<()> {
        for _ in 0..REPEATS {
            if !self.has_time(OVERTIME) || self.look(angle, &listing, &divergence)?.is_none() {
                return Ok(());
            }
        }
        let mut listing = shrink(listing, |simpler| match self.has_time(OVERTIME) {
            true => Ok(Some(self.look(angle, simpler, &divergence)?.is_some())),
            false => Ok(None),
        })?;
        let Some(mut last) = self.look(angle, &listing, &divergence)? else { return Ok(()) };
        if let Some(in_survey) = last.0.step.and_then(|step| step.checked_sub(listing.calls.len())) {
            listing = with_look_at_what_is_left(listing, in_survey);
            let seen = self.look(angle, &listing, &divergence)?;
            let Some(seen) = seen.filter(|(it, _)| it.step < Some(listing.calls.len())) else {
                return Ok(());
            };
            last = seen;
        }
        let (difference, better) = last;
        if difference.is_worth_telling() && self.is_right(angle, &listing, &difference, &better)? {
            let suspect = self.suspect(angle, listing, difference, &better);
            self.keep(Some(suspect), None)?;
        }
        Ok(())
    }

    /// Of two results, the one that the server's own file system gives is the right one.
    fn is_right(
        &mut self,
        angle: Angle,
        listing: &Listing,
        difference: &ProgramDifference,
        better: &Observation,
    ) -> Result<bool> {
        let Some(step) = difference.step else { return Ok(true) };
        let local = self.lab.observe_locally(angle.cells()[0], listing)?;
        Ok(local.results.get(step) == better.results.get(step))
    }

    fn suspect(
        &self,
        angle: Angle,
        mut listing: Listing,
        difference: ProgramDifference,
        better: &Observation,
    ) -> Suspect {
        listing.calls.truncate(difference.step.map_or(MOST_STEPS, |step| step + 1));
        for (place, (call, result)) in listing.calls.iter_mut().zip(&better.results).enumerate() {
            call.expected = match &difference.divergence {
                Divergence::Data if difference.step == Some(place) => Expectation::Exactly(result.clone()),
                _ if is_errno(result) => Expectation::Anything,
                _ => Expectation::Success,
            };
        }
        let figure =
            if let Divergence::Costs(kind, _) = difference.divergence { kind } else { CostKind::Calls };
        let is_telling = |verb: &Verb| *verb != Verb::Close;
        let verb = listing.calls.iter().map(|call| call.verb).rfind(is_telling).unwrap_or(Verb::Close).form();
        Suspect {
            divergence: difference.divergence,
            is_gain: angle.is_gain,
            side: angle.pair.side,
            verb: (verb.name.into(), verb.family),
            program: Program {
                steps: listing.lines(),
                figure: Some(figure),
                only_on: Some(self.group.version.into()),
            },
            figures: difference.figures,
        }
    }
}

/// The program, and then steps with which a client sees what this step of the survey saw on the server.
fn with_look_at_what_is_left(mut listing: Listing, in_survey: usize) -> Listing {
    let look = survey_of(&listing).calls.swap_remove(in_survey);
    let close = FileCall::new(Verb::Close, Vec::from_iter(look.paths().map(|path| Term::Name(path.into()))));
    listing.calls.extend([close, FileCall::new(Verb::DropCaches, Vec::new()), look]);
    listing.calls.iter_mut().for_each(|call| call.expected = Expectation::Anything);
    listing
}
