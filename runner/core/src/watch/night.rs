//! The course of a night: the searches that are left over, the tip against the pin, new searches, and the status.

use super::{NightBackend, Past};
use crate::error::Result;
use crate::record::check::{Evidence, Standing, Topic};
use crate::record::watch::{News, Night, NightRun, NightStatus, Regression, Revision, Stage, State};

/// A search starts from the last tip if the step from there is at least this share of the regression.
const SHARE_SINCE_LAST_TIP: f64 = 2.0 / 3.0;

/// A night that is under way.
pub(super) struct NightWork<'a> {
    pub backend: &'a mut dyn NightBackend,
    pub past: &'a Past,
    pub state: State,
    pub night: Night,
    /// Whether fresh boots neither confirmed nor ruled out something that a comparison had shown.
    pub has_doubts: bool,
    /// Whether the budget ended before a gain was confirmed. The tip is then no worse, and yet needs more rounds.
    pub has_unconfirmed_gain: bool,
    /// The tip against the pin, or against the reference while regressions are open.
    pub against_the_last_good: Option<NightRun>,
}

/// Gives the night's record, and the state that follows it once there is a pin.
pub fn night(
    backend: &mut dyn NightBackend,
    past: &Past,
    tip: Revision,
    date: String,
) -> Result<(Night, Option<State>)> {
    let mut night = Night {
        number: past.nights.last().map_or(1, |last| last.number + 1),
        date,
        status: NightStatus::Undecided,
        tip: tip.clone(),
        tested: None,
        is_complete: false,
        comparison: None,
        news: Vec::new(),
        remarks: Vec::new(),
    };
    if let Some(state) = past.state.clone() {
        let mut work = NightWork {
            backend,
            past,
            state,
            night,
            has_doubts: false,
            has_unconfirmed_gain: false,
            against_the_last_good: None,
        };
        work.night.status = work.go()?;
        work.night.is_complete &= !work.has_unconfirmed_gain;
        return Ok((work.night, Some(work.state)));
    }
    if let Err(why) = backend.build(&tip)? {
        night.remarks.push(format!("The tip does not build, so nothing is pinned yet: {why}"));
        return Ok((night, None));
    }
    let state = State { pin: tip.clone(), reference: None, regressions: Vec::new(), told: 0 };
    Ok((Night { status: NightStatus::First, tested: Some(tip), is_complete: true, ..night }, Some(state)))
}

