//! From a suspicion to a regression with its culprit, or to nothing.

use super::night::NightWork;
use super::{Ends, Search};
use crate::error::Result;
use crate::record::check::Standing;
use crate::record::watch::{KnownCulprit, Regression, Stage};

impl NightWork<'_> {
    /// Takes every search as far as the budget allows, oldest first.
    pub(super) fn search_on(&mut self) -> Result<()> {
        while let Some(at) = self.state.regressions.iter().position(Regression::is_being_searched)
            && self.backend.has_time()
        {
            match self.state.regressions[at].stage {
                Stage::Explaining => self.explain(at)?,
                _ => self.bisect(at)?,
            }
            self.state.drop_idle_reference();
            self.backend.keep(&self.state)?;
        }
        Ok(())
    }

    /// A bisection begins by pairing its ends on fresh boots. Nothing is told before that, so a false alert takes two
    /// false alarms in a row.
    fn bisect(&mut self, at: usize) -> Result<()> {
        let regression = &mut self.state.regressions[at];
        let Search { ends, culprits, is_cut_short, refusal, bisection } =
            self.backend.search(&regression.ends, &regression.symptoms[0])?;
        if ends == Ends::Differ {
            regression.bisection = Some(bisection);
            if regression.stage == Stage::Suspected && !regression.may_be_known {
                self.state.reference = Some(regression.tip.clone());
            }
            regression.stage = Stage::Searching;
        }
        match regression.stage {
            _ if is_cut_short && culprits.is_empty() => {}
            Stage::Suspected => self.doubt(at, ends, refusal),
            _ => {
                let rest = is_cut_short.then(|| regression.leaving(regression.symptoms[..1].to_vec()));
                self.blame(at, culprits);
                self.state.regressions.extend(rest);
            }
        }
        Ok(())
    }

    /// The first symptom did not show again between these ends.
    fn doubt(&mut self, at: usize, ends: Ends, refusal: Option<String>) {
        let regression = &mut self.state.regressions[at];
        if !regression.ends[0].is(&regression.baseline) {
            regression.ends[0] = regression.baseline.clone();
            return;
        }
        let (symptom, may_be_known) = (regression.symptoms.remove(0), regression.may_be_known);
        if regression.symptoms.is_empty() {
            self.state.regressions.remove(at);
        }
        if !may_be_known {
            // A cell that failed by chance has still to be measured.
            self.has_doubts |= ends == Ends::Unclear || symptom.is_of_a_failure();
            let outcome = match (refusal, ends) {
                (Some(why), _) => format!("it cannot be searched for: {why}"),
                (None, Ends::Alike) => "fresh boots ruled that out".into(),
                (None, _) => "fresh boots neither confirmed that nor ruled it out".into(),
            };
            self.remark(format!("One comparison showed a regression in {}, and {outcome}.", symptom.topic));
        }
    }

    /// The search has ended with these.
    fn blame(&mut self, at: usize, culprits: Vec<KnownCulprit>) {
        let (regressions, past) = (&mut self.state.regressions, self.past);
        let holder =
            |culprit: &KnownCulprit| regressions.iter().position(|it| it.is_caused_by(&culprit.revision));
        let last_open = regressions.iter().rposition(Regression::is_open);
        // A kernel's builds have nothing between them, so a search from the pin names the tip whichever is to blame.
        let range_has_no_midpoint = |it: &KnownCulprit| {
            regressions[at].may_be_known
                && last_open.is_some()
                && it.parent.is(&self.state.pin)
                && it.revision.is(&regressions[at].ends[1])
        };
        let is_accepted = |it: &KnownCulprit| regressions[at].may_be_known && past.has_accepted(&it.revision);
        let has_accepted = culprits.iter().any(is_accepted);
        let (known, new): (Vec<KnownCulprit>, Vec<KnownCulprit>) = culprits
            .into_iter()
            .partition(|it| holder(it).is_some() || range_has_no_midpoint(it) || is_accepted(it));
        let owner = known.first().and_then(holder).or(last_open).filter(|_| !has_accepted);
        let regression = &mut regressions[at];
        if !new.is_empty() {
            self.state.reference.get_or_insert_with(|| regression.tip.clone());
            let found = regressions.remove(at);
            regressions.splice(at..at, one_for_each(&found, new));
        } else if regression.may_be_known && (owner.is_some() || has_accepted) {
            let symptom = regression.symptoms.remove(0);
            (regression.stage, regression.bisection) = (Stage::Suspected, None);
            let is_done = regression.symptoms.is_empty();
            if let Some(owner) = owner {
                regressions[owner].add_symptoms([symptom]);
            }
            if is_done {
                regressions.remove(at);
            }
        } else if let Some(known) = known.first().filter(|it| !it.parent.is(&self.state.pin)) {
            // A rebase has put the new culprit before a known one, where the search could not tell them apart.
            regression.ends = [self.state.pin.clone(), known.parent.clone()];
            regression.bisection = None;
        } else {
            (regression.stage, regression.may_be_known) = (Stage::Settled, false);
            self.state.reference.get_or_insert_with(|| regression.tip.clone());
        }
    }

    /// Two commits of one night may each have done harm. What the culprit does not cause gets a search of its own.
    fn explain(&mut self, at: usize) -> Result<()> {
        let regression = &mut self.state.regressions[at];
        let Some(culprit) = regression.culprit.as_ref().filter(|_| regression.symptoms.len() > 1) else {
            regression.stage = Stage::Settled;
            return Ok(());
        };
        let own = self.backend.compare(&culprit.parent, &culprit.revision, 1)?;
        let mut rest = regression.symptoms.split_off(1);
        let is_open = rest.iter().any(|symptom| own.standing(&symptom.topic) == Standing::Open);
        if is_open && !self.backend.has_time() {
            regression.symptoms.extend(rest);
            return Ok(());
        }
        let caused = rest.extract_if(.., |symptom| own.standing(&symptom.topic) == Standing::Worse);
        regression.add_symptoms(Vec::from_iter(caused).into_iter().chain(own.with(Standing::Worse).cloned()));
        regression.stage = Stage::Settled;
        if !rest.is_empty() {
            let other = regression.leaving(rest);
            self.state.regressions.push(other);
        }
        Ok(())
    }
}

/// Each culprit can be fixed or accepted alone. The first keeps the number and the other symptoms.
fn one_for_each(found: &Regression, culprits: Vec<KnownCulprit>) -> Vec<Regression> {
    let are_several = culprits.len() > 1;
    let of_culprit = |(index, culprit): (usize, KnownCulprit)| {
        let mut own = Regression { stage: Stage::Explaining, may_be_known: false, ..found.clone() };
        if let Some(change) = culprit.change.filter(|_| are_several) {
            own.symptoms[0].d = change.ln_1p().abs();
        }
        if index > 0 {
            own.number = None;
            own.symptoms.truncate(1);
        }
        Regression { culprit: Some(culprit), ..own }
    };
    culprits.into_iter().enumerate().map(of_culprit).collect()
}
