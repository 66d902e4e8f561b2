//! What a history's journal comes to, and what can be asked of its records.

use crate::error::{Error, Result};
use crate::record::check::{Evidence, Standing, Topic};
use crate::record::watch::{HistoryEntry, Night, NightRun, Regression, Revision, Stage, State};
use crate::text::citation;

#[derive(Debug, Default)]
pub struct Past {
    /// `None` until a tip has been pinned.
    pub state: Option<State>,
    pub nights: Vec<Night>,
    /// The numbers of the regressions that the user has accepted.
    pub accepted: Vec<u32>,
}

impl Past {
    pub fn add(&mut self, entry: HistoryEntry) {
        match entry {
            HistoryEntry::State(state) => self.state = Some(*state),
            HistoryEntry::Night { night, state } => {
                self.nights.push(*night);
                self.state = state.map(|state| *state);
            }
            HistoryEntry::Accepted { numbers, state, .. } => {
                self.accepted.extend(numbers);
                self.state = Some(*state);
            }
        }
    }

    /// The last revision that got all the rounds it needed, with its night.
    pub fn last_judged(&self) -> Option<(&Revision, &Night)> {
        self.nights
            .iter()
            .rev()
            .find_map(|night| Some((night.tested.as_ref().filter(|_| night.is_complete)?, night)))
    }

    fn last_tested(&self) -> Option<(&Revision, &Night)> {
        self.nights.iter().rev().find_map(|night| Some((night.tested.as_ref()?, night)))
    }

    /// Whether it is the last revision that was tested, and needs no more rounds.
    pub(super) fn has_judged(&self, tip: &Revision) -> bool {
        self.last_tested().is_some_and(|(tested, night)| night.is_complete && tested.is(tip))
    }

    /// Whether it is the culprit of a regression that the user has accepted.
    pub(super) fn has_accepted(&self, revision: &Revision) -> bool {
        let told = self.nights.iter().flat_map(|night| &night.news).map(|(_, it)| it);
        let mut accepted = told.filter(|it| it.number.is_some_and(|number| self.accepted.contains(&number)));
        accepted.any(|it| it.is_caused_by(revision))
    }

    /// The state once the user has taken a regression as it is, and the numbers of those that this closes.
    /// `typed` is a regression's number or id, the start of its culprit's hash, or `all`.
    pub fn accepting(&self, typed: &str) -> Result<(State, Vec<u32>)> {
        let (Some(mut state), Some((tested, _))) = (self.state.clone(), self.last_tested()) else {
            return Err(Error::Input("--accept: the history has no pin yet".into()));
        };
        if typed == "all" {
            let numbers = state.regressions.iter().filter_map(|it| it.number).collect();
            let pin = tested.clone();
            return Ok((State { pin, reference: None, regressions: Vec::new(), told: state.told }, numbers));
        }
        let meant =
            Vec::from_iter((0..state.regressions.len()).filter(|at| state.regressions[*at].is_named(typed)));
        let [at] = meant[..] else {
            let told = state.open().filter_map(|it| Some((it.number?, it.culprit.as_ref())));
            let each = told.map(|(number, culprit)| match culprit {
                Some(culprit) => format!("{number} or {}, ", culprit.revision.name),
                None => format!("{number}, "),
            });
            let choices = String::from_iter(each);
            return Err(Error::Input(format!(
                "--accept: `{typed}` does not name one open regression; the choices are: {choices}all"
            )));
        };
        let accepted = state.regressions.remove(at);
        // A later tip may be the pin already, and the pin never goes back.
        let is_pin = |night: &&Night| night.tested.as_ref().is_some_and(|tested| tested.is(&state.pin));
        if self.nights.iter().rfind(is_pin).is_none_or(|night| night.number < accepted.night) {
            state.pin = accepted.tip;
        }
        state.drop_idle_reference();
        Ok((state, Vec::from_iter(accepted.number)))
    }
}

