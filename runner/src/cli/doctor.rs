//! `kmatrix doctor`

use super::{Exit, output};
use crate::context::Context;
use crate::provision::stock;
use crate::run::doctor;
use kmatrix_core::error::Result;
use kmatrix_core::matrix;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Arguments {
    /// Also get this matrix's prebuilt kernels, and check that they have what its cells need
    matrix: Option<PathBuf>,
}

pub(super) fn run(arguments: &Arguments, context: &Context) -> Result<Exit> {
    context.cancel_on_signals()?;
    let mut checkup = doctor::check_host(context);
    if let Some(typed) = &arguments.matrix {
        let plan =
            matrix::load(&stock::matrix_file(context, typed)?, &[])?.telling(|warning| context.warn(warning));
        checkup = checkup.with_matrix(context, &plan)?;
    }
    context.check()?;
    let mut text = String::new();
    for section in &checkup.sections {
        text += &format!("{}:\n", section.purpose);
        text.extend(section.checks.iter().map(|check| format!("  {:<8}{}\n", check.state, check.text)));
    }
    output::print(&text)?;
    Ok(if checkup.can_run { Exit::Success } else { Exit::HostCannot })
}
