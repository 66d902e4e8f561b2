//! Gets one node ready to start: a guest's configuration, or an appliance on its way into the trial's kernel.

use super::RunContext;
use crate::provision::image::{Contents, Initramfs};
use crate::provision::kernel::modules;
use crate::provision::{Provisioner, scratch};
use crate::vm::appliance::Remote;
use crate::vm::vfio::PciFunction;
use crate::vm::{self, Drive, GuestConfig, Launch};
use kmatrix_core::error::{Blame, Error, Result};
use kmatrix_core::matrix::{Appliance, OwnServer, Settings};
use kmatrix_core::recipe::Need;
use kmatrix_core::role::Role;
use kmatrix_core::topology::Node;
use kmatrix_core::units::{Bytes, GIB};
use kmatrix_protocol::{EXPORT_DISK, FILES, FileSystem, SPARE_DISK, TOOLS_DISK, TOOLS_IMAGE};
use std::io::Read;

/// A panic takes it back to the image's kernel. An oops does not, so that the report can still be sent.
const APPLIANCE_CMDLINE: &str = "panic=2 sysrq_always_enabled printk.time=1 nokaslr";

/// It is sparse.
const SPARE_SIZE: Bytes = Bytes(8 * GIB);

pub struct Launcher<'a, 'p> {
    pub run: &'a RunContext,
    pub provisioner: &'p Provisioner,
    pub settings: &'a Settings,
    pub node: &'a Node<'a>,
    pub export_disk: Option<&'p Drive>,
    pub with_shell: bool,
    pub with_tracefs: bool,
}

/// The disk under the export, if that is one of QEMU's.
pub fn export_disk(run: &RunContext, settings: &Settings) -> Result<Option<Drive>> {
    let has_one =
        |server: &&OwnServer| server.export != FileSystem::Tmpfs && server.guest.appliance.is_none();
    let Some(OwnServer { disk, .. }) = settings.server.own().filter(has_one) else { return Ok(None) };
    let needed = settings.footprint();
    // Roomy, so that the file system's allocator is not what gets measured. It is sparse.
    let size = disk.size.unwrap_or(Bytes((needed.0 * 2).next_multiple_of(GIB) + 8 * GIB));
    let folder = scratch::folder(&run.provisioner.cache);
    scratch::doubt(&folder).into_iter().for_each(|doubt| run.warn_once(doubt));
    let file = vm::blank_disk(&folder, size, needed)?;
    Ok(Some(Drive {
        serial: EXPORT_DISK,
        file,
        read_only: false,
        iops: disk.iops,
        bandwidth: disk.bandwidth,
    }))
}

