//! What a night of `watch` prints.

use super::grid::paragraph;
use super::phrases;
use super::wording::{at_most, from_to};
use kmatrix_core::record::check::{Evidence, FindingKind, Standing, Topic};
use kmatrix_core::record::watch::{KnownCulprit, News, Night, NightStatus, Regression, Revision, State};
use kmatrix_core::text::counted;
use serde::Serialize;
use std::path::{Path, PathBuf};

const MOST_SYMPTOMS: usize = 3;

/// As `watch --json` prints it.
#[derive(Serialize)]
pub struct NightReport {
    pub status: NightStatus,
    night: u32,
    tip: String,
    /// The tip, or the commit that was measured in its place.
    tested: Option<String>,
    pin: Option<String>,
    /// Those that the status is about: the new ones, the fixed ones, or those that are still there.
    culprits: Vec<KnownCulprit>,
    /// All that are open after this night, and those that it found fixed.
    regressions: Vec<Listed>,
    remarks: Vec<String>,
    mails: Vec<PathBuf>,
    /// Of the tip against the pin.
    run: Option<PathBuf>,
    #[serde(skip)]
    heading: String,
}

#[derive(Serialize)]
struct Listed {
    number: u32,
    /// As a check would give it, and with the kind and the words of its first symptom.
    id: String,
    kind: FindingKind,
    sentence: String,
    /// What this night tells of it, if anything.
    news: Option<News>,
    /// The night that first saw it.
    night: u32,
    culprit: Option<KnownCulprit>,
    /// Whether the next call goes on looking for its culprit.
    searching: bool,
    symptoms: Vec<Evidence>,
    bisection: Option<PathBuf>,
}

/// Such as `iozone read is 43.7 % slower, as the client: 21.3 → 12.0 MiB/s`.
pub fn in_words(evidence: &Evidence) -> String {
    let Topic::Metric { side, workload, test, metric } = &evidence.topic else {
        return phrases::of_evidence(evidence)
            + &evidence.test().map(|_| format!(": {}", evidence.topic)).unwrap_or_default();
    };
    let (test, side) =
        (phrases::test_name(workload, test), side.map(|side| format!(", as the {side}")).unwrap_or_default());
    let Some(figures) = evidence.figures else { return phrases::what(metric, &test) + &side };
    let range = evidence
        .interval
        .filter(|[low, high]| low != high)
        .map(|ends| format!(" ({})", phrases::range(metric, ends)));
    let figures = from_to(figures, &evidence.unit, evidence.per) + &range.unwrap_or_default();
    match evidence.standing {
        Standing::Worse | Standing::Better => {
            format!("{test} {}{side}: {figures}", phrases::predicate(metric, evidence.change))
        }
        Standing::Open | Standing::Clear => format!("{}{side}: {figures}", phrases::what(metric, &test)),
    }
}

pub(super) fn some_of<'a>(readings: impl Iterator<Item = &'a Evidence>, most: usize) -> Vec<String> {
    at_most(readings.map(in_words), most)
}

impl NightReport {
    pub fn of(night: Night, state: Option<State>, mails: Vec<PathBuf>, history: &Path) -> Self {
        let gone = night.news.iter().filter(|(news, _)| *news == News::Fixed).map(|(_, it)| it);
        let listed = |it: &Regression| Listed {
            number: it.number.unwrap_or(0),
            id: it.symptoms[0].id(),
            kind: it.symptoms[0].kind(),
            sentence: phrases::capitalised(&phrases::of_evidence(&it.symptoms[0])) + ".",
            news: night.news.iter().find(|(_, told)| told.number == it.number).map(|(news, _)| *news),
            night: it.night,
            culprit: it.culprit.clone(),
            searching: it.culprit.is_none() && it.is_being_searched(),
            symptoms: it.symptoms.clone(),
            bisection: it.bisection.as_ref().map(|bisection| history.join(&bisection.folder)),
        };
        let regressions = Vec::from_iter(state.iter().flat_map(State::open).chain(gone).map(listed));
        let is_meant = |it: &&Listed| match night.status {
            NightStatus::Regression => it.news == Some(News::Regression),
            NightStatus::Fixed => it.news == Some(News::Fixed),
            NightStatus::Known => true,
            _ => it.news == Some(News::Culprit),
        };
        let mut remarks = night.remarks.clone();
        if let Some(comparison) = &night.comparison {
            remarks.extend(comparison.troubles.iter().cloned());
            let open = some_of(comparison.with(Standing::Open), MOST_SYMPTOMS).join("; ");
            remarks.extend((!night.is_complete && !open.is_empty()).then(|| format!("Undecided: {open}.")));
        }
        let mut unconfirmed = state.iter().flat_map(State::suspected);
        remarks.extend(
            unconfirmed
                .next()
                .map(|it| format!("Yet to be confirmed on fresh boots: {}.", in_words(&it.symptoms[0]))),
        );
        let pin = state.as_ref().map(|state| &state.pin);
        Self {
            status: night.status,
            night: night.number,
            heading: heading(&night, pin),
            tip: night.tip.commit,
            tested: night.tested.map(|tested| tested.commit),
            pin: pin.map(|pin| pin.commit.clone()),
            culprits: regressions.iter().filter(is_meant).filter_map(|it| it.culprit.clone()).collect(),
            regressions,
            remarks,
            mails,
            run: night.comparison.map(|comparison| history.join(comparison.run)),
        }
    }

    pub fn as_text(&self, width: usize) -> String {
        let mut text = self.heading.clone();
        for it in &self.regressions {
            let word = match it.news {
                Some(News::Regression) => "NEW",
                Some(News::Fixed) => "Fixed",
                _ => "Still there",
            };
            text += &format!("\n{word}: regression {}, first seen on night {}\n", it.number, it.night);
            text += &match &it.culprit {
                Some(culprit) => format!("  on {}: {}\n", culprit.side.phrase(), culprit.revision.cited()),
                None if it.searching => "  The next call goes on looking for its culprit.\n".into(),
                None => "  The search named no one culprit; the mail says how far it came.\n".into(),
            };
            text.extend(
                some_of(it.symptoms.iter(), MOST_SYMPTOMS)
                    .iter()
                    .map(|line| paragraph(&format!("  {line}"), width)),
            );
        }
        let places = self.mails.iter().map(|mail| format!("The mail: {}\n", mail.display()));
        let report =
            self.run.iter().map(|run| format!("The report: {}\n", run.join(crate::store::REPORT).display()));
        let rest = String::from_iter(
            self.remarks.iter().map(|remark| format!("{remark}\n")).chain(places).chain(report),
        );
        if rest.is_empty() { text } else { format!("{text}\n{rest}") }
    }
}

fn heading(night: &Night, pin: Option<&Revision>) -> String {
    let new = night.news.iter().filter(|(news, _)| *news == News::Regression).count();
    let meaning = match night.status {
        NightStatus::First => "the tip is now the pin, which later tips are compared with".into(),
        NightStatus::Unchanged => "the tip has not moved".into(),
        NightStatus::Ok => "no regression against the pin".into(),
        NightStatus::Regression => counted(new, "new regression"),
        NightStatus::Known => "nothing new, and what was told is still there".into(),
        NightStatus::Fixed => "a regression has gone".into(),
        NightStatus::Undecided => "the next call goes on".to_owned(),
    };
    let pin = pin.map(|pin| format!("pin: {}\n", pin.cited())).unwrap_or_default();
    format!("{}: {meaning} (night {}).\ntip: {}\n{pin}", night.status, night.number, night.tip.cited())
}
