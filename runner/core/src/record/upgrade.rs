//! Fills in the fields that were added to format 1, in records that were stored without them.
//!
//! Those records say the same only in their messages, so this is the one place that reads a message.

use super::{Failure, FailureKind, Trial};

impl Trial {
    /// Every trial that is read from a folder goes through this.
    pub fn upgrade(&mut self) {
        for sample in &mut self.samples {
            sample.has_wrong_data |= sample.note.starts_with("wrong data");
        }
        if let Some(failure) = self.failure.as_mut().filter(|failure| failure.signature.is_empty()) {
            failure.signature = signature(failure);
        }
    }
}

fn signature(failure: &Failure) -> String {
    match failure.kind {
        FailureKind::Hang if failure.during == "boot" => Failure::NO_BOOT.into(),
        // What a program printed follows its status.
        FailureKind::Error if failure.title.contains(" ended with ") => {
            failure.title.splitn(3, ": ").take(2).collect::<Vec<_>>().join(": ")
        }
        kind => Failure::new(kind, "", "", failure.title.clone()).signature,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::Sample;

    #[test]
    fn failure_without_a_signature_gets_the_one_that_it_would_get_today() {
        for (kind, during, title, expected) in [
            ("hang", "boot", "no word from its agent in 1m30s", "no boot"),
            ("hang", "the mount", "no progress for 30s", "hang"),
            (
                "error",
                "x",
                "the command ended with exit status: 3: at 12:00",
                "the command ended with exit status: 3",
            ),
            ("error", "x", "cannot write data.17 at 4096: I/O error", "cannot write data.N at N: I/O error"),
            ("vanished", "x", "it reset", "it reset"),
        ] {
            let stored = serde_json::json!({"kind": kind, "node": "client", "during": during, "title": title, "excerpt": []});
            let mut trial = Trial { failure: serde_json::from_value(stored).unwrap(), ..Trial::default() };
            trial.upgrade();
            assert_eq!(trial.failure.unwrap().signature, expected);
        }
    }

    #[test]
    fn wrong_data_is_known_from_the_note_of_an_earlier_release() {
        let samples = ["wrong data: at 0", "served from cache"]
            .map(|note| Sample { note: note.into(), ..Sample::default() });
        let mut trial = Trial { samples: samples.into(), ..Trial::default() };
        trial.upgrade();
        assert!(trial.samples[0].has_wrong_data && !trial.samples[1].has_wrong_data);
    }
}
