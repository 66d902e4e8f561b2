//! A program of file-system calls, as the text that a person reads and edits. `docs/exploring.md` describes that.

mod c_source;
mod parse;
#[cfg(test)]
mod tests;

pub use parse::{ATTRIBUTES, LONGEST_SLEEP, MOST_FILES};

use crate::units::Bytes;
use kmatrix_protocol::{
    Caller, Constant, Expectation, Given, GivenLink, LONGEST, Operand, ProgramStep, Slot, Verb, VerbFamily,
};
use std::collections::BTreeSet;
use std::fmt;
use std::time::Duration;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Listing {
    /// On top of the cell's own.
    pub mount_options: Vec<String>,
    /// Whether the server exports XFS for it, whatever the cell has.
    pub is_on_xfs: bool,
    pub given: Vec<Given>,
    pub calls: Vec<FileCall>,
}

/// One step of a program.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct FileCall {
    pub caller: Caller,
    pub verb: Verb,
    /// One for each of the verb's slots.
    pub terms: Vec<Term>,
    pub expected: Expectation,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Term {
    Name(String),
    Number(u64),
    Flags(Vec<Constant>),
}

/// A file with nothing said of it, or a folder with so many files.
pub fn plain(name: &str, files: Option<u32>) -> Given {
    let mode = if files.is_some() { 0o777 } else { 0o666 };
    Given { name: name.into(), files, size: 0, mode, owner: 0, link: None }
}

pub fn linked(name: &str, target: &str, is_symbolic: bool) -> Given {
    Given { link: Some(GivenLink { target: target.into(), is_symbolic }), ..plain(name, None) }
}

impl Term {
    fn text(&self, slot: Slot) -> String {
        match (self, slot) {
            (Self::Name(name), _) => name.clone(),
            (Self::Number(mode), Slot::Mode) => format!("0{mode:03o}"),
            (Self::Number(bytes), Slot::Offset | Slot::Length) => size_text(*bytes),
            (Self::Number(number), _) => number.to_string(),
            (Self::Flags(flags), _) if flags.is_empty() => "0".into(),
            (Self::Flags(flags), _) => Vec::from_iter(flags.iter().map(|(name, _)| *name)).join("|"),
        }
    }
}

/// Whether the verb changes files whatever its flags are.
pub fn is_change(verb: Verb) -> bool {
    use VerbFamily::{Changing, Copying, Naming, Sizing, Writing};
    matches!(verb, Verb::MapWrite | Verb::Setxattr | Verb::Removexattr)
        || (verb != Verb::Lseek
            && matches!(verb.form().family, Writing | Sizing | Copying | Changing | Naming))
}

fn size_text(bytes: u64) -> String {
    Bytes(bytes).to_string().trim_end_matches('B').to_owned()
}

impl FileCall {
    pub fn new(verb: Verb, terms: Vec<Term>) -> Self {
        Self { caller: Caller::default(), verb, terms, expected: Expectation::default() }
    }

    fn slots(&self) -> impl Iterator<Item = (&Term, Slot)> {
        self.terms.iter().zip(self.verb.form().slots.iter().copied())
    }

    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.slots().filter_map(|term| match term {
            (Term::Name(path), slot) if slot != Slot::Attribute => Some(path.as_str()),
            _ => None,
        })
    }

    pub fn has_flag(&self, name: &str) -> bool {
        self.terms
            .iter()
            .any(|term| matches!(term, Term::Flags(flags) if flags.iter().any(|it| it.0 == name)))
    }

    /// Whether it may leave something else on the server.
    pub fn changes_files(&self) -> bool {
        match self.verb {
            Verb::Open | Verb::List => {
                ["O_CREAT", "O_TRUNC", "UNLINK", "CHMOD"].iter().any(|it| self.has_flag(it))
            }
            other => is_change(other),
        }
    }

    /// Without what is expected of it.
    pub fn text(&self) -> String {
        let Caller { user, is_child, is_second_client } = self.caller;
        let mut words = Vec::from_iter(is_second_client.then(|| "second-client".to_owned()));
        words.extend(is_child.then(|| "child".into()));
        words.extend((user != 0).then(|| format!("user={user}")));
        words.push(self.verb.form().name.into());
        let has_no_last_flags = self.terms.last() == Some(&Term::Flags(Vec::new()));
        let shown = self.slots().take(self.terms.len() - usize::from(has_no_last_flags));
        words.extend(shown.map(|(term, slot)| term.text(slot)));
        words.join(" ")
    }

    fn step(&self) -> ProgramStep {
        let operand = |(term, slot): (&Term, Slot)| match term {
            Term::Name(path) if slot == Slot::File => Operand::Descriptor(path.clone()),
            Term::Name(name) => Operand::Text(name.clone()),
            Term::Number(number) => Operand::Number(number.cast_signed()),
            Term::Flags(flags) => Operand::Number(flags.iter().fold(0, |all, (_, value)| all | value)),
        };
        let (operands, expected) = (self.slots().map(operand).collect(), self.expected.clone());
        ProgramStep { caller: self.caller, verb: self.verb, operands, expected, text: self.text() }
    }
}

