//! Remembers which circumstances each verb has met, so that the generator can prefer new ones.
//!
//! Most faults need two things at once, such as a flag and a size. Blind chance tries the common pairs again and again
//! before it comes to the rare ones.

use crate::listing::{FileCall, Listing, Term};
use kmatrix_protocol::{Slot, Verb, VerbFamily};
use std::collections::{BTreeMap, BTreeSet};

/// What a path names when a call is made, as far as the program's text tells.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Target {
    Missing,
    File {
        size: u64,
    },
    Folder {
        files: u32,
    },
    Link {
        is_symbolic: bool,
        is_to_folder: bool,
    },
    /// What this call has made, or has taken the name of while it was open.
    LeftBy(Verb),
}

/// One thing about a call. A leading number is the place of an argument.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Circumstance {
    Path(usize, Target),
    Number(usize, u64),
    Flag(usize, i64),
    /// Of the last `open` of its first path.
    OpenFlag(i64),
    /// The last call on its first path, and whether another client made that.
    After(Option<(VerbFamily, bool)>),
    Caller {
        is_root: bool,
        is_child: bool,
        is_second_client: bool,
    },
}

type Combination = (Verb, Circumstance, Circumstance);

#[derive(Default)]
pub(super) struct Variety {
    tried: BTreeSet<Combination>,
    /// That of each verb's last call.
    novelties: BTreeMap<Verb, usize>,
}

fn flags_of(call: &FileCall) -> impl Iterator<Item = (usize, i64)> {
    let of_term = |(place, term): (usize, &Term)| match term {
        Term::Flags(flags) if flags.is_empty() => vec![(place, 0)],
        Term::Flags(flags) => flags.iter().map(|(_, value)| (place, *value)).collect(),
        _ => Vec::new(),
    };
    call.terms.iter().enumerate().flat_map(of_term)
}

fn target(listing: &Listing, place: usize, path: &str) -> Target {
    let opens = |call: &FileCall| {
        (call.verb == Verb::Open || call.verb.takes_descriptor()) && call.paths().any(|it| it == path)
    };
    let is_open = listing.calls[place].verb.takes_descriptor() && listing.calls[..place].iter().any(opens);
    let effect = |call: &FileCall| {
        let (slots, named) = (call.verb.form().slots, call.paths().position(|it| it == path)?);
        match call.verb {
            _ if slots[named] == Slot::NewPath => Some(Target::LeftBy(call.verb)),
            Verb::Open if call.has_flag("O_CREAT") => Some(Target::LeftBy(call.verb)),
            Verb::Unlink | Verb::Rename if is_open => Some(Target::LeftBy(call.verb)),
            Verb::Unlink | Verb::Rename => Some(Target::Missing),
            _ => None,
        }
    };
    let given = || {
        let (name, entry) = path.split_once('/').unwrap_or((path, ""));
        let given = listing.given.iter().find(|given| given.name == name)?;
        if let Some(link) = &given.link {
            let is_to_folder = listing.given.iter().any(|it| it.name == link.target && it.files.is_some());
            return Some(Target::Link { is_symbolic: link.is_symbolic, is_to_folder });
        }
        match given.files {
            Some(files) if entry.is_empty() => Some(Target::Folder { files }),
            Some(files) if files == 0 || entry != "entry-0" => None,
            _ => Some(Target::File { size: given.size }),
        }
    };
    let own_folder = (path == ".").then_some(Target::Folder { files: 3 });
    listing.calls[..place]
        .iter()
        .rev()
        .find_map(effect)
        .or_else(given)
        .or(own_folder)
        .unwrap_or(Target::Missing)
}

/// Each pair of the circumstances of the call at this place.
fn combinations(listing: &Listing, place: usize) -> Vec<Combination> {
    let call @ FileCall { verb, caller, .. } = &listing.calls[place];
    let paths = call.paths().enumerate().map(|(slot, path)| (slot, target(listing, place, path)));
    let mut all = Vec::new();
    for (slot, target) in paths {
        let path = Circumstance::Path(slot, target);
        // Such a call fails whatever else it has.
        if target == Target::Missing && verb.form().slots[slot] != Slot::NewPath && !call.has_flag("O_CREAT")
        {
            return vec![(*verb, path, path)];
        }
        all.push(path);
    }
    for (slot, term) in call.terms.iter().enumerate() {
        all.extend(if let Term::Number(number) = term {
            Some(Circumstance::Number(slot, *number))
        } else {
            None
        });
    }
    all.extend(flags_of(call).map(|(slot, flag)| Circumstance::Flag(slot, flag)));
    let mut earlier =
        listing.calls[..place].iter().rev().filter(|it| it.paths().next() == call.paths().next());
    let is_foreign = |it: &FileCall| it.caller.is_second_client != caller.is_second_client;
    all.push(Circumstance::After(earlier.clone().next().map(|it| (it.verb.form().family, is_foreign(it)))));
    let open = earlier.find(|it| it.verb == Verb::Open).filter(|_| verb.takes_descriptor());
    all.extend(open.into_iter().flat_map(flags_of).map(|(_, flag)| Circumstance::OpenFlag(flag)));
    let (is_root, is_child, is_second_client) = (caller.user == 0, caller.is_child, caller.is_second_client);
    all.push(Circumstance::Caller { is_root, is_child, is_second_client });
    let with_later = |(place, first): (usize, &Circumstance)| {
        let first = *first;
        all[place + 1..].iter().map(move |second| (*verb, first, *second))
    };
    all.iter().enumerate().flat_map(with_later).collect()
}

impl Variety {
    /// How many in a hundred of the call's combinations no earlier call has had.
    pub(super) fn novelty(&self, listing: &Listing, place: usize) -> usize {
        let all = combinations(listing, place);
        100 * all.iter().filter(|it| !self.tried.contains(it)).count() / all.len()
    }

    pub(super) fn note(&mut self, listing: &Listing, place: usize) {
        self.novelties.insert(listing.calls[place].verb, self.novelty(listing, place));
        self.tried.extend(combinations(listing, place));
    }

    /// From 1 for a verb whose last call had nothing new, up to 5. A verb with few circumstances soon has tried them all.
    pub(super) fn promise(&self, verb: Verb) -> u32 {
        self.novelties.get(&verb).map_or(5, |novelty| 1 + novelty.div_ceil(25)).try_into().unwrap_or(1)
    }
}
