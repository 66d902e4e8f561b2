//! The flags of every command that boots guests.

use crate::vm::{AccelChoice, Hosting};
use kmatrix_core::record::Placement;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum AccelFlag {
    /// KVM where it works, and otherwise emulation
    Auto,
    Kvm,
    /// Software emulation
    Tcg,
}

impl From<AccelFlag> for AccelChoice {
    fn from(flag: AccelFlag) -> Self {
        match flag {
            AccelFlag::Auto => Self::Auto,
            AccelFlag::Kvm => Self::Kvm,
            AccelFlag::Tcg => Self::Tcg,
        }
    }
}

#[derive(clap::Args)]
pub struct HostingFlags {
    /// How guests run
    #[arg(long, hide_short_help = true, value_enum, default_value = "auto")]
    accel: AccelFlag,
    /// Run this many groups of compared cells at once, pinned to cores of their own
    #[arg(long, hide_short_help = true, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    jobs: Option<u16>,
    /// Pin each guest CPU and each guest's I/O to a core, beside its network card if it has a real one
    #[arg(long, hide_short_help = true)]
    pin: bool,
    /// Pin to these cores only, such as 2-15,18
    #[arg(long, hide_short_help = true, value_name = "LIST")]
    cores: Option<String>,
    /// Give guests their memory in huge pages
    #[arg(long, hide_short_help = true)]
    huge_pages: bool,
}

impl HostingFlags {
    pub fn hosting(&self) -> Hosting {
        let Self { accel, jobs, pin, huge_pages, .. } = *self;
        Hosting {
            accel: accel.into(),
            placement: Placement { jobs, pin, cores: self.cores.clone(), huge_pages },
            ..Hosting::default()
        }
    }
}
