//! Makes programs at random, and new ones from those that have reached new code.

use super::variety::Variety;
use crate::listing::{ATTRIBUTES, FileCall, Listing, Term, is_change, linked, plain};
use crate::units::{KIB, MIB};
use fastrand::Rng;
use kmatrix_protocol::{Caller, Expectation, Given, Slot, Verb, VerbFamily};
use std::collections::BTreeMap;

pub const MOST_STEPS: usize = 8;
/// So many new programs run in one go. A mount and an unmount cost a guest as much as an ordinary program does.
const BATCH: usize = 24;
/// A second client and a mount option together take yet another mount, which only one batch in so many has.
const BOTH_EVERY: usize = 4;
/// XFS is for the programs that clone, which ext4 and tmpfs cannot, and for one in so many others.
const XFS_EVERY: u32 = 8;
/// Each step is the least tried of so many with its verb.
const CANDIDATES: usize = 8;
pub(super) const FEW_FILES: u32 = 20;

/// Each list has its choices with their weights. Sizes lie on both sides of a page, a folio and a call.
const SIZES: &[(u64, u32)] = &[
    (0, 3),
    (100, 3),
    (4 * KIB, 3),
    (20 * KIB, 5),
    (100_000, 4),
    (256 * KIB, 2),
    (MIB + 512, 1),
    (3 * MIB, 1),
];
const OFFSETS: &[(u64, u32)] =
    &[(0, 12), (1, 1), (512, 1), (4 * KIB, 3), (10_000, 2), (64 * KIB, 2), (MIB, 1)];
const LENGTHS: &[(u64, u32)] =
    &[(1, 5), (512, 3), (4 * KIB, 8), (10_000, 3), (64 * KIB, 4), (256 * KIB, 2), (2 * MIB, 3)];
const FOLDER_SIZES: &[(u32, u32)] = &[(0, 2), (1, 2), (4, 4), (20, 3)];
/// A folder that is listed has a power of two up to this one, or a file more or less. Batches tend to end there.
const LISTED_POWER: u32 = 7;
/// It takes many replies, and more than one read of the C library's. Such a program costs as much as forty others, so
/// it is not left to chance: the ways to list the folder take turns.
const LARGE_FOLDER: u32 = 1200;
/// Names alone, attributes during the listing and after it, and a folder that changes under its reader.
const WAYS_TO_LIST: [&str; 4] = ["NOTHING", "STAT", "STAT AFTER_LISTING", "UNLINK"];
/// One program in so many has a large folder: until each way has had a turn, and from then on.
const LARGE_EVERY: [usize; 2] = [12, 300];
/// What `list` can do that has no bearing on how a folder is read. A few files show what these cost.
const WORK_ON_CONTENT: [&str; 3] = ["READ", "CHMOD", "GETXATTR"];
const MODES: &[(u64, u32)] = &[
    (0o666, 8),
    (0o777, 4),
    (0o644, 3),
    (0o755, 2),
    (0o600, 2),
    (0o444, 1),
    (0o200, 1),
    (0o6777, 1),
    (0o1777, 1),
    (0, 1),
];
const USERS: &[(u64, u32)] = &[(0, 4), (1000, 3), (1001, 1)];
/// On both sides of the timeouts of attributes, and of a lease.
const SLEEPS: &[(u64, u32)] = &[(1, 2), (4, 3), (35, 2), (100, 1)];
const OPTIONS: &[&str] = &[
    "noac",
    "actimeo=0",
    "actimeo=1",
    "nocto",
    "sync",
    "lookupcache=none",
    "lookupcache=positive",
    "nordirplus",
    "rsize=4096",
    "wsize=4096",
    "rsize=65536",
    "wsize=65536",
    "noatime",
    "noacl",
    "soft",
];
/// The number of steps that lead up to a call on a descriptor.
const PRELUDES: &[(usize, u32)] = &[(0, 3), (1, 1), (2, 1)];
/// The flags of `open` that bear on later calls.
const LASTING_FLAGS: [&str; 4] = ["O_APPEND", "O_DIRECT", "O_SYNC", "O_DSYNC"];
/// What may happen to a file while it is open.
const DISTURBANCES: [Verb; 6] =
    [Verb::Unlink, Verb::Rename, Verb::Chmod, Verb::Truncate, Verb::Write, Verb::Lock];