impl Listing {
    pub fn steps(&self) -> Vec<ProgramStep> {
        self.calls.iter().map(FileCall::step).collect()
    }

    pub fn sleeps(&self) -> Duration {
        let terms = self.calls.iter().flat_map(FileCall::slots);
        Duration::from_secs(
            terms.map(|it| if let (Term::Number(time), Slot::Seconds) = it { *time } else { 0 }).sum(),
        )
    }

    pub fn has_second_client(&self) -> bool {
        self.calls.iter().any(|call| call.caller.is_second_client)
    }

    pub fn has_child(&self) -> bool {
        self.calls.iter().any(|call| call.caller.is_child)
    }

    /// Whether NFS promises this step the result that a local file system would give. With two clients that takes
    /// close-to-open: one change is made, nobody keeps a file open, and the step opens its file anew and reads it.
    /// A second change could fall into the same tick of the server's clock, and be missed.
    pub fn is_coherent_at(&self, step: usize) -> bool {
        let Some((look, earlier)) = self.calls.get(..=step).and_then(<[FileCall]>::split_last) else {
            return !self.has_second_client();
        };
        let keeps_open =
            |it: &FileCall| !it.caller.is_child && (it.verb.takes_descriptor() || it.verb == Verb::Open);
        let changes = Vec::from_iter(earlier.iter().filter(|call| call.changes_files()));
        !self.has_second_client()
            || (matches!(look.verb, Verb::Read | Verb::MapRead | Verb::Fstat)
                && !self.calls[..=step].iter().any(keeps_open)
                && matches!(changes[..], [one] if one.verb.takes_descriptor())
                && !self.mount_options.iter().any(|option| option == "nocto"))
    }

    /// Steps that look at each path which the program may have changed.
    pub fn survey(&self) -> Self {
        let changes = self.calls.iter().filter(|call| call.changes_files());
        let paths = BTreeSet::from_iter(changes.flat_map(FileCall::paths));
        let steps = |path: &str| {
            format!(
                "stat {path} STATX_BASIC_STATS => any; read {path} 0 {LONGEST} => any; list {path} NOTHING => any;"
            )
        };
        String::from_iter(paths.into_iter().map(steps)).parse().unwrap_or_default()
    }

    /// Leaves out what is given and never named, by a step or by a link that stays. A step on `.` names all but the links.
    pub fn prune(&mut self) {
        let first_name = |path: &str| path.split('/').next().unwrap_or_default().to_owned();
        let mut named = BTreeSet::from_iter(self.calls.iter().flat_map(FileCall::paths).map(first_name));
        let links = self.given.iter().filter(|given| named.contains(&given.name));
        named.extend(Vec::from_iter(links.flat_map(|it| &it.link).map(|link| first_name(&link.target))));
        self.given.retain(|it| named.contains(&it.name) || (named.contains(".") && it.link.is_none()));
    }

    pub fn lines(&self) -> Vec<String> {
        let of_given = |given: &Given| {
            let (Given { name, files, size, mode, owner, link }, usual) = (given, plain("", given.files));
            if let Some(GivenLink { target, is_symbolic }) = link {
                return format!("given {} {name} to={target}", if *is_symbolic { "symlink" } else { "link" });
            }
            let words = [
                Some(format!("given {} {name}", if files.is_some() { "folder" } else { "file" })),
                files.map(|files| format!("files={files}")),
                (*size != usual.size).then(|| format!("size={}", size_text(*size))),
                (*mode != usual.mode).then(|| format!("mode=0{mode:03o}")),
                (*owner != usual.owner).then(|| format!("owner={owner}")),
            ];
            Vec::from_iter(words.into_iter().flatten()).join(" ")
        };
        let of_call = |call: &FileCall| match &call.expected {
            Expectation::Success => call.text(),
            Expectation::Anything => format!("{} => any", call.text()),
            Expectation::Exactly(result) => format!("{} => {result}", call.text()),
        };
        let mount =
            (!self.mount_options.is_empty()).then(|| format!("mount {}", self.mount_options.join(",")));
        (self.is_on_xfs.then(|| "export xfs".to_owned()).into_iter())
            .chain(mount)
            .chain(self.given.iter().map(of_given))
            .chain(self.calls.iter().map(of_call))
            .collect()
    }
}

/// On one line.
impl fmt::Display for Listing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.lines().join("; "))
    }
}