impl NightWork<'_> {
    fn go(&mut self) -> Result<NightStatus> {
        let was_searching = self.state.regressions.iter().any(Regression::is_being_searched);
        self.search_on()?;
        if self.follow_a_reset()? {
            return Ok(NightStatus::First);
        }
        let is_judged = self.past.has_judged(&self.night.tip);
        if !is_judged {
            self.judge_the_tip()?;
        }
        self.tell();
        let tells = |kind: News| self.night.news.iter().any(|(its, _)| *its == kind);
        let is_tip_tested = self.night.tested.as_ref().is_some_and(|tested| tested.is(&self.night.tip));
        let is_judged_tonight = is_tip_tested && self.night.is_complete;
        Ok(match self.state.open().next() {
            _ if tells(News::Regression) => NightStatus::Regression,
            _ if tells(News::Fixed) => NightStatus::Fixed,
            _ if self.has_doubts || self.has_suspicions() => NightStatus::Undecided,
            _ if !is_judged && !is_judged_tonight => NightStatus::Undecided,
            _ if is_judged && !was_searching => NightStatus::Unchanged,
            Some(_) => NightStatus::Known,
            None => NightStatus::Ok,
        })
    }

    pub(super) fn has_suspicions(&self) -> bool {
        self.state.suspected().next().is_some()
    }

    fn judge_the_tip(&mut self) -> Result<()> {
        if !self.backend.has_time() {
            self.remark("The budget is used, so the tip has yet to be compared.".into());
            return Ok(());
        }
        let Some(tested) = self.newest_that_builds()? else { return Ok(()) };
        for culprit in self.state.regressions.iter_mut().filter_map(|it| it.culprit.as_mut()) {
            if let Some(now) =
                self.backend.find_again(&culprit.revision, &tested)?.filter(|it| !it.is(&culprit.revision))
            {
                let before = std::mem::replace(&mut culprit.revision, now);
                culprit.found_as.get_or_insert(before.commit);
            }
        }
        self.night.tested = Some(tested.clone());
        for (what, baseline) in [
            ("pin", Some(self.state.pin.clone())),
            ("last tip that had just the open regressions", self.state.reference.clone()),
        ] {
            if let Some(Err(why)) = baseline.map(|it| self.backend.build(&it)).transpose()? {
                self.remark(format!("The {what} gives no kernel any more, so nothing was compared. `--accept all` makes the tip the pin. {why}"));
                return Ok(());
            }
        }
        // At first a share of the time is kept for a search. If none is needed, what is still open gets that too.
        for kept_shares in [1, 0] {
            let is_decided = self.measure(&tested, kept_shares)?;
            self.search_on()?;
            let is_tonights =
                |it: &Regression| it.stage == Stage::Gone || (it.is_open() && it.tip.is(&tested));
            let has_news = self.state.regressions.iter().any(is_tonights);
            self.night.is_complete = has_news || (is_decided && !self.has_doubts && !self.has_suspicions());
            if is_decided || has_news || !self.backend.has_time() {
                break;
            }
        }
        self.follow_a_gain(&tested)
    }

    fn newest_that_builds(&mut self) -> Result<Option<Revision>> {
        let tip = self.night.tip.clone();
        let Err(why) = self.backend.build(&tip)? else { return Ok(Some(tip)) };
        self.remark(format!("The tip does not build: {why}"));
        let judged = self.past.last_judged().map_or(&self.state.pin, |(judged, _)| judged);
        for earlier in self.backend.fallbacks(&tip, judged)? {
            if self.has_the_culprits_of(&tip, &earlier)? && self.backend.build(&earlier)?.is_ok() {
                self.remark(format!("{} builds, and was compared in its place.", earlier.cited()));
                return Ok(Some(earlier));
            }
        }
        Ok(None)
    }

    /// After a rebase, a commit just behind the tip may come before a culprit, which would then seem to have gone.
    fn has_the_culprits_of(&mut self, tip: &Revision, earlier: &Revision) -> Result<bool> {
        for culprit in self.state.regressions.iter().filter_map(|it| it.culprit.as_ref()) {
            if self.backend.find_again(&culprit.revision, earlier)?.is_none()
                && self.backend.find_again(&culprit.revision, tip)?.is_some()
            {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Compares the tip with the pin, which shows all that has piled up. Where regressions are open it is compared with
    /// the reference too, which has them as well, and so shows only what is new. Says whether all was decided.
    fn measure(&mut self, tip: &Revision, kept_shares: u32) -> Result<bool> {
        let (pin, reference) = (self.state.pin.clone(), self.state.reference.clone());
        let has_second_run = reference.as_ref().is_some_and(|it| !it.is(&pin) && !it.is(tip));
        let whole = self.backend.compare(&pin, tip, kept_shares + 1 + u32::from(has_second_run))?;
        let step = match reference {
            Some(reference) if has_second_run => {
                Some(self.backend.compare(&reference, tip, kept_shares + 1)?)
            }
            Some(reference) if reference.is(&pin) => Some(whole.clone()),
            _ => None,
        };
        let of_the_real_tip = step.as_ref().filter(|_| tip.is(&self.night.tip));
        let mut is_decided = of_the_real_tip.map_or(Ok(true), |step| self.notice_fixes(tip, &whole, step))?;
        for lost in whole.readings.iter().filter(|it| it.is_of_a_lost_baseline()) {
            self.remark(format!(
                "Only the pin had {}. If that goes on, `--accept all` moves the pin.",
                lost.topic
            ));
        }
        let worse = |comparison: &NightRun| Vec::from_iter(comparison.with(Standing::Worse).cloned());
        if self.state.open().next().is_none() {
            is_decided &= self.is_decided(&whole);
            self.suspect(tip, [&whole, &whole], worse(&whole), false);
        } else {
            if let Some(step) = &step {
                is_decided &= self.is_decided(step);
                self.suspect(tip, [&whole, step], worse(step), false);
            }
            // A slight effect of an open regression may take nights to show, and so may one that came with it.
            let mut rest = worse(&whole);
            rest.retain(|it| self.state.regressions.iter().all(|known| known.symptom(&it.topic).is_none()));
            self.suspect(tip, [&whole, &whole], rest, true);
        }
        self.against_the_last_good =
            if self.state.open().next().is_none() { Some(whole.clone()) } else { step };
        self.night.comparison = Some(whole);
        self.backend.keep(&self.state).map(|()| is_decided)
    }

    /// Where a baseline fails in a way that has not been told, its pairs say nothing.
    fn is_decided(&self, comparison: &NightRun) -> bool {
        let is_told = |topic: &Topic| self.state.regressions.iter().any(|it| it.symptom(topic).is_some());
        let is_open = |it: &Evidence| {
            it.standing == Standing::Open || (it.is_of_a_lost_baseline() && !is_told(&it.topic))
        };
        let says_something = |it: &Evidence| {
            !matches!(it.topic, Topic::Failure { .. }) || it.standing == Standing::Worse || is_told(&it.topic)
        };
        comparison.readings.iter().any(says_something) && !comparison.readings.iter().any(is_open)
    }

    /// `whole` is the tip against the pin, and `shown_by` is the comparison that has the symptoms.
    fn suspect(
        &mut self,
        tip: &Revision,
        [whole, shown_by]: [&NightRun; 2],
        symptoms: Vec<Evidence>,
        may_be_known: bool,
    ) {
        let Some(first) = symptoms.first() else { return };
        let is_recent = |night: &Night| {
            let earlier = night
                .comparison
                .as_ref()
                .filter(|it| it.baseline.is(&whole.baseline) && it.host == whole.host)?;
            let before = match (earlier.reading(&first.topic), &first.topic) {
                (Some(reading), _) => reading.d,
                (None, Topic::Failure { .. } | Topic::Case { .. }) => 0.0,
                // A tip that gave no figure is no good end.
                (None, Topic::Metric { .. }) => return None,
            };
            Some(whole.reading(&first.topic)?.d - before >= SHARE_SINCE_LAST_TIP * first.d)
        };
        let last =
            self.past.last_judged().filter(|(last, night)| !last.is(tip) && is_recent(night) == Some(true));
        let good = last.map_or(&shown_by.baseline, |(last, _)| last);
        // Two boots of one kernel can differ only by chance.
        if good.is(tip) {
            return;
        }
        self.state.regressions.push(Regression {
            number: None,
            stage: Stage::Suspected,
            night: self.night.number,
            tip: tip.clone(),
            baseline: shown_by.baseline.clone(),
            run: shown_by.run.clone(),
            ends: [good.clone(), tip.clone()],
            symptoms,
            may_be_known,
            bisection: None,
            culprit: None,
            is_culprit_told: false,
        });
    }

    /// Puts all that has not been told into the night's news.
    fn tell(&mut self) {
        let State { regressions, told, .. } = &mut self.state;
        for regression in regressions.iter_mut() {
            let news = match regression.number {
                Some(_) if regression.stage == Stage::Gone => News::Fixed,
                Some(_) if regression.culprit.is_some() && !regression.is_culprit_told => News::Culprit,
                None if regression.is_open() => {
                    *told += 1;
                    regression.number = Some(*told);
                    News::Regression
                }
                _ => continue,
            };
            regression.is_culprit_told = regression.culprit.is_some();
            self.night.news.push((news, regression.clone()));
        }
        regressions.retain(|regression| regression.stage != Stage::Gone);
    }

    pub(super) fn remark(&mut self, text: String) {
        if !self.night.remarks.contains(&text) {
            self.night.remarks.push(text);
        }
    }
}
