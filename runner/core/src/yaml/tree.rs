//! The raw tree of a matrix: scalars as typed, each with the place where it was typed.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

/// A file, or one `--set` argument.
#[derive(Debug)]
pub struct Source {
    pub name: String,
    /// What its relative paths start from.
    pub folder: PathBuf,
    pub text: String,
}

#[derive(Debug, Clone)]
pub struct Place {
    pub source: Arc<Source>,
    /// Both from 1.
    pub line: usize,
    pub column: usize,
}

impl Place {
    pub fn fault(&self, what: impl Into<String>, fix: impl Into<String>) -> Fault {
        Fault { place: self.clone(), what: what.into(), fix: fix.into() }
    }
}

/// Something wrong in a matrix: where, what, and what to do about it.
#[derive(Debug)]
pub struct Fault {
    place: Place,
    what: String,
    fix: String,
}

pub type Result<T> = std::result::Result<T, Fault>;

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const WIDTH: usize = 100;
        let Place { source, line, column } = &self.place;
        writeln!(f, "{}:{line}:{column}: {}", source.name, self.what)?;
        if let Some(text) = source.text.lines().nth(line.saturating_sub(1)) {
            let skip = column.saturating_sub(WIDTH - 20);
            let shown: String = text.replace('\t', " ").chars().skip(skip).take(WIDTH).collect();
            writeln!(f, "{line:>5} | {shown}\n      | {:>1$}", "^", column - skip)?;
        }
        write!(f, "  fix: {}", self.fix)
    }
}

impl From<Fault> for crate::error::Error {
    fn from(fault: Fault) -> Self {
        Self::Input(fault.to_string())
    }
}

/// Cheap to clone: aliases and cells share what they do not change.
#[derive(Debug, Clone)]
pub struct Node {
    pub value: Arc<Value>,
    pub place: Place,
}

#[derive(Debug, Clone)]
pub enum Value {
    /// An empty value, `~` or `null`: the setting is not given.
    Null,
    Scalar(String),
    List(Vec<Node>),
    Map(Vec<Entry>),
}

#[derive(Debug, Clone)]
pub struct Entry {
    pub key: String,
    pub place: Place,
    pub value: Node,
}

impl Node {
    pub fn new(value: Value, place: &Place) -> Self {
        Self { value: Arc::new(value), place: place.clone() }
    }

    pub fn is_null(&self) -> bool {
        matches!(*self.value, Value::Null)
    }

    pub fn is_list(&self) -> bool {
        matches!(*self.value, Value::List(_))
    }

    pub fn as_map(&self) -> Option<&[Entry]> {
        match &*self.value {
            Value::Map(entries) => Some(entries),
            _ => None,
        }
    }

    pub fn as_scalar(&self) -> Option<&str> {
        match &*self.value {
            Value::Scalar(text) => Some(text),
            _ => None,
        }
    }

    /// A list's items; anything else is a list of one.
    pub fn items(&self) -> &[Node] {
        match &*self.value {
            Value::List(items) => items,
            Value::Null => &[],
            _ => std::slice::from_ref(self),
        }
    }

    /// The value under a key, unless it is null.
    pub fn get(&self, key: &str) -> Option<&Node> {
        let entry = self.as_map()?.iter().find(|entry| entry.key == key)?;
        Some(&entry.value).filter(|value| !value.is_null())
    }

    pub fn fault(&self, what: impl Into<String>, fix: impl Into<String>) -> Fault {
        self.place.fault(what, fix)
    }
}

/// On one line, in YAML's flow style. A scalar is exactly what was typed.
impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.value {
            Value::Null => f.write_str("null"),
            Value::Scalar(text) => f.write_str(text),
            Value::List(items) => {
                write!(f, "[{}]", items.iter().map(Node::to_string).collect::<Vec<_>>().join(", "))
            }
            Value::Map(entries) => {
                let pairs: Vec<String> =
                    entries.iter().map(|entry| format!("{}: {}", entry.key, entry.value)).collect();
                write!(f, "{{{}}}", pairs.join(", "))
            }
        }
    }
}