/// So many of those make a name stale that a client has looked up, if another client does them.
const DISTURBANCES_OF_A_NAME: usize = 3;
/// Each has its target, and whether it is symbolic. Only calls on a path get them, since an open file has no name.
const LINKS: [(&str, &str, bool); 3] = [("to-d", "d", true), ("to-a", "a", true), ("also-a", "a", false)];
const FILES: &[(&str, u32)] = &[("a", 12), ("b", 2), ("d/entry-0", 2), ("new", 2)];
const FOLDERS: &[(&str, u32)] = &[("d", 12), (".", 1), ("new", 1)];
const FREE_PATHS: &[(&str, u32)] = &[("new", 6), ("d/new", 2), ("b", 1)];

#[derive(Clone, Copy)]
enum Shape {
    Free,
    BetweenTwoLooks,
}

pub struct Generator {
    dice: Rng,
    /// Those that the matrix does not set itself. The batches take them in turn.
    options: Vec<&'static str>,
    /// By shape. A change that no look has followed is still to be tried between two looks.
    varieties: [Variety; 2],
    /// Of the program that is being made.
    shape: Shape,
    programs: usize,
    /// Each verb meets the disturbances in turn. These are the one that it began with, and how many it has met.
    disturbed: BTreeMap<Verb, (usize, usize)>,
    /// In the order in which they get the large folder.
    ways_to_list: [&'static str; WAYS_TO_LIST.len()],
}

/// Applications do some things far more often than others.
fn weight(verb: Verb) -> u32 {
    match verb {
        Verb::Open | Verb::Write | Verb::Stat | Verb::List => 8,
        Verb::Read | Verb::Close | Verb::MapWrite | Verb::Fsync => 4,
        _ if verb.form().family == VerbFamily::Xattr || verb.form().family == VerbFamily::Locking => 2,
        _ => 1,
    }
}

pub(super) fn is_slow(listing: &Listing) -> bool {
    listing.given.iter().any(|given| given.files >= Some(LARGE_FOLDER))
}

impl Generator {
    /// `own_options` are those of the cells' mounts.
    pub fn new(seed: u64, own_options: &[String]) -> Self {
        let name = |option: &str| option.split('=').next().unwrap_or_default().to_owned();
        let is_free = |option: &&str| own_options.iter().all(|own| name(own) != name(option));
        let mut options = Vec::from_iter(OPTIONS.iter().copied().filter(is_free));
        let (mut dice, mut ways_to_list) = (Rng::with_seed(seed), WAYS_TO_LIST);
        dice.shuffle(&mut ways_to_list);
        dice.shuffle(&mut options);
        Self {
            dice,
            options,
            varieties: Default::default(),
            shape: Shape::Free,
            programs: 0,
            disturbed: BTreeMap::new(),
            ways_to_list,
        }
    }

    fn pick<T: Copy>(&mut self, choices: &[(T, u32)]) -> T {
        let mut left = self.dice.u32(..choices.iter().map(|(_, weight)| weight).sum::<u32>());
        let is_chosen = |(_, weight): &&(T, u32)| left.checked_sub(*weight).map(|rest| left = rest).is_none();
        choices.iter().find(is_chosen).unwrap_or(&choices[0]).0
    }

    fn one_in(&mut self, odds: u32) -> bool {
        self.dice.u32(..odds) == 0
    }

    fn small(&mut self, choices: &[(u64, u32)]) -> u32 {
        self.pick(choices).try_into().unwrap_or(0)
    }

    fn term(&mut self, slot: Slot) -> Term {
        let name = |name: &str| Term::Name(name.into());
        match slot {
            Slot::Path if self.one_in(12) => name(LINKS[self.dice.usize(..LINKS.len())].0),
            Slot::Folder if self.one_in(12) => name(LINKS[0].0),
            Slot::Path if self.one_in(8) => name(self.pick(FOLDERS)),
            Slot::File if self.one_in(24) => name(self.pick(FOLDERS)),
            Slot::File | Slot::Path => name(self.pick(FILES)),
            Slot::Folder => name(self.pick(FOLDERS)),
            Slot::NewPath => name(self.pick(FREE_PATHS)),
            Slot::Attribute if self.one_in(4) => name(ATTRIBUTES[self.dice.usize(..ATTRIBUTES.len())]),
            Slot::Attribute => name(ATTRIBUTES[0]),
            Slot::Offset => Term::Number(self.pick(OFFSETS)),
            Slot::Length => Term::Number(self.pick(LENGTHS)),
            Slot::Mode => Term::Number(self.pick(MODES)),
            Slot::User => Term::Number(self.pick(USERS)),
            Slot::Seconds => Term::Number(self.pick(SLEEPS)),
            Slot::Flags(one_of, any_of) => {
                // The first is the usual one.
                let first = if self.one_in(4) { one_of.first() } else { self.dice.choice(one_of) };
                let odds = (any_of.len() as u64 * 2 / 3 + 2).try_into().unwrap_or(1);
                Term::Flags(
                    first.into_iter().chain(any_of.iter().filter(|_| self.one_in(odds))).copied().collect(),
                )
            }
        }
    }

