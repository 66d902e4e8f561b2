//! Starts the kernel's NFS server with none of nfs-utils.

use super::tracking;
use crate::init::{self, mount_new, set};
use crate::rpc::statd;
use crate::{failure, kernel_files, pipes, rpc};
use anyhow::{Context, Result, bail, ensure};
use kmatrix_protocol::{Comeback, EXPORT, ExportSetup, Feature, NFS_PORT, NfsdSetup, RDMA_PORT, Remembered};
use std::fs::{self, File};
use std::io::{Read, Write};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{SystemTime, UNIX_EPOCH};

const NFSD: &str = "/proc/fs/nfsd";
/// The name under which all clients are known to the export caches.
const DOMAIN: &str = "kmatrix";
const END_OF_LOCKDS_GRACE: &str = "/proc/fs/lockd/nlm_end_grace";

/// Whether it is the agent that has stopped nfsd.
static IS_RESTARTING: AtomicBool = AtomicBool::new(false);

pub fn start(setup: &NfsdSetup, writes: &[(String, String)], comeback: Option<&Comeback>) -> Result<()> {
    mount_new("nfsd", NFSD, "").context("this kernel has no NFS server (CONFIG_NFSD)")?;
    rpc::start_mountd(handle_of, &setup.export.flavours)?;
    // After a reset, the clients are knocking already.
    outlast_first_second()?;
    start_threads(setup, writes, comeback)
}

/// nfsd forgets its clients, its ports and its exports when its last thread ends, and lockd ends with it.
pub fn restart(setup: &NfsdSetup, writes: &[(String, String)], comeback: &Comeback) -> Result<()> {
    IS_RESTARTING.store(true, Relaxed);
    set(&format!("{NFSD}/threads"), "0")?;
    // A client connects again at once, and waits 3 s if it is refused. Without this pause that would be a race.
    std::thread::sleep(std::time::Duration::from_secs(1));
    IS_RESTARTING.store(false, Relaxed);
    start_threads(setup, writes, Some(comeback))
}

/// Call it when nfsd has stopped. Each time that a script of the user's starts it again, this does what mountd, nfsdcld
/// and sm-notify would.
fn serve_restarts_by_hand(setup: &NfsdSetup) -> Result<()> {
    /// The kernel's own is longer than a command may stall.
    const GRACE_SECONDS: u64 = 20;
    while !IS_RESTARTING.load(Relaxed) {
        let mut remembered = Remembered { clients: tracking::known_clients(), ..Remembered::default() };
        statd::add_to(&mut remembered);
        statd::come_back(&remembered);
        // It is refused if the script has been quicker.
        let _ = set_grace(setup.lease_seconds.map_or(GRACE_SECONDS, |lease| lease.min(GRACE_SECONDS)));
        let pipe = loop {
            match tracking::open() {
                Some(pipe) => break pipe,
                None => std::thread::sleep(std::time::Duration::from_millis(50)),
            }
        };
        fill_export_caches(setup)?;
        let earlier = remembered.clients.clone();
        std::thread::spawn(move || -> Result<()> {
            // This read waits until nfsd and lockd are up.
            fs::read(format!("{NFSD}/threads"))?;
            if remembered.peers.is_empty() {
                end_grace(END_OF_LOCKDS_GRACE)?;
            }
            statd::notify(&remembered)
        });
        tracking::serve(pipe, &earlier);
    }
    Ok(())
}

fn set_grace(seconds: u64) -> Result<()> {
    for path in [&format!("{NFSD}/nfsv4gracetime"), "/proc/sys/fs/nfs/nlm_grace_period"] {
        if fs::exists(path)? {
            set(path, &seconds.to_string())?;
        }
    }
    Ok(())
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
    comeback.iter().try_for_each(|it| set_grace(it.grace_seconds))?;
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
    let (earlier, own) =
        (comeback.map(|it| it.remembered.clients.clone()).unwrap_or_default(), setup.clone());
    tracking::start(earlier, move || {
        if let Err(error) = serve_restarts_by_hand(&own) {
            eprintln!("kmatrix cannot export again after the restart of nfsd: {error:#}");
        }
    })?;
    if !setup.export.flavours.is_empty() {
        pipes::start_id_mapping()?;
    }
    set(&format!("{NFSD}/threads"), &setup.threads.to_string())?;
    if comeback.is_none() {
        end_grace(&format!("{NFSD}/v4_end_grace"))?;
    }
    // As sm-notify does. lockd's grace period would hold up the locks of NFSv4 too.
    if comeback.is_none_or(|it| it.remembered.peers.is_empty()) {
        end_grace(END_OF_LOCKDS_GRACE)?;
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
