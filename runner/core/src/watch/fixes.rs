//! Which of the open regressions have gone.

use super::Ends;
use super::night::NightWork;
use crate::error::Result;
use crate::record::check::{Evidence, Standing, Topic};
use crate::record::watch::{NightRun, Regression, Revision, Stage};

/// A gain is put down to a regression by its size alone if neither is this many times the other.
const LIKE_IN_SIZE: f64 = 1.4;

impl NightWork<'_> {
    /// `whole` is the tip against the pin, and `step` against the reference. Says whether both told enough.
    ///
    /// That a tip is clear of the pin is not enough, since a regression near the floor is so on some nights.
    /// It must also be better than the reference, or its source must have undone the culprit.
    pub(super) fn notice_fixes(&mut self, tip: &Revision, whole: &NightRun, step: &NightRun) -> Result<bool> {
        let open = Vec::from_iter(
            (0..self.state.regressions.len()).filter(|at| self.state.regressions[*at].is_open()),
        );
        let mut undone = Vec::new();
        for &at in &open {
            if let Some(culprit) = &self.state.regressions[at].culprit {
                undone.extend(self.backend.is_undone(&culprit.revision, tip)?.then_some(at));
            }
        }
        let (mut gone, mut lessened, mut remaining, mut is_decided) =
            (Vec::new(), Vec::new(), Vec::new(), true);
        for &at in &open {
            let symptom = self.state.regressions[at].symptoms[0].clone();
            let is_better = step.standing(&symptom.topic) == Standing::Better;
            match whole.standing(&symptom.topic) {
                Standing::Clear | Standing::Better
                    if is_better || (undone.contains(&at) && self.is_shown_gone(at, whole)?) =>
                {
                    match self.on_fresh_boots(tip, &symptom)? {
                        Ends::Alike => gone.push(at),
                        Ends::Differ => {}
                        Ends::Unclear => is_decided = false,
                    }
                }
                Standing::Worse if is_better => lessened.push(at),
                Standing::Worse if undone.contains(&at) => remaining.push(at),
                Standing::Open if is_better => is_decided = false,
                _ => {}
            }
        }
        for at in remaining {
            let Regression { number, symptoms, .. } = &self.state.regressions[at];
            let topic = &symptoms[0].topic;
            let may_explain = |other: &usize| {
                !undone.contains(other) && self.state.regressions[*other].symptom(topic).is_some()
            };
            if !open.iter().any(may_explain) {
                self.remark(format!(
                    "The branch has changed or undone the culprit of regression {}, and the loss is still there. Another \
                     commit may now be its cause.",
                    number.unwrap_or(0)
                ));
            }
        }
        for &at in &lessened {
            let topic = self.state.regressions[at].symptoms[0].topic.clone();
            let mut others = open.clone();
            others.retain(|other| *other != at && self.state.regressions[*other].symptom(&topic).is_some());
            let is_alone = |holds: &dyn Fn(usize) -> bool| holds(at) && !others.iter().copied().any(holds);
            let is_another_gone = others.iter().any(|other| gone.contains(other) || undone.contains(other));
            let by_source = undone.contains(&at) && others.iter().any(|other| !undone.contains(other));
            let by_size = !is_another_gone && is_alone(&|at| self.is_as_large_as_the_gain(at, &topic, step));
            if !others.is_empty() && (by_source || by_size) {
                gone.push(at);
            } else if !is_another_gone {
                self.remark(format!(
                    "A part of the loss in {topic} has gone, but no regression is known to have."
                ));
            }
        }
        gone.iter().for_each(|at| self.state.regressions[*at].stage = Stage::Gone);
        if !gone.is_empty() || (!lessened.is_empty() && is_decided) {
            self.state.reference = Some(tip.clone());
        }
        self.state.drop_idle_reference();
        Ok(is_decided)
    }

    /// Whether the tip is clear of the pin because the loss has gone, and not because the pin has it too.
    fn is_shown_gone(&mut self, at: usize, whole: &NightRun) -> Result<bool> {
        let Regression { symptoms, culprit: Some(culprit), .. } = &self.state.regressions[at] else {
            return Ok(false);
        };
        let is_far_less = whole.reading(&symptoms[0].topic).is_none_or(|now| now.d < symptoms[0].d / 2.0);
        Ok(is_far_less && self.backend.find_again(&culprit.revision, &self.state.pin)?.is_none())
    }

    /// A comparison has few boots, and a failure may come on only some. A bisection pairs its ends until it can rule one out.
    fn on_fresh_boots(&mut self, tip: &Revision, symptom: &Evidence) -> Result<Ends> {
        if !symptom.is_of_a_failure() || tip.is(&self.state.pin) {
            return Ok(Ends::Alike);
        }
        let search = self.backend.search(&[self.state.pin.clone(), tip.clone()], symptom)?;
        if let Some(why) = search.refusal {
            self.remark(format!(
                "The tip seems not to have {}, and that cannot be confirmed: {why}",
                symptom.topic
            ));
        }
        Ok(search.ends)
    }

    fn is_as_large_as_the_gain(&self, at: usize, topic: &Topic, step: &NightRun) -> bool {
        let sizes = self.state.regressions[at].symptom(topic).zip(step.reading(topic));
        sizes.is_some_and(|(loss, gain)| (1.0 / LIKE_IN_SIZE..LIKE_IN_SIZE).contains(&(-gain.d / loss.d)))
    }
}