    /// `cast` has the most that the program's callers differ in.
    fn call(&mut self, verb: Verb, cast: Caller) -> FileCall {
        let terms = verb.form().slots.iter().map(|slot| self.term(*slot)).collect();
        let caller = Caller {
            user: if self.one_in(4) || verb == Verb::DropCaches { 0 } else { cast.user },
            is_child: cast.is_child && self.one_in(3),
            is_second_client: cast.is_second_client && self.one_in(3),
        };
        FileCall { caller, verb, terms, expected: Expectation::Anything }
    }

    /// What comes before a call, in so many steps. A call on a descriptor gets an `open` with a flag that may change what
    /// it does, and one on a path gets a lookup. Then this client or another does something to the file.
    fn prelude_to(&mut self, call: &FileCall, steps: usize, turn: usize) -> Vec<FileCall> {
        let Slot::Flags(modes, others) = Verb::Open.form().slots[1] else { return Vec::new() };
        let lasting = Vec::from_iter(others.iter().filter(|(name, _)| LASTING_FLAGS.contains(name)).copied());
        let flag = self.dice.choice(lasting).filter(|_| steps == 1 || self.one_in(4));
        let flags = Term::Flags([modes[0]].into_iter().chain(flag).collect());
        let caller = Caller { is_child: false, ..call.caller };
        let mut first = match call.verb.takes_descriptor() {
            true => FileCall {
                caller,
                verb: Verb::Open,
                terms: vec![call.terms[0].clone(), flags],
                ..call.clone()
            },
            false => FileCall { caller, ..self.call(Verb::Stat, caller) },
        };
        first.terms[0] = call.terms[0].clone();
        let mut disturbance = self.call(DISTURBANCES[turn % DISTURBANCES.len()], Caller::default());
        disturbance.caller.is_second_client = (turn / DISTURBANCES.len()).is_multiple_of(2);
        disturbance.terms[0] = call.terms[0].clone();
        [first, disturbance].into_iter().take(steps).collect()
    }

    /// The program with one more call at this place, and perhaps a prelude to it.
    fn lengthened(&mut self, listing: &Listing, place: usize, cast: Caller) -> Listing {
        self.shape = Shape::Free;
        let verb = self.verb(weight);
        self.with_call(listing, (place, MOST_STEPS - listing.calls.len() - 1), verb, cast)
    }

    fn verb(&mut self, weight: impl Fn(Verb) -> u32) -> Verb {
        let variety = &self.varieties[self.shape as usize];
        self.pick(&Vec::from_iter(
            Verb::ALL.iter().map(|verb| (*verb, weight(*verb) * variety.promise(*verb))),
        ))
    }

    /// The prelude has at most `room` steps.
    fn with_call(
        &mut self,
        listing: &Listing,
        (place, room): (usize, usize),
        verb: Verb,
        cast: Caller,
    ) -> Listing {
        let (starts, kinds, usual) = match verb.form().slots.first() {
            Some(Slot::File) => (DISTURBANCES.len(), 2 * DISTURBANCES.len(), self.pick(PRELUDES)),
            Some(Slot::Path | Slot::Folder) if room >= 2 && verb != Verb::Close => {
                (1, DISTURBANCES_OF_A_NAME, 0)
            }
            _ => (1, 0, 0),
        };
        let start = || (self.dice.usize(..starts), 0);
        let (first, met) = *self.disturbed.entry(verb).or_insert_with(start);
        // A verb is picked less as its calls grow alike, so it must not wait long for a disturbance that it has not met.
        let is_due = met < kinds && self.one_in(4);
        let (before, turn) = (if is_due { 2 } else { usual }.min(room), first + met);
        self.disturbed.insert(verb, (first, met + usize::from(before == 2)));
        let mut candidate = |_| {
            let (mut longer, call) = (listing.clone(), self.call(verb, cast));
            let prelude = if before > 0 { self.prelude_to(&call, before, turn) } else { Vec::new() };
            longer.calls.splice(place..place, prelude.into_iter().chain([call]));
            self.completed(longer)
        };
        let (candidates, last) = (Vec::from_iter((0..CANDIDATES).map(&mut candidate)), place + before);
        let merit = |it: &Listing| {
            (it.given.starts_with(&listing.given), self.varieties[self.shape as usize].novelty(it, last))
        };
        let best = candidates.into_iter().max_by_key(merit).unwrap_or_default();
        self.varieties[self.shape as usize].note(&best, last);
        best
    }

