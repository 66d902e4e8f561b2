//! From a cell to its nodes, booted, linked and told their parts.

use super::Lab;
use super::driver::Driver;
use super::rig::{Rig, Stop};
use super::topology::Topology;
use crate::error::Blame;
use crate::image::Initramfs;
use crate::kernel::Kernel;
use crate::machine::{self, Blueprint, Port};
use crate::matrix::Cell;
use crate::store::FailureKind;
use std::path::Path;

/// What only a visit needs.
#[derive(Default)]
pub struct Extras {
    pub busybox: Option<Vec<u8>>,
    /// A node, and the port of its stub.
    pub gdb: Option<(usize, u16)>,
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
    let topology = Topology::of(&cell.settings);
    let kernels: Vec<&Kernel> = topology.nodes.iter().map(|node| &lab.kernels[&node.guest.kernel]).collect();
    let (mut images, mut blueprints) = (Vec::new(), Vec::new());
    for (index, (node, kernel)) in topology.nodes.iter().zip(&kernels).enumerate() {
        let tuned: Vec<&str> = node.guest.module_params.iter().map(|param| param.module.as_str()).collect();
        let image = Initramfs::new(lab.cache, kernel, &node.needs, &tuned, extras.busybox.as_deref())?;
        let gdb_port = extras.gdb.filter(|(debugged, _)| *debugged == index).map(|(_, port)| port);
        let blueprint = Blueprint {
            settings: node.guest,
            kernel: kernel.image(),
            initramfs: image.path(),
            ports: Vec::new(),
            gdb_port,
        };
        blueprints.push((node.name.clone(), blueprint));
        images.push(image);
    }
    for cable in &topology.cables {
        let plugs: [_; 2] = machine::cable().or_host("cannot make a link")?.into();
        for ((node, mac), plug) in cable.0.into_iter().zip(plugs) {
            blueprints[node].1.ports.push(Port { mac, plug });
        }
    }
    let rig = Rig::start(&lab.hypervisor, blueprints, logs, cell.settings.timeout)?;
    let driver = slot.insert(Driver::new(rig, topology, &cell.settings, seed));
    for (node, (booted, kernel)) in driver.rig.await_boot()?.iter().zip(kernels).enumerate() {
        if *booted != kernel.identity.release {
            return Err(driver.rig.fail(
                node,
                FailureKind::Error,
                format!("it runs {booted}, not {}", kernel.identity.release),
            ));
        }
    }
    driver.set_up(images.into_iter().map(|image| image.modules).collect())?;
    Ok(driver)
}
