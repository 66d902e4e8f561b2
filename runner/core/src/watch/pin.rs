//! When the pin moves by itself: forwards after a gain, and back with a branch that is reset.

use super::night::NightWork;
use crate::error::Result;
use crate::record::check::Standing;
use crate::record::watch::{Revision, Stage};

impl NightWork<'_> {
    /// Without this, a commit that only gave a gain back would pass for no change. The gain must show again on fresh
    /// boots, since a pin that moved by chance would forgive the small losses that have piled up so far.
    pub(super) fn follow_a_gain(&mut self, tip: &Revision) -> Result<()> {
        let Some(shown) = self.against_the_last_good.take().filter(|_| self.night.is_complete) else {
            return Ok(());
        };
        let gains = Vec::from_iter(shown.with(Standing::Better).filter(|it| !it.is_of_a_lost_baseline()));
        let is_in_doubt =
            |it: &crate::record::check::Evidence| it.standing == Standing::Open || it.is_of_a_lost_baseline();
        let has_moved = !self.state.reference.as_ref().unwrap_or(&self.state.pin).is(&shown.baseline);
        let has_a_fix = self.state.regressions.iter().any(|it| it.stage == Stage::Gone);
        if gains.is_empty()
            || has_moved
            || has_a_fix
            || self.has_suspicions()
            || shown.readings.iter().any(is_in_doubt)
        {
            return Ok(());
        }
        // With the two changed round it is another run, and the gain is a loss.
        let again =
            self.backend.has_time().then(|| self.backend.compare(tip, &shown.baseline, 1)).transpose()?;
        let standing = |topic| again.as_ref().map_or(Standing::Open, |again| again.standing(topic));
        match gains.iter().find(|gain| standing(&gain.topic) == Standing::Worse) {
            Some(_) if self.state.open().next().is_some() => self.state.reference = Some(tip.clone()),
            Some(gain) => {
                self.remark(format!(
                    "The tip is now the pin, since fresh boots confirmed a gain in {}.",
                    gain.topic
                ));
                self.state.pin = tip.clone();
            }
            None if !self.backend.has_time()
                && gains.iter().any(|gain| standing(&gain.topic) == Standing::Open) =>
            {
                self.remark(
                    "The tip looks better than the pin, and the next call goes on confirming that.".into(),
                );
                self.has_unconfirmed_gain = true;
            }
            None => {}
        }
        Ok(())
    }

    /// A tip that is behind the pin has no commit that the pin lacks, so there is none to blame. Says whether that ends
    /// the night. It does not while regressions are open, since the reset may have fixed those.
    pub(super) fn follow_a_reset(&mut self) -> Result<bool> {
        let (tip, pin) = (self.night.tip.clone(), self.state.pin.clone());
        if tip.is(&pin) || !self.backend.is_behind(&tip, &pin)? || self.backend.build(&tip)?.is_err() {
            return Ok(false);
        }
        self.remark(format!(
            "The branch was reset to before the pin, {}, so the tip is now the pin.",
            pin.cited()
        ));
        self.state.pin = tip.clone();
        if !self.state.regressions.is_empty() {
            return Ok(false);
        }
        (self.night.tested, self.night.is_complete) = (Some(tip), true);
        Ok(true)
    }
}
