//! Daemons: programs from the tools image that the agent starts in order, waits for and watches.
//!
//! The agent knows none of them by name. A new one is a file in this folder, and its line in [`ALL`].

mod ganesha;

use crate::matrix::Settings;
use crate::recipe::ToolSet;
use crate::role::Role;
use kmatrix_protocol::DaemonSetup;

#[derive(Debug, Clone)]
pub struct Daemon {
    pub setup: DaemonSetup,
    /// The packages that have the program.
    pub tools: ToolSet,
    /// What must not be turned off in its kernel's config, without `CONFIG_`.
    pub kernel_options: Vec<&'static str>,
    /// Why it cannot serve this cell, if it cannot.
    pub obstacle: Option<&'static str>,
}

/// In the order in which they start. Each says whether a node of this role, in this cell, runs it.
const ALL: [fn(Role, &Settings) -> Option<Daemon>; 1] = [ganesha::daemon];

pub fn of(role: Role, settings: &Settings) -> Vec<Daemon> {
    ALL.iter().filter_map(|daemon| daemon(role, settings)).collect()
}