impl Revision {
    pub fn is(&self, other: &Self) -> bool {
        self.commit == other.commit
    }

    pub fn cited(&self) -> String {
        citation(&self.name, &self.subject)
    }
}

impl State {
    /// The regressions that fresh boots have confirmed, and that are still there.
    pub fn open(&self) -> impl Iterator<Item = &Regression> {
        self.regressions.iter().filter(|it| it.is_open())
    }

    /// Those that are new, and that fresh boots have yet to confirm.
    pub fn suspected(&self) -> impl Iterator<Item = &Regression> {
        self.regressions.iter().filter(|it| it.stage == Stage::Suspected && !it.may_be_known)
    }

    pub(super) fn drop_idle_reference(&mut self) {
        if self.open().next().is_none() {
            self.reference = None;
        }
    }

    /// All that a later night may have to build.
    pub fn revisions(&self) -> impl Iterator<Item = &Revision> {
        let of_regressions = self.regressions.iter().flat_map(|it| {
            let culprit = it.culprit.iter().flat_map(|culprit| [&culprit.revision, &culprit.parent]);
            [&it.tip, &it.baseline].into_iter().chain(&it.ends).chain(culprit)
        });
        std::iter::once(&self.pin).chain(&self.reference).chain(of_regressions)
    }
}

impl Regression {
    /// Whether it is confirmed, and not one that may yet turn out to be known.
    pub(super) fn is_open(&self) -> bool {
        !matches!(self.stage, Stage::Suspected | Stage::Gone) && !self.may_be_known
    }

    pub(super) fn is_caused_by(&self, revision: &Revision) -> bool {
        self.culprit
            .iter()
            .any(|it| it.revision.is(revision) || it.found_as.as_ref() == Some(&revision.commit))
    }

    /// A suspicion that these symptoms have another cause between the same ends.
    pub(super) fn leaving(&self, symptoms: Vec<Evidence>) -> Self {
        Self {
            number: None,
            stage: Stage::Suspected,
            symptoms,
            may_be_known: true,
            bisection: None,
            culprit: None,
            is_culprit_told: false,
            ..self.clone()
        }
    }

    pub fn is_being_searched(&self) -> bool {
        self.stage < Stage::Settled
    }

    pub fn symptom(&self, topic: &Topic) -> Option<&Evidence> {
        self.symptoms.iter().find(|symptom| symptom.topic == *topic)
    }

    pub(super) fn add_symptoms(&mut self, readings: impl IntoIterator<Item = Evidence>) {
        for reading in readings {
            if self.symptom(&reading.topic).is_none() {
                self.symptoms.push(reading);
            }
        }
    }

    fn is_named(&self, typed: &str) -> bool {
        let is_hash = |hash: &String| typed.len() >= 4 && hash.starts_with(typed);
        let is_culprit = self.culprit.iter().any(|it| {
            it.revision.name == typed || is_hash(&it.revision.commit) || it.found_as.iter().any(is_hash)
        });
        let has_id = self.symptoms.iter().any(|symptom| symptom.id() == typed);
        self.number.is_some_and(|number| is_culprit || has_id || number.to_string() == typed)
    }
}

impl NightRun {
    pub fn reading(&self, topic: &Topic) -> Option<&Evidence> {
        self.readings.iter().find(|reading| reading.topic == *topic)
    }

    /// A failure has a reading only where it shows. A metric that has none was not measured.
    pub(super) fn standing(&self, topic: &Topic) -> Standing {
        match (self.reading(topic), topic) {
            (Some(reading), _) => reading.standing,
            (None, Topic::Failure { .. } | Topic::Case { .. }) => Standing::Clear,
            (None, Topic::Metric { .. }) => Standing::Open,
        }
    }

    pub fn with(&self, standing: Standing) -> impl Iterator<Item = &Evidence> {
        self.readings.iter().filter(move |reading| reading.standing == standing)
    }
}
