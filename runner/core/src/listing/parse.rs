//! From a program's text to its steps.

use super::{FileCall, Listing, Term, linked, plain};
use crate::text::suggestion;
use crate::units::Bytes;
use kmatrix_protocol::{Caller, Constant, Expectation, Given, LONGEST, LONGEST_PROGRAM, Slot, Verb};
use std::str::FromStr;

pub const MOST_FILES: u32 = 10_000;
pub const LONGEST_SLEEP: u64 = 600;
pub const ATTRIBUTES: [&str; 5] =
    ["user.a", "user.b", "system.posix_acl_access", "system.nfs4_acl", "security.selinux"];
const FACTS_OF_STAT: [&str; 6] = ["size", "mode", "links", "uid", "gid", "mtime"];
const MOST_GIVEN: usize = 16;
const LONGEST_PATH: usize = 60;
const HIGHEST_USER: u64 = 65_534;
/// These would make the mount another one than the cell's.
const OPTIONS_OF_THE_CELL: [&str; 9] =
    ["vers", "nfsvers", "minorversion", "proto", "port", "addr", "sec", "xprtsec", "nconnect"];

type Parse<T> = Result<T, String>;

impl FromStr for Listing {
    type Err = String;

    fn from_str(text: &str) -> Parse<Self> {
        let mut listing = Self::default();
        for line in text.lines().flat_map(|line| line.split('#').next().unwrap_or_default().split(';')) {
            let words = Vec::from_iter(line.split_whitespace());
            listing.add(&words).map_err(|why| format!("in `{:.80}`, {why}", words.join(" ")))?;
        }
        if listing.calls.is_empty() {
            return Err("a program needs a step, such as `mkdir d 0755`".into());
        }
        Ok(listing)
    }
}

impl Listing {
    fn add(&mut self, words: &[&str]) -> Parse<()> {
        match words {
            [] => {}
            ["mount", options @ ..] => {
                for word in options.iter().flat_map(|word| word.split(',')).filter(|word| !word.is_empty()) {
                    self.mount_options.push(option(word)?);
                }
            }
            ["export", "xfs"] => self.is_on_xfs = true,
            ["export", ..] => return Err("write `export xfs`, or set the matrix's `server.export`".into()),
            ["given", ..] if self.given.len() == MOST_GIVEN => {
                return Err(format!("give at most {MOST_GIVEN} things"));
            }
            ["given", _, name, ..] if self.given.iter().any(|it| it.name == *name) => {
                return Err(format!("`{name}` is given twice; use another name"));
            }
            ["given", _, name, ..] if name.contains(['/', '.']) => {
                return Err("give it a name without `/` or `.`".into());
            }
            ["given", kind @ ("link" | "symlink"), name, target] if target.starts_with("to=") => {
                let (target, is_symbolic) = (path(&target["to=".len()..])?, *kind == "symlink");
                if !is_symbolic && !self.given.iter().any(|it| it.name == target && it.files.is_none()) {
                    return Err(format!("put `given file {target}` before it"));
                }
                self.given.push(linked(&path(name)?, &target, is_symbolic));
            }
            ["given", kind @ ("file" | "folder"), name, facts @ ..] => {
                self.given.push(given(kind, name, facts)?)
            }
            ["given", ..] => {
                return Err("write `given file NAME size=4K`, `given folder NAME files=10` or `given symlink NAME to=PATH`".into());
            }
            _ if self.calls.len() == LONGEST_PROGRAM => {
                return Err(format!("use at most {LONGEST_PROGRAM} steps"));
            }
            _ => self.calls.push(call(words)?),
        }
        Ok(())
    }
}

fn option(word: &str) -> Parse<String> {
    match word.split('=').next().unwrap_or_default() {
        name if OPTIONS_OF_THE_CELL.contains(&name) => Err(format!("set `{name}` in the matrix's `mount`")),
        _ if !word.bytes().all(|it| it.is_ascii_alphanumeric() || b"=_".contains(&it)) => {
            Err("write mount options such as noac,rsize=4096".into())
        }
        _ => Ok(word.to_owned()),
    }
}

/// It cannot lead out of the program's folder.
fn path(word: &str) -> Parse<String> {
    let is_name = |name: &str| {
        !name.is_empty() && name.bytes().all(|it| it.is_ascii_alphanumeric() || b"-_".contains(&it))
    };
    match word == "." || (word.len() <= LONGEST_PATH && word.split('/').all(is_name)) {
        true => Ok(word.to_owned()),
        false => Err(format!("write a path of at most {LONGEST_PATH} letters, digits, `-`, `_` and `/`")),
    }
}

fn number(word: &str, slot: Slot) -> Parse<u64> {
    let (found, most, wanted) = match slot {
        Slot::Mode => (u64::from_str_radix(word, 8).ok(), 0o7777, "a mode such as 0644".to_owned()),
        Slot::User => (word.parse().ok(), HIGHEST_USER, format!("a user's number, up to {HIGHEST_USER}")),
        Slot::Seconds => (word.parse().ok(), LONGEST_SLEEP, format!("whole seconds, up to {LONGEST_SLEEP}")),
        _ => (
            word.parse().ok().map(|Bytes(it)| it),
            LONGEST,
            format!("a size such as 4K, up to {}", Bytes(LONGEST)),
        ),
    };
    found.filter(|it| *it <= most).ok_or_else(|| format!("write {wanted} in place of `{word:.20}`"))
}

