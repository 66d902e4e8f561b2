//! `kmatrix doctor`

use super::{Exit, output};
use crate::context::Context;
use crate::run::doctor;
use kmatrix_core::error::Result;

pub(super) fn run(context: &Context) -> Result<Exit> {
    let checkup = doctor::check_host(context);
    let mut text = String::new();
    for section in &checkup.sections {
        text += &format!("{}:\n", section.purpose);
        text.extend(section.checks.iter().map(|check| format!("  {:<8}{}\n", check.state, check.text)));
    }
    output::print(&text)?;
    Ok(if checkup.can_run { Exit::Success } else { Exit::HostCannot })
}
