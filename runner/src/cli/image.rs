//! `kmatrix image`

use super::progress::Progress;
use super::{Exit, Overrides, output};
use crate::provision::cache::Cache;
use kmatrix_core::error::{Error, Result};
use crate::provision::image::{Key, appliance, appliance::DiskFormat};
use kmatrix_core::matrix;
use kmatrix_protocol::appliance::Config;
use kmatrix_protocol::{Endpoint, Mac};
use std::net::IpAddr;
use std::path::PathBuf;

#[derive(clap::Subcommand)]
pub enum Action {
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

pub(super) fn run(Action::Build(arguments): &Action) -> Result<Exit> {
    crate::interrupt::install()?;
    if arguments
        .gateway
        .zip(arguments.address)
        .is_some_and(|(gateway, (own, _))| gateway.is_ipv4() != own.is_ipv4())
    {
        return Err(Error::Input("--gateway and --address are of different families".into()));
    }
    let known = matrix::named_kernels(arguments.matrix.as_deref(), &arguments.overrides.set)?;
    let spec = matrix::kernel_named(&known, &arguments.kernel)?.for_kexec();
    let progress = Progress::default();
    let events = |event| progress.show(event);
    let cache = Cache::open(&events)?;
    let kernel = crate::provision::kernel::resolve(&cache, &spec, false)?;
    let key_file = Key::place(arguments.key.as_deref())?;
    let config = Config {
        port: arguments.port,
        address: arguments.address.map(|(address, prefix)| Endpoint {
            address,
            prefix,
            gateway: arguments.gateway,
            namespace: None,
        }),
        card: arguments.card,
        cmdline: arguments.cmdline.replace(['\n', '\r'], " "),
        credentials: Key::read_or_make(&key_file)?.appliance,
    };
    let by_name = if arguments.out.extension().is_some_and(|ending| ending == "qcow2") {
        DiskFormat::Qcow2
    } else {
        DiskFormat::Raw
    };
    let written =
        appliance::build(&cache, &kernel, config, &arguments.out, arguments.format.unwrap_or(by_name))?;
    output::print(&format!(
        "The disk: {}\nFor PXE: {} and {}, with the command line\n  {}\nIt obeys whoever has the key {}\n",
        arguments.out.display(),
        written.kernel.display(),
        written.initramfs.display(),
        written.cmdline,
        key_file.display()
    ))?;
    Ok(Exit::Success)
}
