//! A profile whose functions can be looked up by name. A report explains each test of a boot, and all share one of these.

use crate::record::Profile;
use crate::role::Role;
use foldhash::HashMap;
use std::collections::BTreeMap;
use std::ops::Deref;
use std::rc::Rc;
use std::sync::{LazyLock, Mutex, PoisonError};

/// Each name of a function or a subsystem has one number in all profiles, since comparing their texts took most of a
/// report's time.
static NUMBERS: LazyLock<Mutex<HashMap<Box<str>, usize>>> = LazyLock::new(Mutex::default);

pub struct IndexedProfile {
    profile: Profile,
    /// For each function, the numbers of its name and its subsystem.
    pub(super) numbers: Vec<[usize; 2]>,
    /// For each side, by the number of a name: the place of a function of that name that ran there.
    places: BTreeMap<Role, Vec<Whereabouts<u32>>>,
}

/// In which subsystem the functions of one name are.
#[derive(Clone, Copy)]
pub(super) enum Whereabouts<T> {
    Nowhere,
    In(T),
    InSeveral,
}

impl<T: Copy> Whereabouts<T> {
    pub(super) fn and(self, other: Self, subsystem_of: impl Fn(T) -> usize) -> Self {
        match (self, other) {
            (Self::Nowhere, found) | (found, Self::Nowhere) => found,
            (Self::In(one), Self::In(other)) if subsystem_of(one) == subsystem_of(other) => self,
            _ => Self::InSeveral,
        }
    }
}

impl IndexedProfile {
    pub fn of(profile: Profile) -> Rc<Self> {
        let mut known = NUMBERS.lock().unwrap_or_else(PoisonError::into_inner);
        let mut number = |name: &String| {
            let next = known.len();
            known
                .get(name.as_str())
                .copied()
                .unwrap_or_else(|| *known.entry(name.as_str().into()).or_insert(next))
        };
        let numbers = Vec::from_iter(
            profile.functions.iter().map(|(name, subsystem)| [name, subsystem].map(&mut number)),
        );
        let of_side = |side: Role| {
            let mut places = vec![Whereabouts::Nowhere; known.len()];
            for place in profile.places_of(side).filter_map(|place| u32::try_from(place).ok()) {
                let so_far = &mut places[numbers[place as usize][0]];
                *so_far = so_far.and(Whereabouts::In(place), |place| numbers[place as usize][1]);
            }
            (side, places)
        };
        Rc::new(Self { places: Role::ALL.map(of_side).into(), numbers, profile })
    }

    /// It gives the subsystem's number and its name.
    pub(super) fn find(&self, name: usize, side: Role) -> Whereabouts<(usize, &str)> {
        match self.places[&side].get(name) {
            None | Some(Whereabouts::Nowhere) => Whereabouts::Nowhere,
            Some(Whereabouts::InSeveral) => Whereabouts::InSeveral,
            Some(&Whereabouts::In(place)) => {
                Whereabouts::In((self.numbers[place as usize][1], &self.functions[place as usize].1))
            }
        }
    }
}

impl Deref for IndexedProfile {
    type Target = Profile;

    fn deref(&self) -> &Profile {
        &self.profile
    }
}
