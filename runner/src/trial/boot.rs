//! From a cell to its nodes, booted, linked and told their parts.

use super::driver::Driver;
use super::rig::{Rig, Stop};
use super::topology::{Node, Topology};
use super::{Lab, support};
use crate::error::Result;
use crate::event::Event;
use crate::image::{Contents, Initramfs};
use crate::machine::{self, Blueprint, Drive, Port};
use crate::matrix::{Cell, OwnServer, Server, Settings};
use crate::store::FailureKind;
use crate::units::{Bytes, GIB};
use kmatrix_protocol::{EXPORT_DISK, FILES, FileSystem, TOOLS_DISK};
use std::path::Path;

/// What only a visit needs.
#[derive(Default)]
pub struct Extras {
    pub shell: bool,
    /// A node, and the port of its stub.
    pub gdb: Option<(usize, u16)>,
}

fn initramfs(lab: &Lab, settings: &Settings, node: &Node, shell: bool) -> Result<Initramfs> {
    let workloads = settings.workloads.iter().enumerate().filter(|_| !node.mounts.is_empty());
    let files =
        workloads.flat_map(|(index, workload)| workload.files().iter().map(move |file| (index, file)));
    let place = |index: usize, file: &Path| {
        format!("{FILES}/{index}/{}", file.file_name().unwrap_or_default().display())
    };
    let contents = Contents {
        needs: &node.needs,
        tuned: node.guest.module_params.iter().map(|param| param.module.as_str()).collect(),
        busybox: shell || !node.tools.is_empty(),
        files: files.map(|(index, file)| (place(index, file), lab.files[file].as_slice())).collect(),
    };
    Initramfs::new(lab.cache, &lab.kernels[&node.guest.kernel], &contents)
}

fn export_disk(lab: &Lab, settings: &Settings, server: &OwnServer) -> Result<Drive> {
    let needed = settings.footprint();
    // Roomy, so that the file system's allocator is not what gets measured. It is sparse.
    let size = server.disk.size.unwrap_or(Bytes((needed.0 * 2).next_multiple_of(GIB) + 8 * GIB));
    let file = machine::blank_disk(lab.cache.root(), size, needed)?;
    Ok(Drive {
        serial: EXPORT_DISK,
        file,
        read_only: false,
        iops: server.disk.iops,
        bandwidth: server.disk.bandwidth,
    })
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
    let (mut images, mut blueprints, mut releases) = (Vec::new(), Vec::new(), Vec::new());
    for (index, node) in topology.nodes.iter().enumerate() {
        let (kernel, image) =
            (&lab.kernels[&node.guest.kernel], initramfs(lab, settings, node, extras.shell)?);
        let mut drives = Vec::new();
        if let Some(tools) = lab.tools.get(&node.tools) {
            drives.push(Drive {
                serial: TOOLS_DISK,
                file: tools.open()?,
                read_only: true,
                iops: None,
                bandwidth: None,
            });
        }
        if let Some(server) = settings
            .server
            .own()
            .filter(|server| topology.server == Some(index) && server.export != FileSystem::Tmpfs)
        {
            drives.push(export_disk(lab, settings, server)?);
        }
        let gdb_port = extras.gdb.filter(|(debugged, _)| *debugged == index).map(|(_, port)| port);
        let blueprint = Blueprint {
            settings: node.guest,
            kernel: kernel.image(),
            initramfs: image.path(),
            ports: Vec::new(),
            drives,
            gdb_port,
        };
        blueprints.push((node.name.clone(), blueprint));
        images.push(image);
        releases.push(&kernel.identity.release);
    }
    for ends in &topology.cables {
        for (&(node, mac), plug) in ends.iter().zip(machine::cable(&settings.link, lab.hypervisor.accel)?) {
            blueprints[node].1.ports.push(Port {
                mac,
                model: settings.link.model,
                offloads: settings.link.offloads,
                plug,
            });
        }
    }
    let rig = Rig::start(&lab.hypervisor, blueprints, logs, settings.timeout)?;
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
