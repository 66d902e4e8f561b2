//! `kmatrix image`

use super::{Exit, Overrides, output};
use crate::context::Context;
use crate::provision::Provisioner;
use crate::provision::image::appliance::{self, DiskFormat, ImageRequest};
use kmatrix_core::error::{Error, Result};
use kmatrix_core::matrix;
use kmatrix_protocol::{Endpoint, Mac};
use std::net::IpAddr;
use std::path::PathBuf;

#[derive(clap::Subcommand)]
pub enum ImageAction {
    /// Write a bootable disk that turns a machine into an appliance, and the same as files for PXE
    Build(Arguments),
}

#[derive(clap::Args)]
pub struct Arguments {
    /// The image's own kernel, in which it waits, and to which it falls back
    #[arg(long, value_name = "NAME")]
    kernel: String,
    /// The matrix file that names that kernel, if it is not a stock one
    #[arg(long, value_name = "FILE")]
    matrix: Option<PathBuf>,
    #[command(flatten)]
    overrides: Overrides,
    /// The disk. FILE.vmlinuz and FILE.initramfs are written beside it
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// [default: qcow2 if FILE ends so, else raw]
    #[arg(long, value_enum)]
    format: Option<DiskFormat>,
    /// The key to use, or to make [default: kmatrix/appliance.key in your config folder]
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
    /// A fixed address, such as 192.0.2.7/24 [default: from DHCP]
    #[arg(long, value_name = "ADDRESS/PREFIX", value_parser = address)]
    address: Option<(IpAddr, u8)>,
    #[arg(long, value_name = "ADDRESS", requires = "address")]
    gateway: Option<IpAddr>,
    /// The management port [default: the first with a link, and with DHCP an answer]
    #[arg(long, value_name = "MAC", value_parser = mac)]
    card: Option<Mac>,
    /// The TCP port to wait on
    #[arg(long, default_value_t = matrix::APPLIANCE_PORT, value_parser = clap::value_parser!(u16).range(1..))]
    port: u16,
    /// Added to the command line of every kernel that the machine boots
    #[arg(long, value_name = "WORDS", default_value = "")]
    cmdline: String,
}

fn address(text: &str) -> Result<(IpAddr, u8), &'static str> {
    matrix::address_and_prefix(text).ok_or("write an address with its prefix, such as 192.0.2.7/24")
}

fn mac(text: &str) -> Result<Mac, &'static str> {
    kmatrix_protocol::parse_mac(text).ok_or("write six pairs of hex digits, such as 52:54:00:12:34:56")
}

impl Arguments {
    fn endpoint(&self) -> Result<Option<Endpoint>> {
        let Some((address, prefix)) = self.address else { return Ok(None) };
        if self.gateway.is_some_and(|gateway| gateway.is_ipv4() != address.is_ipv4()) {
            return Err(Error::Input("--gateway and --address are of different families".into()));
        }
        Ok(Some(Endpoint { address, prefix, gateway: self.gateway, namespace: None }))
    }

    fn request(&self) -> Result<ImageRequest<'_>> {
        let address = self.endpoint()?;
        let known = matrix::named_kernels(self.matrix.as_deref(), &self.overrides.set)?;
        Ok(ImageRequest {
            kernel: matrix::kernel_named(&known, &self.kernel)?,
            out: &self.out,
            format: self.format.unwrap_or_else(|| DiskFormat::by_name(&self.out)),
            key_file: self.key.as_deref(),
            port: self.port,
            address,
            card: self.card,
            cmdline: &self.cmdline,
        })
    }
}

pub(super) fn run(ImageAction::Build(arguments): &ImageAction, context: &Context) -> Result<Exit> {
    context.cancel_on_signals()?;
    let request = arguments.request()?;
    let written = appliance::build(&Provisioner::open(context)?, request)?;
    output::print(&format!(
        "The disk: {}\nFor PXE: {} and {}, with the command line\n  {}\nIt obeys whoever has the key {}\n",
        arguments.out.display(),
        written.pxe.kernel.display(),
        written.pxe.initramfs.display(),
        written.pxe.cmdline,
        written.key_file.display()
    ))?;
    Ok(Exit::Success)
}
