//! The words of `mount.options`. Those for which there is a key mean the same as that key.

use super::Version;
use crate::yaml::{OneOf, Placed, Result};

/// Each with the text that it is part of.
pub struct Words<'a>(Vec<(&'a str, &'a Placed<String>)>);

impl<'a> Words<'a> {
    pub fn of(texts: &'a [Placed<String>]) -> Self {
        let words = texts.iter().flat_map(|text| text.split(',').map(move |word| (word.trim(), text)));
        Self(words.filter(|(word, _)| !word.is_empty()).collect())
    }

    /// Takes out the words in which `meaning` finds a value of `key`. They must agree with what is `chosen`.
    fn take<T: Copy + PartialEq>(
        &mut self,
        mut chosen: Option<T>,
        key: &str,
        meaning: impl Fn(&str) -> Option<T>,
    ) -> Result<Option<T>> {
        for (word, text) in &self.0 {
            if meaning(word).is_some_and(|value| *chosen.get_or_insert(value) != value) {
                let what = format!("`{word}` contradicts this mount's other `{key}`");
                return Err(text.fault(what, format!("take it out of the options, and use `mount.{key}`")));
            }
        }
        self.0.retain(|(word, _)| meaning(word).is_none());
        Ok(chosen)
    }

    /// The value of a key, or else of the words for it, or else its default.
    pub fn choice<T: Copy + PartialEq>(
        &mut self,
        typed: &Placed<OneOf<T>>,
        key: &str,
        meaning: impl Fn(&str) -> Option<T>,
    ) -> Result<T> {
        Ok(self.take(typed.given().map(|choice| choice.0), key, meaning)?.unwrap_or(typed.0))
    }

    pub fn lock(&mut self, typed: &Placed<Option<bool>>) -> Result<Option<bool>> {
        self.take(**typed, "lock", |word| ["lock", "nolock"].contains(&word).then_some(word == "lock"))
    }

    /// Takes out those that repeat the version. Call it after the transport's have been taken.
    pub fn drop_version(&mut self, vers: Version, netid: &str) -> Result<()> {
        let is_version = |name: &str| name == vers.name() || (name == "4" && vers.is_v4());
        let agreement = |word: &str| match word.split_once('=').unwrap_or((word, "")) {
            ("vers" | "nfsvers", name) => Some((is_version(name), "`mount.vers`")),
            ("minorversion", minor) => Some((is_version(&format!("4.{minor}")), "`mount.vers`")),
            ("v2" | "v3" | "v4" | "v4.0" | "v4.1" | "v4.2", "") => {
                Some((is_version(&word[1..]), "`mount.vers`"))
            }
            ("proto", _) => Some((false, "`mount.proto` and `link.ip`")),
            _ => None,
        };
        for (word, text) in &self.0 {
            if let Some((false, setting)) = agreement(word) {
                let what = format!("`{word}` contradicts this mount's vers={},proto={netid}", vers.name());
                return Err(text.fault(what, format!("take it out of the options, and use {setting}")));
            }
        }
        self.0.retain(|(word, _)| agreement(word).is_none());
        Ok(())
    }

    pub fn rest(self) -> Vec<String> {
        self.0.into_iter().map(|(word, _)| word.to_owned()).collect()
    }
}
