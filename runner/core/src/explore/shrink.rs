//! Takes away from a program all that a difference does not need.

use super::generate::FEW_FILES;
use crate::error::Result;
use crate::listing::{Listing, Term, plain};
use kmatrix_protocol::{Caller, Slot};

const SMALL: u64 = 64 << 10;

/// Each is the program with one thing less or smaller.
fn simpler(listing: &Listing) -> Vec<Listing> {
    let mut all = Vec::new();
    let mut with = |change: &dyn Fn(&mut Listing)| {
        let mut simpler = listing.clone();
        change(&mut simpler);
        simpler.prune();
        all.extend((simpler != *listing && !simpler.calls.is_empty()).then_some(simpler));
    };
    // Most differences need only the steps on one file or folder.
    for name in listing.given.iter().map(|given| given.name.as_str()) {
        with(&|it| it.calls.retain(|call| call.paths().any(|path| path.split('/').next() == Some(name))));
    }
    // Whatever is large makes each further try slow.
    for place in 0..listing.given.len() {
        with(&|it| it.given[place].files = it.given[place].files.map(|files| files.min(FEW_FILES)));
        with(&|it| it.given[place].size = it.given[place].size.min(SMALL));
    }
    for (place, call) in listing.calls.iter().enumerate() {
        for (slot, term) in call.terms.iter().enumerate() {
            if let (Term::Number(SMALL..), Slot::Length) = (term, call.verb.form().slots[slot]) {
                with(&|it| it.calls[place].terms[slot] = Term::Number(SMALL));
            }
        }
    }
    let places = || (0..listing.calls.len()).rev();
    places().for_each(|place| with(&|it| _ = it.calls.remove(place)));
    with(&|it| it.mount_options.clear());
    with(&|it| it.is_on_xfs = false);
    let parts: [fn(&mut Caller); 3] =
        [|it| it.user = 0, |it| it.is_child = false, |it| it.is_second_client = false];
    for part in parts {
        with(&|it| it.calls.iter_mut().for_each(|call| part(&mut call.caller)));
    }
    for (name, link) in listing.given.iter().filter_map(|it| Some((&it.name, it.link.as_ref()?))) {
        with(&|it| {
            let terms = it.calls.iter_mut().flat_map(|call| &mut call.terms);
            let of_link = terms.filter(|term| matches!(term, Term::Name(path) if path == name));
            of_link.for_each(|term| *term = Term::Name(link.target.clone()));
        });
    }
    for (place, given) in listing.given.iter().enumerate() {
        with(&|it| (it.given[place].mode, it.given[place].owner) = (plain("", given.files).mode, 0));
    }
    for place in places() {
        for (slot, term) in listing.calls[place].terms.iter().enumerate() {
            let (Term::Flags(flags), Slot::Flags(_, optional)) =
                (term, listing.calls[place].verb.form().slots[slot])
            else {
                continue;
            };
            for flag in flags.iter().filter(|flag| optional.contains(flag)) {
                let others = Term::Flags(flags.iter().copied().filter(|other| other != flag).collect());
                with(&|it| it.calls[place].terms[slot] = others.clone());
            }
        }
    }
    all
}

/// It ends when nothing more can go, or when `still_shows` gives `None` for want of time.
pub fn shrink(
    mut listing: Listing,
    mut still_shows: impl FnMut(&Listing) -> Result<Option<bool>>,
) -> Result<Listing> {
    // The search goes on from where it last took something away, and so comes round to each choice once more.
    let (mut place, mut misses, mut choices) = (0, 0, simpler(&listing));
    while misses < choices.len() {
        place %= choices.len();
        match still_shows(&choices[place])? {
            None => break,
            Some(false) => (place, misses) = (place + 1, misses + 1),
            Some(true) => {
                listing = choices.swap_remove(place);
                (misses, choices) = (0, simpler(&listing));
            }
        }
    }
    Ok(listing)
}
