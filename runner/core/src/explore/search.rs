//! The search in one group of compared cells: run a program on all, and follow each difference that is new.

use super::difference::{Observation, ProgramDifference};
use super::generate::{Generator, MOST_STEPS, is_slow};
use super::groups::{CellGroup, SearchedPair};
use super::shrink::shrink;
use crate::error::Result;
use crate::listing::{FileCall, Listing, Term};
use crate::record::exploring::{Exploring, ExploringEntry};
use crate::role::Role;
use crate::workload::program::{CostKind, Program};
use crate::workload::suspect::{Divergence, Suspect, ratio};
use kmatrix_protocol::{Expectation, Verb, is_errno};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

/// A known cause is followed again in a program whose ratio is so many times that of its suspect.
const FAR_WORSE: f64 = 3.0;
/// Gains are only listed, so they get at most this share of the runs.
const SHARE_OF_GAINS: f64 = 0.1;
/// A shrinking that is under way may go so far past the budget.
const OVERTIME: Duration = Duration::from_secs(20);

/// So many of the programs that reach a changed function are kept for changing.
const TRIES_AT_A_CHANGE: u32 = 30;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scrutiny {
    /// The last program's mount may serve again, and nobody looks at the files.
    CostsOnly,
    /// The programs get a fresh mount, and the server then runs each one's survey on what it left.
    Whole,
}

/// Booted cells that run what they are given.
pub trait Lab {
    /// Runs each program in a fresh folder in each of these cells. It gives a list for each cell.
    fn observe(
        &mut self,
        cells: &[usize],
        programs: &[Listing],
        scrutiny: Scrutiny,
    ) -> Result<Vec<Vec<Observation>>>;
    /// The same, with the cell's server running the program itself, and no NFS.
    fn observe_locally(&mut self, cell: usize, listing: &Listing) -> Result<Observation>;
    /// By this command. It is `None` once a cell has failed to boot, and the search cannot go on.
    fn time_spent(&self) -> Option<Duration>;
    fn keep(&mut self, entry: &ExploringEntry) -> Result<()>;
    /// Those that any search of the run has kept.
    fn suspects(&self) -> Vec<Suspect>;
}

/// A pair, turned so that its cell is the one that may be worse.
#[derive(Clone, Copy)]
struct Angle {
    pair: SearchedPair,
    is_gain: bool,
}

/// What a program must go on showing while it is shrunk.
struct Trail {
    angle: Angle,
    like: Divergence,
    least_ratio: f64,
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
    /// What each cell shows of a program with no step.
    overheads: BTreeMap<usize, Observation>,
}

