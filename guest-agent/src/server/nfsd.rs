//! Starts the kernel's NFS server with none of nfs-utils.

use super::tracking;
use crate::init::{self, mount_new, set};
use crate::{failure, kernel_files, pipes, rpc};
use anyhow::{Context, Result, bail, ensure};
use kmatrix_protocol::{Comeback, EXPORT, ExportSetup, Feature, NFS_PORT, NfsdSetup, RDMA_PORT};
use std::fs::{self, File};
use std::io::{Read, Write};
use std::time::{SystemTime, UNIX_EPOCH};

const NFSD: &str = "/proc/fs/nfsd";
/// The name under which all clients are known to the export caches.
const DOMAIN: &str = "kmatrix";

pub fn start(setup: &NfsdSetup, writes: &[(String, String)], comeback: Option<&Comeback>) -> Result<()> {
    mount_new("nfsd", NFSD, "").context("this kernel has no NFS server (CONFIG_NFSD)")?;
    rpc::start_mountd(handle_of, &setup.export.flavours)?;
    // After a reset, the clients are knocking already.
    outlast_first_second()?;
    start_threads(setup, writes, comeback)
}

/// nfsd forgets its clients, its ports and its exports when its last thread ends, and lockd ends with it.
pub fn restart(setup: &NfsdSetup, writes: &[(String, String)], comeback: &Comeback) -> Result<()> {
    set(&format!("{NFSD}/threads"), "0")?;
    // A client connects again at once, and waits 3 s if it is refused. Without this pause that would be a race.
    std::thread::sleep(std::time::Duration::from_secs(1));
    start_threads(setup, writes, Some(comeback))
}

fn start_threads(setup: &NfsdSetup, writes: &[(String, String)], comeback: Option<&Comeback>) -> Result<()> {
    if let Some(size) = setup.max_block_size {
        let path = format!("{NFSD}/max_block_size");
        set(&path, &size.to_string())?;
        // The kernel clamps it without a word.
        let taken = fs::read_to_string(&path)?;
        ensure!(
            taken.trim() == size.to_string(),
            "this kernel takes a max_block_size of {}, not {size}",
            taken.trim()
        );
    } else if let Some(size) = setup.wanted_block_size.filter(|size| *size > own_block_size()) {
        set(&format!("{NFSD}/max_block_size"), &size.min(4 << 20).to_string())?;
    }
    if let Some(seconds) = setup.lease_seconds {
        set(&format!("{NFSD}/nfsv4leasetime"), &seconds.to_string())?;
    }
    for path in [&format!("{NFSD}/nfsv4gracetime"), "/proc/sys/fs/nfs/nlm_grace_period"] {
        if let (Some(comeback), true) = (comeback, fs::exists(path)?) {
            set(path, &comeback.grace_seconds.to_string())?;
        }
    }
    if setup.version_2 {
        set(&format!("{NFSD}/versions"), "+2")
            .map_err(|error| failure::unsupported(Feature::ServerV2, format!("{error:#}")))?;
    }
    kernel_files::write_all(writes.iter().filter(|(path, _)| kernel_files::is_of_nfsd(path)))?;
    set(&format!("{NFSD}/portlist"), &format!("tcp {NFS_PORT}"))?;
    if setup.udp {
        set(&format!("{NFSD}/portlist"), &format!("udp {NFS_PORT}"))?;
    }
    if setup.rdma {
        set(&format!("{NFSD}/portlist"), &format!("rdma {RDMA_PORT}"))
            .map_err(|error| failure::unsupported(Feature::Rdma, format!("{error:#}")))?;
    }
    fill_export_caches(setup)?;
    handle_of(EXPORT, 64)?;
    tracking::start(comeback.map(|it| it.remembered.clients.clone()).unwrap_or_default())?;
    if !setup.export.flavours.is_empty() {
        pipes::start_id_mapping()?;
    }
    set(&format!("{NFSD}/threads"), &setup.threads.to_string())?;
    if comeback.is_none() {
        end_grace(&format!("{NFSD}/v4_end_grace"))?;
    }
    // As sm-notify does. lockd's grace period would hold up the locks of NFSv4 too.
    if comeback.is_none_or(|it| it.remembered.peers.is_empty()) {
        end_grace("/proc/fs/lockd/nlm_end_grace")?;
    }
    Ok(())
}

