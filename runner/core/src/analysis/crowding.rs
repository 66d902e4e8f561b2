//! Whether the host has the cores for a cell's guests, all of which are awake while a sample is timed.

use crate::matrix::Settings;
use crate::topology::Topology;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Crowding {
    cpus: usize,
    host_cores: usize,
    /// Such a guest spins on its locks while the host keeps the CPU that holds one waiting.
    has_guest_with_several_cpus: bool,
}

impl Crowding {
    /// `None` where each of the guests' CPUs can have a core.
    pub fn of(settings: &Settings, host_cores: usize) -> Option<Self> {
        let guests = Topology::of(settings, "").nodes.into_iter().map(|node| node.guest);
        let each = Vec::from_iter(guests.filter(|it| it.appliance.is_none()).map(|it| it.cpus as usize));
        let (cpus, has_guest_with_several_cpus) = (each.iter().sum(), each.iter().any(|cpus| *cpus > 1));
        (cpus > host_cores).then_some(Self { cpus, host_cores, has_guest_with_several_cpus })
    }

    /// Why a difference in time or work between two cells would be the host's. Guests with one CPU each share the
    /// cores fairly, so they can still be compared with as many others.
    pub fn obstacle(one: Option<Self>, other: Option<Self>) -> Option<String> {
        let worst = one.into_iter().chain(other).max_by_key(|it| it.cpus)?;
        (one != other || worst.has_guest_with_several_cpus).then(|| {
            format!(
                "the guests have {} CPUs awake at once and the host has {}, so their time and work would be the \
                 host's and not the kernel's",
                worst.cpus,
                crate::text::counted(worst.host_cores, "core")
            )
        })
    }
}
