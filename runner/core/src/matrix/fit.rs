//! Checks that a cell's sections, each sound in itself, fit together.

use super::cell::CellKeys;
use super::{HostPort, LinkKind, MAX_OWN_CMDLINE, OwnServer, Settings};
use crate::role::Role;
use crate::units::{Bytes, MIB};
use crate::yaml::{Fault, Result};
use kmatrix_protocol::FileSystem;

/// Each mount has an address in a /24.
const MAX_MOUNTS: u32 = 250;
const MAX_SERVER_CARDS: u32 = 24;

/// `keys` says where to point.
pub fn check(keys: &CellKeys, settings: &Settings) -> Result<()> {
    check_network(keys, settings)?;
    check_command_lines(keys, settings)?;
    for workload in &settings.workloads {
        keys.workloads
            .then(|_| workload.kind.check(settings.shape()))
            .map_err(|fault| fault.about(&workload.name))?;
    }
    check_nothing_writes(keys, settings)?;
    let files =
        settings.workloads.iter().map(|it| it.kind.least_room(settings.shape())).max().unwrap_or(Bytes(0));
    settings.server.own().map_or(Ok(()), |server| check_room(keys, server, files))
}

fn check_nothing_writes(keys: &CellKeys, settings: &Settings) -> Result<()> {
    for workload in settings.workloads.iter().filter(|_| settings.mount.is_read_only()) {
        let holding = (workload.held_open > 0).then_some("held_open");
        if let Some(writer) = workload.kind.test_that_writes().or(holding) {
            let what = format!("`{writer}` of `{}` writes, and the mount is read-only", workload.name);
            return Err(keys.mount.fault(what, "take `ro` out of the options, or keep only what reads"));
        }
    }
    Ok(())
}

fn check_network(keys: &CellKeys, settings: &Settings) -> Result<()> {
    let Settings { client, link, .. } = settings;
    if settings.mounts() > MAX_MOUNTS {
        let what = format!("{} mounts in all are more than {MAX_MOUNTS}", settings.mounts());
        return Err(keys.mount.fault(what, "lower `mount.count` or `client.count`"));
    }
    if client.count * link.count > MAX_SERVER_CARDS {
        let what = format!("the server would need more than {MAX_SERVER_CARDS} network cards");
        return Err(keys.link.fault(what, "lower `link.count` or `client.count`"));
    }
    let appliances = settings.guests().filter_map(|(_, guest)| guest.appliance.as_ref());
    let addresses: Vec<&String> = appliances.map(|appliance| &appliance.address).collect();
    if matches!(addresses[..], [client, server] if client == server) {
        return Err(keys
            .server
            .fault("the client and the server are the same appliance", "each needs a machine"));
    }
    if link.kind == LinkKind::Vfio && client.count > 1 {
        return Err(keys
            .client
            .fault("a real port serves one client", "use `mount.count` for more connections"));
    }
    if matches!(link.way_out(), Some(HostPort::Tap(_))) && client.count > 1 {
        return Err(keys.link.fault("one tap serves one client", "use `link.bridge`"));
    }
    Ok(())
}

fn check_command_lines(keys: &CellKeys, settings: &Settings) -> Result<()> {
    let mut lengths = settings.guests().map(|(role, guest)| (role, guest.own_cmdline().len()));
    let Some((role, length)) = lengths.find(|(_, length)| *length > MAX_OWN_CMDLINE) else { return Ok(()) };
    let what = format!(
        "`{role}.module_params` and `{role}.cmdline` take {length} bytes of the kernel's command line, which has \
         room for {MAX_OWN_CMDLINE}"
    );
    let fix = format!("give fewer, or set some after the boot with `{role}.write`, under /sys/module");
    let section = if role == Role::Client { keys.client.node() } else { keys.server.node() };
    Err(match section.and_then(|section| section.get("module_params")) {
        Some(params) => params.fault(what, fix),
        None => Fault::new(what, fix),
    })
}

fn check_room(keys: &CellKeys, server: &OwnServer, files: Bytes) -> Result<()> {
    let memory = server.guest.memory.0;
    let (room, key) = match server.export {
        _ if server.guest.appliance.is_some() => return Ok(()),
        // tmpfs takes up to half of the memory that the kernel leaves.
        FileSystem::Tmpfs => ((memory - memory / 32 - 64 * MIB) / 2, "memory"),
        _ => (server.disk.size.map_or(u64::MAX, |size| size.0 - size.0 / 10 - 128 * MIB), "disk"),
    };
    if files.0 <= room {
        return Ok(());
    }
    let (files, room) = (files.roughly(), Bytes(room).roughly());
    let what = format!("{files} of files do not fit in the export, which holds about {room}");
    let fix = format!("raise `server.{key}`, use smaller files, or change `server.export`");
    Err(match keys.server.node().and_then(|section| section.get(key)) {
        Some(too_small) => too_small.fault(what, fix),
        None => keys.workloads.fault(what, fix),
    })
}