fn small(word: &str, slot: Slot) -> Parse<u32> {
    Ok(number(word, slot)?.try_into().unwrap_or(0))
}

fn given(kind: &str, name: &str, facts: &[&str]) -> Parse<Given> {
    let mut given = plain(&path(name)?, (kind == "folder").then_some(0));
    for fact in facts {
        match fact.split_once('=') {
            Some(("files", count)) if given.files.is_some() => {
                let count = count.parse().ok().filter(|count| *count <= MOST_FILES);
                given.files = Some(count.ok_or(format!("give a folder at most {MOST_FILES} files"))?);
            }
            Some(("size", size)) => given.size = number(size, Slot::Length)?,
            Some(("mode", mode)) => given.mode = small(mode, Slot::Mode)?,
            Some(("owner", owner)) => given.owner = small(owner, Slot::User)?,
            _ => return Err("write `size=`, `mode=`, `owner=`, or for a folder `files=`".into()),
        }
    }
    Ok(given)
}

fn flags(word: &str, one_of: &[Constant], any_of: &[Constant]) -> Parse<Vec<Constant>> {
    let all = || one_of.iter().chain(any_of);
    let find = |name: &str| {
        let found = all().find(|(known, _)| known.eq_ignore_ascii_case(name)).copied();
        found.ok_or_else(|| {
            format!("`{name:.30}` is no flag here; {}", suggestion(name, all().map(|it| it.0)))
        })
    };
    let flags = word.split('|').filter(|name| *name != "0").map(find).collect::<Parse<Vec<_>>>()?;
    if !one_of.is_empty() && flags.iter().filter(|flag| one_of.contains(flag)).count() != 1 {
        return Err(format!("give one of {}", Vec::from_iter(one_of.iter().map(|it| it.0)).join(", ")));
    }
    Ok(flags)
}

fn term(word: &str, slot: Slot) -> Parse<Term> {
    match slot {
        Slot::File | Slot::Path | Slot::Folder | Slot::NewPath => path(word).map(Term::Name),
        Slot::Attribute if ATTRIBUTES.contains(&word) => Ok(Term::Name(word.into())),
        Slot::Attribute => Err(format!("name one of {}", ATTRIBUTES.join(", "))),
        Slot::Flags(one_of, any_of) => flags(word, one_of, any_of).map(Term::Flags),
        Slot::Offset | Slot::Length | Slot::Mode | Slot::User | Slot::Seconds => {
            number(word, slot).map(Term::Number)
        }
    }
}

fn usage(verb: Verb) -> String {
    let word = |slot: &Slot| match slot {
        Slot::Flags([], _) => " [FLAGS]".to_owned(),
        Slot::Flags([(first, _), ..], _) => format!(" {first}"),
        Slot::NewPath => " NEW_PATH".to_owned(),
        other => format!(" {other:?}").to_uppercase(),
    };
    format!("write `{}{}`", verb.form().name, String::from_iter(verb.form().slots.iter().map(word)))
}

fn expectation(word: &str) -> Parse<Expectation> {
    let is_errno =
        word.starts_with('E') && word.bytes().all(|it| it.is_ascii_uppercase() || it.is_ascii_digit());
    let (value, sum) = word.split_once(':').unwrap_or((word, "0"));
    let is_fact = |fact: &str| fact.split_once('=').is_some_and(|(name, _)| FACTS_OF_STAT.contains(&name));
    match word {
        _ if word.split(',').all(is_fact)
            && word.bytes().all(|it| it.is_ascii_alphanumeric() || b"=,".contains(&it)) =>
        {
            Ok(Expectation::Exactly(word.into()))
        }
        "any" => Ok(Expectation::Anything),
        _ if is_errno || (value.parse::<u64>().is_ok() && u32::from_str_radix(sum, 16).is_ok()) => {
            Ok(Expectation::Exactly(word.into()))
        }
        _ => Err("write `any`, a number, or an errno such as ENOENT after `=>`".into()),
    }
}

fn call(words: &[&str]) -> Parse<FileCall> {
    let (mut words, expected) = match words {
        [words @ .., "=>", result] => (words, expectation(result)?),
        _ => (words, Expectation::Success),
    };
    let mut caller = Caller::default();
    let name = loop {
        let Some(word) = words.split_off_first() else { return Err("add a call, such as `fsync a`".into()) };
        match (*word, word.strip_prefix("user=")) {
            ("child", _) => caller.is_child = true,
            ("second-client", _) => caller.is_second_client = true,
            (_, Some(user)) => caller.user = small(user, Slot::User)?,
            (name, None) => break name,
        }
    };
    let Some(verb) = Verb::ALL.iter().copied().find(|verb| verb.form().name == name) else {
        let fix = suggestion(name, Verb::ALL.iter().map(|verb| verb.form().name));
        return Err(format!("there is no call `{name:.30}`; {fix}"));
    };
    let slots = verb.form().slots;
    let lacks_last_flags = words.len() + 1 == slots.len() && matches!(slots.last(), Some(Slot::Flags([], _)));
    if words.len() != slots.len() && !lacks_last_flags {
        return Err(usage(verb));
    }
    let terms = words.iter().chain(&["0"]).zip(slots).map(|(word, slot)| term(word, *slot));
    Ok(FileCall { caller, verb, terms: terms.collect::<Parse<_>>()?, expected })
}