impl<'a> Launcher<'a, '_> {
    /// Whether anything in the guest may use tracing or `/sys/kernel/slab`. kmatrix's own tools, such as mkfs, do not.
    fn is_traced(&self) -> bool {
        let Self { settings, node, .. } = *self;
        let folders = ["/sys/kernel/tracing", "/sys/kernel/debug", "/sys/kernel/slab"];
        self.with_shell
            || self.with_tracefs
            || settings.workloads.iter().any(|workload| workload.kind.runs_users_code(node.role))
            || folders.iter().any(|folder| node.guest.writes_under(folder))
            || ["trace", "kprobe"].iter().any(|word| node.guest.cmdline.contains(word))
    }

    fn initramfs(&self, drivers: Vec<String>, tools: Option<&[u8]>) -> Result<Initramfs> {
        let Self { run, provisioner, settings, node, .. } = *self;
        let workloads = settings.workloads.iter().enumerate().filter(|_| node.role == Role::Client);
        let files =
            workloads.flat_map(|(index, workload)| workload.files().iter().map(move |file| (index, file)));
        let files = files.flat_map(|(index, file)| {
            run.inputs.files[file]
                .iter()
                .map(move |(path, bytes)| (format!("{FILES}/{index}/{}", path.display()), &bytes[..]))
        });
        let named = node.guest.module_params.iter().map(|param| &param.module).chain(&node.guest.modules);
        let kernel = &run.kernels[&node.guest.kernel];
        // A trial finds this out when it reads its settings back.
        for name in node.guest.modules.iter().filter(|name| self.with_shell && !kernel.has_module(name)) {
            let spec = &node.guest.kernel.name;
            run.warn_once(format!(
                "the kernel `{spec}` has no module `{name}`; unless it is built in, the {} runs without it",
                node.role
            ));
        }
        let contents = Contents {
            needs: &node.needs,
            tuned: named.map(String::as_str).collect(),
            drivers,
            busybox: self.with_shell || !node.tools.is_empty(),
            is_traced: self.is_traced(),
            files: files.chain(tools.map(|image| (TOOLS_IMAGE.to_owned(), image))).collect(),
        };
        Initramfs::new(provisioner, kernel, &contents)
    }

    fn guest(&self) -> Result<(GuestConfig<'a>, Initramfs)> {
        let Self { run, provisioner, settings, node, .. } = *self;
        let kernel = &run.kernels[&node.guest.kernel];
        let driver = |address: &String| {
            let alias = PciFunction::at(address).modalias();
            provisioner.pinned(&(&kernel.identity.key, &alias), false, || {
                modules::driver_for(&provisioner.context, kernel, &alias, Need::Cards.modules())
            })
        };
        let drivers: Vec<Option<String>> = node.passthrough.iter().map(driver).collect::<Result<_>>()?;
        let image = self.initramfs(drivers.into_iter().flatten().collect(), None)?;
        let mut drives = Vec::new();
        if let Some(tools) = run.inputs.tools_of(settings, node) {
            drives.push(Drive {
                serial: TOOLS_DISK,
                file: tools.open()?,
                read_only: true,
                iops: None,
                bandwidth: None,
            });
        }
        if let Some(disk) = self.export_disk.filter(|_| node.role == Role::Server || settings.has_pnfs()) {
            drives.push(Drive {
                file: disk.file.try_clone().or_host("cannot share the export's disk")?,
                ..*disk
            });
        }
        if node.has_spare_disk {
            let file = vm::blank_disk(&scratch::folder(&provisioner.cache), SPARE_SIZE, Bytes(0))?;
            drives.push(Drive { serial: SPARE_DISK, file, read_only: false, iops: None, bandwidth: None });
        }
        let config = GuestConfig {
            settings: node.guest,
            kernel: kernel.image(),
            initramfs: image.path(),
            initramfs_hash: image.sha256.clone(),
            ports: Vec::new(),
            passthrough: node.passthrough.clone(),
            drives,
            is_traced: self.is_traced(),
            gdb_port: None,
            pinning: None,
            snapshot: None,
        };
        Ok((config, image))
    }

    fn appliance(&self, appliance: &Appliance) -> Result<(Launch<'a>, Initramfs)> {
        let Self { run, provisioner, settings, node, .. } = *self;
        let kernel = run.kernels[&node.guest.kernel].bzimage()?;
        let mut tools = Vec::new();
        if let Some(image) = run.inputs.tools_of(settings, node) {
            image.open()?.read_to_end(&mut tools).or_host("cannot read the tools image")?;
        }
        let cmdline = format!("{APPLIANCE_CMDLINE} {}", node.guest.own_cmdline());
        for _ in 0..2 {
            let remote = Remote::reach(&provisioner.context, appliance, settings.timeout.boot)?;
            let image = self.initramfs(
                remote.inventory.drivers.clone(),
                Some(&tools[..]).filter(|tools| !tools.is_empty()),
            )?;
            if let Some(booting) = remote.kexec(&provisioner.context, &kernel, &image.path(), &cmdline)? {
                return Ok((Launch::Appliance(booting), image));
            }
        }
        Err(Error::Host(format!(
            "the appliance {} does not come back to its image's kernel",
            appliance.address
        )))
    }

    pub fn launch(&self) -> Result<(Launch<'a>, Initramfs)> {
        match &self.node.guest.appliance {
            Some(appliance) => self.appliance(appliance),
            None => self.guest().map(|(config, image)| (Launch::Guest(config), image)),
        }
    }
}
