//! From a cell to its nodes, booted, linked and told their parts.

use super::driver::Driver;
use super::launch::Launcher;
use super::rig::{Rig, Stop};
use super::topology::{Node, Topology};
use super::{Lab, support};
use kmatrix_core::error::{Error, Result};
use crate::event::Event;
use crate::vm::placement::{self, Core};
use crate::vm::vfio::{self, Function};
use crate::vm::{self, Blueprint, Launch, Port};
use kmatrix_core::matrix::{Cell, Server};
use crate::store::FailureKind;
use std::path::Path;

#[derive(Default)]
pub struct Extras<'a> {
    /// The cores of this trial's job. With none, nothing is pinned.
    pub cores: &'a [Core],
    pub shell: bool,
    /// A node, and the port of its stub.
    pub gdb: Option<(usize, u16)>,
}

fn ports_of(node: &Node) -> Vec<Function> {
    node.passthrough.iter().map(|address| Function::at(address)).collect()
}

/// Gives the guests their cables, their cores and the debugger's stub.
fn equip(
    lab: &Lab,
    cell: &Cell,
    topology: &Topology,
    extras: &Extras,
    launches: &mut [Launch],
) -> Result<()> {
    let link = &cell.settings.link;
    let mut guests: std::collections::BTreeMap<usize, &mut Blueprint> = (launches.iter_mut().enumerate())
        .filter_map(
            |(node, launch)| {
                if let Launch::Guest(blueprint) = launch { Some((node, blueprint)) } else { None }
            },
        )
        .collect();
    for ends in &topology.cables {
        for (&(node, mac), plug) in ends.iter().zip(machine::cable(link, lab.hypervisor.accel)?) {
            guests.entry(node).and_modify(|guest| {
                guest.ports.push(Port { mac, model: link.model, offloads: link.offloads, plug })
            });
        }
    }
    if let Some((node, port)) = extras.gdb {
        guests.get_mut(&node).ok_or_else(|| Error::Input("--gdb needs a QEMU guest".into()))?.gdb_port =
            Some(port);
    }
    let wish = |node: &Node| (node.guest.cpus, ports_of(node).first().and_then(Function::node));
    let seats = placement::seats(
        extras.cores,
        &guests.keys().map(|node| wish(&topology.nodes[*node])).collect::<Vec<_>>(),
    );
    guests.into_values().zip(seats).for_each(|(guest, seat)| guest.seat = Some(seat));
    Ok(())
}

/// The driver is put in `slot` as soon as there is one, so that it is there to examine after a failure.
pub fn boot<'a, 's>(
    lab: &Lab,
    cell: &'a Cell,
    logs: &Path,
    seed: u64,
    extras: &Extras,
    slot: &'s mut Option<Driver<'a>>,
) -> Result<&'s mut Driver<'a>, Stop> {
    let settings = &cell.settings;
    let topology = Topology::of(settings, &lab.tag);
    if let Some(failure) = support::foreseen(lab, settings, &topology) {
        return Err(Stop::Cell(Box::new(failure)));
    }
    let wanted: Vec<(Vec<Function>, u64)> =
        topology.nodes.iter().map(|node| (ports_of(node), node.guest.memory.0)).collect();
    let ports = vfio::claim(&wanted, settings.link.bind, &|text| (lab.cache.events)(Event::Note(text)))?;
    let nodes = topology.nodes.clone();
    let launch = |node| Launcher { lab, settings, node, shell: extras.shell }.launch();
    let (mut launches, images): (Vec<Launch>, Vec<_>) = nodes.iter().map(launch).collect::<Result<_>>()?;
    equip(lab, cell, &topology, extras, &mut launches)?;
    let named = nodes.iter().map(|node| node.name.clone()).zip(launches).collect();
    let rig = Rig::start(&lab.hypervisor, named, ports, logs, settings.timeout)?;
    let releases = nodes.iter().map(|node| &lab.kernels[&node.guest.kernel].identity.release);
    let driver = slot.insert(Driver::new(rig, topology, settings, logs.to_owned(), seed));
    for (node, (booted, release)) in driver.rig.await_boot()?.iter().zip(releases).enumerate() {
        if booted != release {
            return Err(driver.rig.fail(
                node,
                FailureKind::Error,
                format!("it runs {booted}, not {release}"),
            ));
        }
    }
    driver.set_up(images.into_iter().map(|image| image.modules).collect())?;
    Ok(driver)
}

/// Ends a cell's guests. If they were cut off with our folder still on an external server, a fresh client removes it.
pub fn dismantle(lab: &Lab, cell: &Cell, logs: &Path, driver: Driver) {
    let left_traces = driver.left_traces;
    drop(driver);
    let (true, Server::External { address, export }) = (left_traces, &cell.settings.server) else { return };
    let folder = format!("{} in {address}:{export}", lab.tag);
    (lab.cache.events)(Event::Note(format!("removing {folder}")));
    let logs = logs.join("clean-up");
    let removed = std::fs::create_dir_all(&logs).is_ok()
        && crate::interrupt::shielded(|| {
            let mut slot = None;
            boot(lab, cell, &logs, 0, &Extras::default(), &mut slot).and_then(|driver| {
                driver.left_traces = true;
                driver.wind_up()
            })
        })
        .is_ok();
    if !removed {
        (lab.cache.events)(Event::Warning(format!("could not remove {folder}; remove it yourself")));
    }
}
