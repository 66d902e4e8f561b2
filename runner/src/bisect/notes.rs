//! The search's progress, in words.

use kmatrix_core::bisect::{Candidates, SearchProgress};
use kmatrix_core::text::counted;
use kmatrix_core::units::Span;

/// `time_for` guesses how long a number of candidates will take.
pub fn describe(
    progress: SearchProgress,
    candidates: &Candidates,
    time_for: impl Fn(usize) -> Option<Span>,
) -> String {
    match progress {
        // A count's `d` has one added to each side, which is no ratio to print.
        SearchProgress::Following(signal, _) if signal.is_failure() || signal.is_count() => {
            format!("the endpoints differ in {signal}")
        }
        SearchProgress::Following(signal, d) => {
            format!("the endpoints differ in {signal}, by about {:+.0} %", signal.as_change(d) * 100.0)
        }
        SearchProgress::Searching(side) => format!("searching {}", side.phrase()),
        SearchProgress::Probing { revision, left } => {
            let time = time_for(left).map(|time| format!(", about {time}")).unwrap_or_default();
            let (name, subject) = (candidates.name(revision), &candidates.revisions[revision].subject);
            format!("{} left{time}; trying {name} ({subject})", counted(left, "candidate"))
        }
        SearchProgress::Confirming { revision, against } => {
            format!("confirming {} against {}", candidates.name(revision), candidates.name(against))
        }
        SearchProgress::ConfirmingAgain => {
            "the layout of the code could cause so small a change; confirming on second builds".into()
        }
        SearchProgress::Skipping { revision, why } => {
            format!("stepping around {}: {why}", candidates.name(revision))
        }
        SearchProgress::SeekingTheRest => {
            "that explains only a part of the change; looking for the rest".into()
        }
    }
}