    fn cast(&mut self) -> Caller {
        let user = if self.one_in(3) { self.small(USERS) } else { 0 };
        Caller { user, is_child: self.one_in(5), is_second_client: self.one_in(6) }
    }

    fn given(&mut self, name: &str, is_listed: bool) -> Given {
        let files = (name == "d").then(|| match is_listed {
            true => (1 << self.dice.u32(..=LISTED_POWER)) + self.dice.u32(..3) - 1,
            false => self.pick(FOLDER_SIZES),
        });
        let size = match files {
            None => self.pick(SIZES),
            Some(..=FEW_FILES) => self.pick(&SIZES[..3]),
            Some(_) => 0,
        };
        let mut given = Given { size, ..plain(name, files) };
        if self.one_in(3) {
            (given.mode, given.owner) = (self.small(MODES), self.small(USERS));
        }
        given
    }

    /// Gives the program what its steps name, and no more.
    fn completed(&mut self, mut listing: Listing) -> Listing {
        let mut lists = listing.calls.iter().filter(|call| call.verb == Verb::List && call.paths().eq(["d"]));
        let is_listed = lists.clone().next().is_some();
        let works_on_each = lists.any(|call| WORK_ON_CONTENT.iter().any(|it| call.has_flag(it)));
        for name in ["a", "b", "d"] {
            if listing.given.iter().all(|given| given.name != name) {
                listing.given.push(self.given(name, is_listed));
            }
        }
        for (name, target, is_symbolic) in LINKS {
            if listing.given.iter().all(|given| given.name != name) {
                listing.given.push(linked(name, target, is_symbolic));
            }
        }
        for given in listing.given.iter_mut().filter(|_| works_on_each || !is_listed) {
            given.files = given.files.map(|files| files.min(FEW_FILES));
        }
        listing.prune();
        listing
    }

    /// That of this batch.
    fn mount_options(&self) -> Vec<String> {
        let turn = self.programs.saturating_sub(1) / BATCH;
        Vec::from_iter(self.options.iter().cycle().nth(turn).map(|option| (*option).to_owned()))
    }

    /// A look at a file, which fills the client's caches, a change or two to it, and the same look again.
    fn between_two_looks(&mut self, mut listing: Listing) -> Listing {
        self.shape = Shape::BetweenTwoLooks;
        let is_foreign = self.one_in(4);
        let changes = if is_foreign { 1 } else { self.dice.usize(1..=2) };
        for _ in 0..changes {
            // Each must keep the caches true in a way of its own, so the rare ones weigh more here.
            let is_wanted = |verb: Verb| is_change(verb) && (!is_foreign || verb.takes_descriptor());
            let verb = self.verb(|verb| u32::from(is_wanted(verb)) * weight(verb).min(3));
            let (cast, room) =
                (Caller { user: self.cast().user, ..Caller::default() }, usize::from(!is_foreign));
            listing = self.with_call(&listing, (listing.calls.len(), room), verb, cast);
        }
        let Some(change) = listing.calls.last_mut() else { return listing };
        (change.caller.is_child, change.caller.is_second_client) = (is_foreign, is_foreign);
        let path = change.paths().last().unwrap_or(".");
        let looks = match change.verb.form().family {
            _ if is_foreign => format!("child fstat {path}; child read {path} 0 4M"),
            VerbFamily::Naming => {
                let folder = path.split_once('/').map_or(".", |(folder, _)| folder);
                format!("stat {path} STATX_BASIC_STATS; list {folder} NOTHING")
            }
            VerbFamily::Changing => format!("stat {path} STATX_BASIC_STATS; user=1000 access {path} W_OK"),
            VerbFamily::Xattr => format!("getxattr {path} {}; listxattr {path}", ATTRIBUTES[0]),
            _ => format!("stat {path} STATX_BASIC_STATS; read {path} 0 4M"),
        };
        let mut looks = looks.parse::<Listing>().unwrap_or_default().calls;
        looks.iter_mut().for_each(|look| look.expected = Expectation::Anything);
        self.dice.shuffle(&mut looks);
        listing.calls = [&looks[..self.dice.usize(..=looks.len())], &listing.calls, &looks].concat();
        self.completed(listing)
    }