impl Trail {
    fn is_shown_by(&self, difference: &ProgramDifference) -> bool {
        difference.divergence.is_like(&self.like) && ratio(difference.figures) >= self.least_ratio
    }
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
            overheads: BTreeMap::new(),
        }
    }

    fn has_time(&self, overtime: Duration) -> bool {
        self.lab.time_spent().is_some_and(|spent| self.earlier + spent < self.budget + overtime)
    }

    /// A resumed search has other dice, so that it does not begin with the same programs again.
    pub fn run(mut self) -> Result<()> {
        let cells = &self.group.cells;
        if self.has_time(Duration::ZERO) {
            let seen = self.observe(cells, &[Listing::default()], Scrutiny::Whole)?;
            self.overheads = cells.iter().copied().zip(seen.into_iter().flatten()).collect();
        }
        let own = (self.progress.search as u64) << 40 ^ self.progress.programs;
        let dice = self.asked.seed.wrapping_mul(0x9e37_79b9_7f4a_7c15) ^ own;
        let mut generator = Generator::new(dice, &self.group.mount_options);
        let mut diagonals = self.group.diagonals();
        while self.has_time(Duration::ZERO) {
            let batch = generator.batch(&self.corpus, self.group.has_xfs);
            for (listing, seen) in batch.iter().zip(self.screen(&batch, diagonals)?) {
                self.examine(listing, &seen)?;
            }
            diagonals.iter_mut().for_each(|it| it.reverse());
        }
        self.keep(None, None)
    }

    /// Runs a batch on the first diagonal, and on the second those programs that differ there or come only once. It gives
    /// each program's runs by cell.
    fn screen(
        &mut self,
        batch: &[Listing],
        diagonals: Option<[[usize; 2]; 2]>,
    ) -> Result<Vec<BTreeMap<usize, Observation>>> {
        let (mut seen, group) = (vec![BTreeMap::new(); batch.len()], self.group);
        let (mut wanted, all) = (Vec::from_iter(0..batch.len()), [&group.cells[..]]);
        for cells in diagonals.as_ref().map_or(all.into(), |it| vec![&it[0][..], &it[1]]) {
            let programs = Vec::from_iter(wanted.iter().map(|place| batch[*place].clone()));
            if programs.is_empty() {
                break;
            }
            for (cell, runs) in cells.iter().zip(self.observe(cells, &programs, Scrutiny::Whole)?) {
                wanted.iter().zip(runs).for_each(|(place, run)| _ = seen[*place].insert(*cell, run));
            }
            wanted.retain(|place| {
                let (listing, runs) = (&batch[*place], &seen[*place]);
                is_slow(listing) || !runs[&cells[0]].is_like(&runs[&cells[1]], listing)
            });
        }
        Ok(seen)
    }

    fn keep(&mut self, suspect: Option<Suspect>, reached: Option<(String, BTreeSet<String>)>) -> Result<()> {
        let seconds = (self.earlier + self.lab.time_spent().unwrap_or_default()).as_secs_f64();
        self.lab.keep(&ExploringEntry { seconds, suspect, reached, ..self.progress.clone() })
    }

    fn observe(
        &mut self,
        cells: &[usize],
        programs: &[Listing],
        scrutiny: Scrutiny,
    ) -> Result<Vec<Vec<Observation>>> {
        self.progress.runs += (cells.len() * programs.len()) as u64;
        self.lab.observe(cells, programs, scrutiny)
    }

    /// Follows each new difference among the cells' runs of a program.
    fn examine(&mut self, listing: &Listing, seen: &BTreeMap<usize, Observation>) -> Result<()> {
        let pairs = if seen.len() == self.group.cells.len() { &self.group.pairs[..] } else { &[] };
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
                // Each further run of a slow program takes the time of dozens of new ones.
                && (!is_slow(listing) || (!is_gain && difference.is_worth_telling()))
                && self.has_time(if is_gain { Duration::ZERO } else { OVERTIME / 2 })
                && let Some(trail) = self.trail(angle, &difference, listing)
            {
                self.follow(&trail, listing.clone(), (difference, seen[&angle.cells()[0]].clone()))?;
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
        let net = worse.less_overhead(angle.cells().map(|cell| &self.overheads[&cell]));
        // It is no loss that a server has begun to offer a feature, and no gain that a client does without one.
        let is_new_feature =
            (angle.pair.side == Role::Server || angle.is_gain) && worse.has_feature_beyond(better);
        net.worse_than(better, listing).filter(|it| !(is_new_feature && it.figures.is_some()))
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

    /// One cause shows in dozens of programs. It is taken for a known one if the program has that one's kind of step,
    /// unless its loss is far worse. There is no trail then.
    fn trail(&self, angle: Angle, difference: &ProgramDifference, listing: &Listing) -> Option<Trail> {
        let steps = difference.step.and_then(|step| listing.calls.get(step..=step)).unwrap_or(&listing.calls);
        let known = self.lab.suspects().into_iter().filter(|known| {
            (known.is_gain, known.side) == (angle.is_gain, angle.pair.side)
                && known.divergence.is_like(&difference.divergence)
                && (steps.iter().any(|call| call.verb.form().family == known.verb.1)
                    || (listing.has_child() && known.program.listing().has_child()))
        });
        let least_ratio = known.map(|it| FAR_WORSE * ratio(it.figures)).fold(0.0, f64::max);
        let trail = Trail { angle, like: difference.divergence.clone(), least_ratio };
        trail.is_shown_by(difference).then_some(trail)
    }

    /// The difference, if the program still shows it, with the run that was the better.
    fn look(
        &mut self,
        trail: &Trail,
        listing: &Listing,
        scrutiny: Scrutiny,
    ) -> Result<Option<(ProgramDifference, Observation)>> {
        let seen = self.observe(&trail.angle.cells(), std::slice::from_ref(listing), scrutiny)?;
        let mut seen = Vec::from_iter(seen.into_iter().flatten());
        let difference = self.difference(trail.angle, [&seen[0], &seen[1]], listing);
        Ok(difference.filter(|it| trail.is_shown_by(it)).map(|it| (it, seen.swap_remove(0))))
    }

    /// A difference that might be chance must come again before it is shrunk, and afterwards.
    fn follow(
        &mut self,
        trail: &Trail,
        listing: Listing,
        mut last: (ProgramDifference, Observation),
    ) -> Result<()> {
        let scrutiny = match trail.like {
            Divergence::Costs(..) => Scrutiny::CostsOnly,
            _ => Scrutiny::Whole,
        };
        if !self.is_right(trail.angle, &listing, &last.0, &last.1)? {
            return Ok(());
        }
        if last.0.may_be_chance() && self.look(trail, &listing, scrutiny)?.is_none() {
            return Ok(());
        }
        let mut listing = shrink(listing, |simpler| match self.has_time(OVERTIME) {
            true => Ok(Some(self.look(trail, simpler, scrutiny)?.map(|seen| last = seen).is_some())),
            false => Ok(None),
        })?;
        if last.0.may_be_chance() {
            let Some(again) = self.look(trail, &listing, Scrutiny::Whole)? else { return Ok(()) };
            last = again;
        }
        if let Some(in_survey) = last.0.step.and_then(|step| step.checked_sub(listing.calls.len())) {
            listing = with_look_at_what_is_left(listing, in_survey);
            let seen = self.look(trail, &listing, Scrutiny::Whole)?;
            let Some(seen) = seen.filter(|(it, _)| it.step < Some(listing.calls.len())) else {
                return Ok(());
            };
            last = seen;
        }
        let (difference, better) = last;
        if difference.is_worth_telling() && self.is_right(trail.angle, &listing, &difference, &better)? {
            let suspect = self.suspect(trail.angle, listing, difference, &better);
            self.keep(Some(suspect), None)?;
        }
        Ok(())
    }

    /// Of two results, the one that the server's own file system gives is the right one. An errno or data is right only
    /// if the other cell's server gives it too, since the file system beneath NFS changes with the kernel as well.
    fn is_right(
        &mut self,
        angle: Angle,
        listing: &Listing,
        difference: &ProgramDifference,
        better: &Observation,
    ) -> Result<bool> {
        let Some((step, result)) = difference.step.and_then(|step| Some((step, better.results.get(step)?)))
        else {
            return Ok(true);
        };
        let needs_both = is_errno(result) || difference.divergence == Divergence::Data;
        for cell in &angle.cells()[..1 + usize::from(needs_both)] {
            if self.lab.observe_locally(*cell, listing)?.results.get(step) != Some(result) {
                return Ok(false);
            }
        }
        Ok(true)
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
                other
                    if difference.step == Some(place) && (*other == Divergence::Data || is_errno(result)) =>
                {
                    Expectation::Exactly(result.clone())
                }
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
    let look = listing.survey().calls.swap_remove(in_survey);
    let close = FileCall::new(Verb::Close, Vec::from_iter(look.paths().map(|path| Term::Name(path.into()))));
    listing.calls.extend([close, FileCall::new(Verb::DropCaches, Vec::new()), look]);
    listing.calls.iter_mut().for_each(|call| call.expected = Expectation::Anything);
    listing
}
