//! Proves that this host's QEMU keeps the simulated clock, before a run trusts it.
//!
//! The plugin relies on parts of QEMU that no version promises. So a guest of one sector runs first, with the same devices
//! as any other, and times three things whose times are known. That takes QEMU a fraction of a second.

use super::arguments;
use super::devices::{Drive, Plug, Port};
use super::{CpuLevel, Hypervisor, SimulatedClock};
use crate::context::Context;
use crate::process;
use kmatrix_core::error::{Blame, Error, Result};
use kmatrix_core::matrix::{Model, Offloads};
use kmatrix_core::units::MIB;
use std::io::{self, Read};
use std::ops::RangeInclusive;
use std::os::unix::net::UnixStream;
use std::process::Command;
use std::time::Duration;

const PATIENCE: Duration = Duration::from_secs(30);

/// Code for the PC's real mode. It writes the low 32 bits of its time stamp counter to port 0xe9 around each part.
#[rustfmt::skip]
const BOOT_SECTOR: &[&[u8]] = &[
    &[0xfa, 0xe8, 0x2d, 0x00],                   // cli; call stamp
    &[0xb9, 0x50, 0xc3, 0xe2, 0xfe],             // mov cx, 50000; loop .
    &[0xe8, 0x25, 0x00],                         // call stamp
    &[0xb8, 0x01, 0x02, 0xbb, 0x00, 0x80],       // read one sector to 0x8000,
    &[0xb9, 0x01, 0x00, 0xba, 0x80, 0x00],       // the first of the first disk,
    &[0xcd, 0x13, 0xe8, 0x14, 0x00],             // int 0x13; call stamp
    &[0xfb, 0xf4, 0xe8, 0x0f, 0x00],             // sti; hlt, to be at a tick of the timer; call stamp
    &[0xb9, 0x14, 0x00, 0xf4, 0xe2, 0xfd],       // mov cx, 20; hlt; loop
    &[0xe8, 0x06, 0x00],                         // call stamp
    &[0xb0, 0x00, 0xe6, 0xf4, 0xeb, 0xfe],       // end QEMU through port 0xf4
    &[0x0f, 0x31, 0xb9, 0x04, 0x00],             // stamp: rdtsc; mov cx, 4
    &[0xe6, 0xe9, 0x66, 0xc1, 0xe8, 0x08],       // out 0xe9, al; shr eax, 8
    &[0xe2, 0xf8, 0xc3],                         // loop; ret
];

/// The nanoseconds between each stamp and the next. The firmware's timer ticks every 54.925 ms.
const EXPECTED: [(&str, RangeInclusive<u32>); 4] = [
    ("50,000 instructions", 50_000..=50_100),
    ("a read from the disk", 98_000..=150_000),
    ("the wait for a tick", 0..=55_000_000),
    ("20 ticks of the timer", 1_098_400_000..=1_098_600_000),
];

/// With our end of the socket that the stamps come on. The others must stay open while QEMU runs.
fn command(hypervisor: &Hypervisor) -> io::Result<(Command, [UnixStream; 2])> {
    let mut sector = BOOT_SECTOR.concat();
    sector.resize(510, 0);
    let file = process::memory_file(&[&sector[..], &[0x55, 0xaa]].concat())?;
    file.set_len(MIB)?;
    let clock = SimulatedClock::alone(0)?;
    clock.timeline.ignore_holds();
    clock.timeline.end_set_up();
    let [(stamps, theirs), (cable, card)] = [UnixStream::pair()?, UnixStream::pair()?];
    let offloads = Offloads { checksum: false, tso: false, lro: false };
    let port = Port {
        mac: [0x52, 0x54, 0, 0, 0, 0],
        model: Model::Virtio,
        offloads,
        plug: Plug::Socket(card.into()),
    };
    let drive = Drive { serial: "proof", file, read_only: false, iops: None, bandwidth: None };
    Ok((arguments::for_proof(hypervisor, &clock.seat(0)?, theirs, port, drive)?, [stamps, cable]))
}

fn fault_in(stamps: &[u8]) -> Option<String> {
    let stamps = Vec::from_iter(stamps.as_chunks().0.iter().map(|bytes| u32::from_le_bytes(*bytes)));
    if stamps.len() != EXPECTED.len() + 1 {
        return Some("its test guest did not finish".into());
    }
    let times = stamps.windows(2).map(|pair| pair[1].wrapping_sub(pair[0]));
    let (time, (what, _)) = times.zip(EXPECTED).find(|(time, (_, expected))| !expected.contains(time))?;
    Some(format!("{what} took {time} ns in its test guest"))
}

/// The inner error says why this QEMU cannot have the simulated clock.
pub fn prove(context: &Context, hypervisor: &Hypervisor) -> Result<Result<(), String>> {
    if let Err(why) = &hypervisor.plugin_version {
        return Ok(Err(format!("this QEMU takes no plugin: {why}")));
    }
    if hypervisor.spoils_flags() && hypervisor.cpu_level != CpuLevel::Baseline {
        return Ok(
            Err("this build's guest agent needs cmpxchg16b, which is sound only from QEMU 8.0".into()),
        );
    }
    let doing = "cannot try the simulated clock";
    let (command, [mut socket, _cable]) = command(hypervisor).or_host(doing)?;
    let output = match process::output(context, command, b"", PATIENCE) {
        Err(Error::Host(why)) => return Ok(Err(format!("this QEMU failed the clock's test: {why}"))),
        other => other?,
    };
    let mut stamps = [0; 64];
    let length = socket.set_nonblocking(true).and_then(|()| socket.read(&mut stamps)).unwrap_or(0);
    let complaint = String::from_utf8_lossy(&output.stderr).lines().last().map(|line| format!(": {line}"));
    let failed =
        |fault| format!("this QEMU failed the clock's test, since {fault}{}", complaint.unwrap_or_default());
    Ok(fault_in(&stamps[..length]).map(failed).map_or(Ok(()), Err))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_part_must_take_its_time_and_the_counter_may_wrap() {
        let fault = |times: &[u32]| {
            let stamps = times
                .iter()
                .scan(u32::MAX - 9, |now, time| Some(std::mem::replace(now, now.wrapping_add(*time))));
            fault_in(&Vec::from_iter(stamps.flat_map(u32::to_le_bytes)))
        };
        assert_eq!(fault(&[50_020, 104_000, 7, 1_098_508_000, 0]), None);
        let instant_disk = fault(&[50_020, 3_000, 7, 1_098_508_000, 0]);
        assert_eq!(instant_disk.unwrap(), "a read from the disk took 3000 ns in its test guest");
        assert_eq!(fault(&[50_020, 0]).unwrap(), "its test guest did not finish");
    }
}
