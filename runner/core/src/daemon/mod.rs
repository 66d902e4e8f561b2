//! Daemons: programs from the tools image that the agent starts in order, waits for and watches.
//!
//! The agent knows none of them by name. A new one is a file in this folder, and its line in [`ALL`].

mod ganesha;
mod kerberos;
mod tls;

use crate::addresses;
use crate::matrix::Settings;
use crate::recipe::ToolSet;
use crate::role::Role;
use kmatrix_protocol::DaemonSetup;

#[derive(Debug, Clone)]
pub struct Daemon {
    pub setup: DaemonSetup,
    /// The packages that have the program.
    pub tools: ToolSet,
    /// Files that are made beside those of `setup`, with what the runner makes up for each trial.
    pub secrets: Vec<(&'static str, Secret)>,
    /// A file that it has made by the time it is ready, and that every client then gets under the same path.
    pub file_for_clients: Option<&'static str>,
    /// What must not be turned off in its kernel's config, without `CONFIG_`.
    pub kernel_options: Vec<&'static str>,
    /// Why it cannot serve this cell, if it cannot.
    pub obstacle: Option<&'static str>,
}

/// Each is in PEM. They live in the runner's memory and in the guests', for one trial.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Secret {
    /// The same on every node. It has signed each one's certificate.
    Authority,
    Certificate,
    Key,
}

impl Daemon {
    fn new(tools: ToolSet, setup: DaemonSetup) -> Self {
        Self {
            setup,
            tools,
            secrets: Vec::new(),
            file_for_clients: None,
            kernel_options: Vec::new(),
            obstacle: None,
        }
    }
}

/// A setup with only the command line, whose words have no spaces. The daemon is named after its program.
fn running(command: &str) -> DaemonSetup {
    let (program, arguments) = command.split_once(' ').unwrap_or((command, ""));
    DaemonSetup {
        name: program.rsplit('/').next().unwrap_or(program).into(),
        program: program.into(),
        arguments: arguments.split_whitespace().map(str::to_owned).collect(),
        ..DaemonSetup::default()
    }
}

/// The files by which a daemon finds each node's name from its address, with no name server.
fn host_files(settings: &Settings) -> Vec<(String, String)> {
    let clients = addresses::clients(settings).map(|(name, address)| format!("{address} {name}\n"));
    let hosts = format!(
        "127.0.0.1 localhost\n{} {}\n{}",
        addresses::server_address(settings),
        Role::Server,
        String::from_iter(clients)
    );
    vec![("/etc/hosts".into(), hosts), ("/etc/nsswitch.conf".into(), "hosts: files\n".into())]
}

/// Whether the node of this role and name runs it, in this cell.
type Choice = fn(Role, &str, &Settings) -> Option<Daemon>;

/// In the order in which they start.
const ALL: [Choice; 5] = [ganesha::daemon, kerberos::kdc, kerberos::gssd, kerberos::gssproxy, tls::tlshd];

pub fn of(role: Role, name: &str, settings: &Settings) -> Vec<Daemon> {
    ALL.iter().filter_map(|daemon| daemon(role, name, settings)).collect()
}