    fn fresh(&mut self) -> Listing {
        let (cast, length) = (self.cast(), self.dice.usize(2..=MOST_STEPS));
        let mount_options = if self.one_in(5) { self.mount_options() } else { Vec::new() };
        let mut listing = Listing { mount_options, ..Listing::default() };
        if self.one_in(3) {
            return self.between_two_looks(listing);
        }
        while listing.calls.len() < length {
            listing = self.lengthened(&listing, listing.calls.len(), cast);
        }
        listing
    }

    /// If it is time for one. Once each way has had a turn alone, it comes with another step.
    fn with_large_folder(&mut self) -> Option<Listing> {
        let ([often, seldom], ways) = (LARGE_EVERY, self.ways_to_list.len());
        let (number, period) = match self.programs.checked_sub(often * ways) {
            None => (self.programs, often),
            Some(later) => (later + 1, seldom),
        };
        let way = Some(self.ways_to_list[number / period % ways]).filter(|_| number % period == 0)?;
        let alone = format!("given folder d files={LARGE_FOLDER}; list d {way} => any").parse().ok()?;
        let cast = self.cast();
        Some(if period == often { alone } else { self.lengthened(&alone, 0, cast) })
    }

    /// Programs that need few mounts between them, in the order in which they should run.
    pub fn batch(&mut self, corpus: &[Listing], has_xfs: bool) -> Vec<Listing> {
        let may_have_both = self.programs / BATCH % BOTH_EVERY == BOTH_EVERY - 1;
        let mut batch = Vec::from_iter((0..BATCH).map(|_| self.next(corpus)));
        for listing in &mut batch {
            let clones = listing.calls.iter().any(|call| call.verb == Verb::Clone);
            let is_plain =
                listing.mount_options.is_empty() && !listing.has_second_client() && !is_slow(listing);
            listing.is_on_xfs = has_xfs && (clones || (is_plain && self.one_in(XFS_EVERY)));
            let may_have_option = !listing.is_on_xfs && (may_have_both || !listing.has_second_client());
            let is_kept = may_have_option && !listing.mount_options.is_empty();
            listing.mount_options = if is_kept { self.mount_options() } else { Vec::new() };
        }
        batch.sort_by_key(|it| (it.is_on_xfs, it.mount_options.clone(), it.has_second_client()));
        batch
    }

    /// One time in three it is a change to a program of the `corpus`, and the later ones are the likelier.
    pub fn next(&mut self, corpus: &[Listing]) -> Listing {
        let large = self.with_large_folder();
        self.programs += 1;
        if let Some(large) = large {
            return large;
        }
        if corpus.is_empty() || !self.one_in(3) {
            return self.fresh();
        }
        let mut listing =
            corpus[self.dice.usize(..corpus.len()).max(self.dice.usize(..corpus.len()))].clone();
        // A large folder is too slow to be tried again with some other step changed.
        listing.given.retain(|given| given.files < Some(LARGE_FOLDER));
        for _ in 0..2 {
            let (place, cast) = (self.dice.usize(..listing.calls.len()), self.cast());
            match self.dice.u8(..6) {
                0 => listing.given.clear(),
                1 => listing.mount_options = self.mount_options(),
                2 | 3 => {
                    let slots = listing.calls[place].verb.form().slots;
                    if let Some(slot) = self.dice.choice(0..slots.len()) {
                        listing.calls[place].terms[slot] = self.term(slots[slot]);
                    }
                }
                _ if listing.calls.len() < MOST_STEPS => listing = self.lengthened(&listing, place + 1, cast),
                _ => {
                    listing.calls.remove(place);
                    listing = self.lengthened(&listing, place, cast);
                }
            }
        }
        self.completed(listing)
    }
}