/// One thread stays, since nfsd would shut down with its last.
pub fn renew_threads() -> Result<()> {
    let path = format!("{NFSD}/threads");
    let count = fs::read_to_string(&path).context(path.clone())?;
    match count.trim() {
        "0" => Ok(()),
        count => set(&path, "1").and_then(|()| set(&path, count)),
    }
}

/// What nfsd offers by itself, at the least: a 4096th of the memory, rounded down to a power of two, up to 1M. It
/// does not show that before it runs.
fn own_block_size() -> u64 {
    let memory = nix::sys::sysinfo::sysinfo().map_or(0, |info| info.ram_total());
    1 << (memory >> 12).clamp(1, 1 << 20).ilog2()
}

/// nfsd takes a client whose last contact was in second 0 of the boot for one that has expired, and
/// keeps refusing it. A small kernel gets here that early under KVM, or when instructions drive its clock.
fn outlast_first_second() -> Result<()> {
    let uptime = std::time::Duration::from(nix::time::ClockId::CLOCK_BOOTTIME.now()?);
    // The clock that nfsd reads moves only on a tick.
    std::thread::sleep(std::time::Duration::from_millis(1020).saturating_sub(uptime));
    Ok(())
}

/// Answers ahead of time the questions that nfsd would put to mountd.
pub fn fill_export_caches(setup: &NfsdSetup) -> Result<()> {
    const TEN_YEARS: u64 = 10 * 365 * 86_400;
    let expiry = SystemTime::now().duration_since(UNIX_EPOCH)?.as_secs() + TEN_YEARS;
    let cache = |name: &str, line: String| set(&format!("/proc/net/rpc/{name}/channel"), &line);
    for client in &setup.clients {
        cache("auth.unix.ip", format!("nfsd {client} {expiry} {DOMAIN}"))?;
    }
    let ExportSetup { flags, anonymous: [user, group], flavours, transport_modes, .. } = &setup.export;
    let mut line = format!("{DOMAIN} {EXPORT} {expiry} {flags} {user} {group} 0");
    // Each flavour comes with flags of its own.
    for (word, values, each) in
        [("secinfo", flavours, format!(" {flags}")), ("xprtsec", transport_modes, String::new())]
    {
        line.extend((!values.is_empty()).then(|| format!(" {word} {}", values.len())));
        line.extend(values.iter().map(|value| format!(" {value}{each}")));
    }
    cache("nfsd.export", line)?;
    // File system number 0 is also the root of NFSv4's name space.
    cache("nfsd.fh", format!("{DOMAIN} 1 \\x00000000 {expiry} {EXPORT}"))
}

fn handle_of(path: &str, longest: usize) -> Result<Vec<u8>> {
    let mut file = File::options().read(true).write(true).open(format!("{NFSD}/filehandle"))?;
    file.write_all(format!("{DOMAIN} {path} {longest}\n").as_bytes())
        .context("no file handle for the export")?;
    let mut answer = String::new();
    file.read_to_string(&mut answer)?;
    let Some(digits) = answer.trim().strip_prefix("\\x") else {
        bail!("nfsd gave the file handle {answer:?}")
    };
    let byte = |pair: &[u8]| Ok(u8::from_str_radix(std::str::from_utf8(pair)?, 16)?);
    digits.as_bytes().chunks(2).map(byte).collect()
}

/// While any grace period lasts, opens wait and no delegation is granted: a server in that state
/// would be measured as slow.
fn end_grace(path: &str) -> Result<()> {
    if !fs::exists(path)? {
        return Ok(());
    }
    init::wait_for("the end of the server's grace period", || {
        let ended = fs::read(path).is_ok_and(|state| state.starts_with(b"Y"));
        ended.then_some(()).or_else(|| set(path, "Y").ok().and(None))
    })
}
