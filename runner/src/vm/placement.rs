//! Where on the host guests run: cores for each job and each thread, memory nodes, and huge pages.

use kmatrix_core::error::{Blame, Error, Result};
use kmatrix_core::record::Placement;
use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::Pid;
use std::collections::BTreeMap;
use std::path::Path;

pub const VHOST_NEEDS_ROOT: &str = "before Linux 6.4, vhost's threads are the host kernel's own, and --pin needs root or CAP_SYS_NICE to pin them";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Core {
    pub number: usize,
    /// The lowest number among the threads that share its silicon.
    family: usize,
    node: Option<u32>,
}

/// One guest's part of its job's cores.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Pinning {
    /// One for each of its CPUs.
    pub cpus: Vec<usize>,
    /// For all its other threads.
    pub io: usize,
    /// Where its memory is to be.
    pub node: Option<u32>,
}

/// As the kernel writes them: `0-3,8`.
fn parse_list(text: &str) -> Option<Vec<usize>> {
    let range = |part: &str| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        let (first, last): (usize, usize) = (first.trim().parse().ok()?, last.trim().parse().ok()?);
        (first <= last && last < CpuSet::count()).then_some(first..=last)
    };
    Some(text.split(',').map(range).collect::<Option<Vec<_>>>()?.into_iter().flatten().collect())
}

fn core(number: usize) -> Core {
    let folder = Path::new("/sys/devices/system/cpu").join(format!("cpu{number}"));
    let siblings = std::fs::read_to_string(folder.join("topology/thread_siblings_list"))
        .ok()
        .and_then(|list| parse_list(&list));
    let mut entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let node = entries.find_map(|entry| entry.file_name().to_str()?.strip_prefix("node")?.parse().ok());
    Core { number, family: siblings.and_then(|all| all.first().copied()).unwrap_or(number), node }
}

/// Each job's cores. Unpinned, there is one job, with none.
pub fn cores_by_job(placement: &Placement) -> Result<Vec<Vec<Core>>> {
    let jobs = usize::from(placement.jobs.unwrap_or(1));
    if !placement.pin && placement.cores.is_none() && jobs == 1 {
        return Ok(vec![Vec::new()]);
    }
    let allowed = sched_getaffinity(Pid::from_raw(0)).or_host("cannot read which cores may be used")?;
    let mut numbers: Vec<usize> = match &placement.cores {
        Some(list) => parse_list(list).ok_or_else(|| {
            Error::Input(format!("--cores: `{list}` is not a list of cores; write one like 2-15,18"))
        })?,
        None => (0..CpuSet::count()).filter(|number| allowed.is_set(*number) == Ok(true)).collect(),
    };
    numbers.sort_unstable();
    numbers.dedup();
    // An isolated core is not in our own mask and can still be had, so each is tried, on a thread of its own.
    let is_refused = |number: &&usize| {
        std::thread::scope(|scope| scope.spawn(|| pin(0, &[**number]).is_err()).join().unwrap_or(true))
    };
    if let Some(number) = numbers.iter().find(is_refused) {
        return Err(Error::Host(format!("--cores: this host has no core {number} that may be used")));
    }
    divide(numbers.into_iter().map(core).collect(), jobs)
}

/// Two jobs never get threads of one core, which would slow each other down.
fn divide(mut cores: Vec<Core>, jobs: usize) -> Result<Vec<Vec<Core>>> {
    cores.sort_by_key(|core| (core.node, core.family));
    let families: Vec<&[Core]> = cores.chunk_by(|a, b| a.family == b.family).collect();
    match families.len() / jobs {
        0 => Err(Error::Host(format!(
            "--jobs: {jobs} jobs need as many whole cores, and there are {}",
            families.len()
        ))),
        each => Ok(families.chunks(each).take(jobs).map(<[&[Core]]>::concat).collect()),
    }
}

/// Each guest has its count of CPUs, and the node of its network card. Threads share a core only when all are taken.
pub fn pinnings(cores: &[Core], guests: &[(u32, Option<u32>)]) -> Vec<Pinning> {
    let mut taken: BTreeMap<usize, usize> = BTreeMap::new();
    let mut take = |near: Option<u32>| {
        let uses = |core: &Core| taken.get(&core.number).copied().unwrap_or(0);
        let family_uses =
            |of: &Core| cores.iter().filter(|core| core.family == of.family).map(uses).sum::<usize>();
        let best = *cores
            .iter()
            .min_by_key(|core| (uses(core), near.is_some() && core.node != near, family_uses(core)))?;
        *taken.entry(best.number).or_default() += 1;
        Some(best.number)
    };
    let cpus: Vec<Vec<usize>> =
        guests.iter().map(|(count, near)| (0..*count).filter_map(|_| take(*near)).collect()).collect();
    cpus.into_iter()
        .zip(guests)
        .filter_map(|(cpus, (_, node))| Some(Pinning { cpus, io: take(*node)?, node: *node }))
        .collect()
}

/// Thread 0 is the caller.
pub fn pin(thread: u32, cores: &[usize]) -> nix::Result<()> {
    let mut set = CpuSet::new();
    cores.iter().try_for_each(|core| set.set(*core))?;
    sched_setaffinity(Pid::from_raw(thread.cast_signed()), &set)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Two nodes of four cores, each with a second thread numbered eight higher.
    fn host() -> Vec<Core> {
        (0..16)
            .map(|number| Core { number, family: number % 8, node: Some(u32::from(number % 8 >= 4)) })
            .collect()
    }

    #[test]
    fn jobs_get_whole_cores_of_their_own() {
        let numbers = |share: &Vec<Core>| share.iter().map(|core| core.number).collect::<Vec<_>>();
        assert_eq!(
            divide(host(), 3).unwrap().iter().map(numbers).collect::<Vec<_>>(),
            [[0, 8, 1, 9], [2, 10, 3, 11], [4, 12, 5, 13]]
        );
        assert!(divide(host(), 9).is_err());
    }

    #[test]
    fn guest_sits_beside_its_card_and_second_threads_are_used_last() {
        let [client, server] = &pinnings(&host(), &[(2, Some(1)), (2, Some(0))])[..] else { panic!() };
        assert_eq!(
            [(&client.cpus[..], client.io), (&server.cpus[..], server.io)],
            [(&[4, 5][..], 6), (&[0, 1][..], 2)]
        );
        assert_eq!(
            (parse_list("0-2, 8\n"), parse_list("3-1"), parse_list("0-99999999")),
            (Some(vec![0, 1, 2, 8]), None, None)
        );
    }
}
