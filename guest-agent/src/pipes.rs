//! Answers the kernel's questions in place of blkmapd and idmapd.

use crate::{counters, init};
use anyhow::{Context, Result};
use kmatrix_protocol::{EXPORT_DISK, PIPEFS};
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::time::{Duration, Instant};

pub fn mount() -> Result<()> {
    if fs::exists(format!("{PIPEFS}/nfs"))? { Ok(()) } else { init::mount_new("rpc_pipefs", PIPEFS, "") }
}

pub fn open(name: &str) -> io::Result<File> {
    File::options().read(true).write(true).open(format!("{PIPEFS}/{name}"))
}

/// Whatever volume a layout names, it is the export's disk.
pub fn start_block_mapping() -> Result<()> {
    const FOUND: u32 = 1;
    let disk = init::disk(EXPORT_DISK)?;
    counters::watch_disk(&disk);
    let numbers = fs::read_to_string(format!("/sys/block/{disk}/dev"))?;
    let (major, minor) = numbers.trim().split_once(':').context("the disk has no number")?;
    let reply = [FOUND, major.parse()?, minor.parse()?].map(u32::to_ne_bytes).concat();
    mount()?;
    let pipe = open("nfs/blocklayout").context("this kernel has no block layout (CONFIG_PNFS_BLOCK)")?;
    let reply_to = move |_: &[u8]| {
        let_others_fall_asleep();
        [reply.clone()]
    };
    std::thread::spawn(move || answer(pipe, reply_to));
    Ok(())
}

/// `bl_resolve_deviceid` asks first and sleeps afterwards, for ever if the answer comes in between.
/// It is surely asleep once no other task can run, and in a busy guest it has had its turn by the deadline.
fn let_others_fall_asleep() {
    let deadline = Instant::now() + Duration::from_millis(50);
    let is_alone = || fs::read_to_string("/proc/loadavg").is_ok_and(|load| load.contains(" 1/"));
    while !is_alone() && Instant::now() < deadline {
        std::thread::sleep(Duration::from_micros(200));
    }
}

/// Under Kerberos nfsd asks who each new owner is. A client with no idmapd of its own names them by number.
pub fn start_id_mapping() -> Result<()> {
    let channel = File::options().read(true).write(true).open("/proc/net/rpc/nfs4.nametoid/channel");
    match channel {
        Ok(channel) => drop(std::thread::spawn(move || answer(channel, |it| [owner_by_number(it)]))),
        Err(error) if error.kind() == io::ErrorKind::NotFound => {}
        Err(error) => return Err(error).context("cannot answer for idmapd"),
    }
    Ok(())
}

/// The answer repeats the question, whose last word is the name, and adds when it expires and the number.
fn owner_by_number(question: &[u8]) -> Vec<u8> {
    let question = String::from_utf8_lossy(question);
    let number = question.split_whitespace().last().filter(|name| name.parse::<u32>().is_ok());
    format!("{} {} {}\n", question.trim(), i32::MAX, number.unwrap_or_default()).into_bytes()
}

pub fn answer<R: AsRef<[Vec<u8>]>>(mut pipe: File, replies_to: impl Fn(&[u8]) -> R) -> io::Result<()> {
    use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
    use std::os::fd::AsFd;
    let mut message = [0; 2048];
    loop {
        // A read from an empty rpc_pipefs pipe returns nothing at once.
        poll(&mut [PollFd::new(pipe.as_fd(), PollFlags::POLLIN)], PollTimeout::NONE)?;
        let length = pipe.read(&mut message)?;
        if length > 0 {
            replies_to(&message[..length]).as_ref().iter().try_for_each(|reply| pipe.write_all(reply))?;
        }
    }
}
