//! Stands in for nfsdcld: it notes the NFSv4 clients that may reclaim their state after a restart.

use crate::{init, pipes};
use anyhow::Result;
use std::collections::BTreeSet;
use std::fs::File;
use std::sync::{Mutex, MutexGuard, PoisonError};

// A message is a version, a command, a status, an id and a name with its length (`linux/nfsd/cld.h`).
const CREATE: u8 = 0;
const REMOVE: u8 = 1;
const GRACE_START: u8 = 4;
const NAME_AT: usize = 10;

fn clients() -> MutexGuard<'static, BTreeSet<Vec<u8>>> {
    static CLIENTS: Mutex<BTreeSet<Vec<u8>>> = Mutex::new(BTreeSet::new());
    CLIENTS.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn known_clients() -> Vec<Vec<u8>> {
    clients().iter().cloned().collect()
}

/// With no `earlier` client, nfsd skips its grace period. `ended` is called when nfsd has stopped.
pub fn start(earlier: Vec<Vec<u8>>, ended: impl FnOnce() + Send + 'static) -> Result<()> {
    pipes::mount()?;
    // The pipe appears while nfsd's threads are being started, and must be open within a second.
    std::thread::spawn(move || {
        if std::fs::exists("/proc/fs/nfsd/nfsv4leasetime").unwrap_or(false)
            && let Ok(pipe) = init::wait_for("nfsd's client tracking pipe", open)
        {
            serve(pipe, &earlier);
            ended();
        }
    });
    Ok(())
}

/// It is there for as long as nfsd runs.
pub fn open() -> Option<File> {
    pipes::open("nfsd/cld").ok()
}

/// Returns when nfsd has stopped.
pub fn serve(pipe: File, earlier: &[Vec<u8>]) {
    clients().clear();
    let _ = pipes::answer(pipe, |upcall| replies(upcall, earlier));
}

fn name_in(upcall: &[u8]) -> Option<Vec<u8>> {
    let (length, name) = upcall.get(NAME_AT - 2..)?.split_first_chunk()?;
    Some(name.get(..u16::from_ne_bytes(*length).into())?.to_vec())
}

fn replies(upcall: &[u8], earlier: &[Vec<u8>]) -> Vec<Vec<u8>> {
    let record = |name: &Vec<u8>| {
        let more_to_come = i16::try_from(-libc::EINPROGRESS).ok()?.to_ne_bytes();
        let length = u16::try_from(name.len()).ok()?.to_ne_bytes();
        let mut record =
            [upcall.get(..2)?, &more_to_come, upcall.get(4..NAME_AT - 2)?, &length, name].concat();
        record.resize(upcall.len(), 0);
        Some(record)
    };
    let mut replies = Vec::new();
    match upcall.get(1).copied() {
        Some(CREATE) => clients().extend(name_in(upcall)),
        Some(REMOVE) => drop(name_in(upcall).map(|name| clients().remove(&name))),
        Some(GRACE_START) => replies.extend(earlier.iter().filter_map(record)),
        _ => {}
    }
    // An upcall arrives with a status of zero, so sending it back says "done".
    replies.push(upcall.to_vec());
    replies
}
