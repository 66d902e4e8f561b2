//! The flags that `check`, `explore` and `watch` share.

use super::Overrides;
use super::hosting::HostingFlags;
use crate::check::{CheckedMatrix, CheckedMatrixOptions};
use crate::context::Context;
use kmatrix_core::error::Result;
use kmatrix_core::record::bisection::Side;
use kmatrix_core::units::Span;
use std::path::Path;

#[derive(Clone, Copy, clap::ValueEnum)]
enum SideChoice {
    Client,
    Server,
    /// Each alone, and the two together
    Both,
}

#[derive(clap::Args)]
pub struct SuiteFlags {
    /// Where the new kernel is tried
    #[arg(long, value_enum)]
    side: Option<SideChoice>,
    #[command(flatten)]
    overrides: Overrides,
    /// The config that built kernels start from [default: that of the matrix's kernel, or else base]
    #[arg(long, hide_short_help = true, value_name = "NAME", value_parser = ["base", "distro", "defconfig"])]
    config: Option<String>,
    #[command(flatten)]
    pub hosting: HostingFlags,
}

impl SuiteFlags {
    pub fn open(
        &self,
        context: &Context,
        matrix: &Path,
        keeps_prebuilt: bool,
        explore: Option<Span>,
    ) -> Result<CheckedMatrix> {
        let side = self.side.map(|side| match side {
            SideChoice::Client => Side::Client,
            SideChoice::Server => Side::Server,
            SideChoice::Both => Side::Both,
        });
        let (sets, config) = (&self.overrides.set, self.config.as_deref());
        CheckedMatrix::open(
            context,
            &CheckedMatrixOptions { matrix, sets, side, keeps_prebuilt, config, explore },
        )
    }
}
