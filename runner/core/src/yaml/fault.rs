//! Places in a user's text, and the complaints that point at them.

use crate::text::secrets::hide;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

/// A file, or one `--set` argument.
#[derive(Debug)]
pub struct SourceText {
    pub name: String,
    /// What its relative paths start from.
    pub folder: PathBuf,
    pub text: String,
}

#[derive(Debug, Clone)]
pub struct Place {
    pub source: Arc<SourceText>,
    /// Both from 1.
    pub line: usize,
    pub column: usize,
}

impl Place {
    pub fn fault(&self, what: impl Into<String>, fix: impl Into<String>) -> Fault {
        Fault::new(what, fix).or_at(self)
    }
}

/// Something wrong in a matrix: where, what, and what to do about it.
#[derive(Debug)]
pub struct Fault {
    place: Option<Place>,
    what: String,
    fix: String,
}

pub type Result<T> = std::result::Result<T, Fault>;

impl Fault {
    /// A fault with no place of its own. It gets that of the nearest map around it that was typed.
    pub fn new(what: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { place: None, what: what.into(), fix: fix.into() }
    }

    /// For a key that must be given.
    pub fn missing(key: &str, example: &str) -> Self {
        Self::new(format!("`{key}` is missing"), format!("add `{key}: {example}`"))
    }

    /// Gives it a place, unless it has one.
    pub fn or_at(mut self, place: &Place) -> Self {
        self.place.get_or_insert_with(|| place.clone());
        self
    }

    /// What tells it from another, without the work of showing it.
    pub(super) fn identity(&self) -> (String, usize, usize) {
        let (line, column) = self.place.as_ref().map_or((0, 0), |place| (place.line, place.column));
        (self.what.clone(), line, column)
    }

    /// Starts the message with the name of what it concerns.
    pub fn about(self, name: &str) -> Self {
        Self { what: format!("`{name}`: {}", self.what), ..self }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const WIDTH: usize = 100;
        let (what, fix) = (hide(&self.what), hide(&self.fix));
        let Some(Place { source, line, column }) = &self.place else {
            return write!(f, "{what}\n  fix: {fix}");
        };
        writeln!(f, "{}:{line}:{column}: {what}", source.name)?;
        if let Some(text) = super::secrets::line_to_show(source, *line) {
            let skip = column.saturating_sub(WIDTH - 20);
            let shown: String = text.replace('\t', " ").chars().skip(skip).take(WIDTH).collect();
            writeln!(f, "{line:>5} | {shown}\n      | {:>1$}", "^", column - skip)?;
        }
        write!(f, "  fix: {fix}")
    }
}

impl From<Fault> for crate::error::Error {
    fn from(fault: Fault) -> Self {
        Self::Input(fault.to_string())
    }
}
