//! A cell booted and mounted for a person: a shell on every node, or one command on one.

use super::RunContext;
use super::boot::Booter;
use super::cluster::{First, Stop};
use super::session::CellSession;
use crate::runtime::block_on;
use kmatrix_core::error::{Error, Result};
use kmatrix_core::matrix::Cell;
use kmatrix_core::record::Failure;
use kmatrix_core::text::{quoted, suggestion};
use kmatrix_core::topology::{Node, NodeId, Topology};
use kmatrix_protocol::{EXPORT, Reply, Request, Shell};
use std::path::Path;
use tokio::sync::mpsc::Receiver;

/// Ctrl-], as in telnet.
const SWITCH_KEY: u8 = 0x1d;

pub struct ShellSession<'a> {
    pub cell: &'a Cell,
    pub node: Option<&'a str>,
    pub gdb_port: Option<u16>,
    /// Empty for a shell. One word is a line for the shell; several are a program and its arguments.
    pub command: &'a [String],
    /// Rows and columns, where there is a person at a terminal.
    pub terminal_size: Option<(u16, u16)>,
    pub logs: &'a Path,
}

/// The user's end of a shell.
pub struct Terminal<'a> {
    /// Called once the guests are ready. It gives chunks of input, until that ends.
    pub open_keyboard: &'a mut dyn FnMut() -> Receiver<Vec<u8>>,
    /// Takes whether the bytes are standard error's, and the bytes.
    pub show: &'a mut dyn FnMut(bool, &[u8]),
}

pub enum ShellEnding {
    Exited(u8),
    Failed(Failure),
}

impl ShellSession<'_> {
    pub fn run(&self, run: &RunContext, terminal: Terminal) -> Result<ShellEnding> {
        let topology = run.topology(&self.cell.settings);
        let node = self.first_node(&topology)?;
        let mut booter = Booter::new(run, &self.cell.settings, &topology, self.logs.to_owned());
        (booter.with_shell, booter.gdb) = (true, self.gdb_port.map(|port| (node, port)));
        let mut slot = None;
        let result = block_on(async {
            let session = booter.boot(&mut slot).await?;
            session.mounts.empty_folder(&mut session.cluster).await?;
            self.tell_how_to_use(run, &topology.nodes[node]);
            self.relay(session, node, terminal).await
        });
        if let Some(session) = slot {
            block_on(booter.shut_down(session));
        }
        match result {
            Ok(status) => Ok(ShellEnding::Exited(status)),
            Err(Stop::Cell(failure) | Stop::Test(failure, _)) => Ok(ShellEnding::Failed(*failure)),
            Err(Stop::Run(error)) => Err(error),
        }
    }

    fn first_node(&self, topology: &Topology) -> Result<NodeId> {
        let Some(name) = self.node else { return Ok(0) };
        let names = || topology.nodes.iter().map(|node| node.name.as_str());
        let unknown = || Error::Input(format!("there is no node `{name}`; {}", suggestion(name, names())));
        names().position(|known| known == name).ok_or_else(unknown)
    }

    fn tell_how_to_use(&self, run: &RunContext, node: &Node) {
        if let Some(port) = self.gdb_port {
            let kernel = quoted(&run.kernels[&node.guest.kernel].image().to_string_lossy());
            run.context().note(format!("to attach: gdb {kernel} -ex 'target remote 127.0.0.1:{port}'"));
        }
        if self.terminal_size.is_some() {
            let logs = self.logs.display();
            run.context().note(format!(
                "Ctrl-] moves to the next node, and `exit` ends all. The consoles are in {logs}"
            ));
        }
    }

    fn request(&self, node: &Node) -> Request {
        let script = match self.command {
            [] => None,
            [line] => Some(line.clone()),
            words => Some(words.iter().map(|word| quoted(word)).collect::<Vec<_>>().join(" ")),
        };
        let folder = node.mounts.first().map_or(EXPORT, |mount| &mount.folder).to_owned();
        Request::Shell(Shell { script, folder, terminal: self.terminal_size })
    }

    /// Carries input and output until a shell exits, and returns its status.
    async fn relay(
        &self,
        session: &mut CellSession<'_>,
        mut node: NodeId,
        terminal: Terminal<'_>,
    ) -> Result<u8, Stop> {
        let (cluster, nodes) = (&mut session.cluster, &session.topology.nodes);
        let mut keyboard = (terminal.open_keyboard)();
        cluster.during = "the shell".into();
        let mut started = vec![node];
        cluster.send(node, &self.request(&nodes[node])).await?;
        // Input goes a chunk at a time, so that a program which does not read cannot fill the guest's memory.
        let (mut may_send, mut input_ended) = (true, false);
        // A person may sit at a prompt or a breakpoint for any time, so guests are probed only if there is neither.
        let is_attended = self.terminal_size.is_some() || self.gdb_port.is_some();
        loop {
            let takes_input = may_send && !input_ended;
            // Keys go before output, so that ^C gets through a flood.
            let has_input = takes_input && (!keyboard.is_empty() || keyboard.is_closed());
            let input =
                async { if takes_input { keyboard.recv().await } else { std::future::pending().await } };
            let first = if has_input {
                First::Other(input.await)
            } else if is_attended {
                cluster.listen_until(input).await?
            } else {
                cluster.watch_until(input).await?
            };
            match first {
                First::Answer(answer) => match answer.reply {
                    Reply::Output { is_error, bytes } => (terminal.show)(is_error, &bytes),
                    Reply::Done => may_send = true,
                    Reply::Exited(status) => return Ok(status),
                    Reply::Progress(_) => {}
                    _ => return Err(cluster.out_of_turn(answer.node)),
                },
                First::Other(Some(keys)) if self.terminal_size.is_some() && keys == [SWITCH_KEY] => {
                    node = (node + 1) % nodes.len();
                    (terminal.show)(true, format!("\r\n[{}]\r\n", nodes[node].name).as_bytes());
                    if !started.contains(&node) {
                        started.push(node);
                        cluster.send(node, &self.request(&nodes[node])).await?;
                    }
                }
                First::Other(input) => {
                    (may_send, input_ended) = (false, input.is_none());
                    cluster.send(node, &Request::Input(input.unwrap_or_default())).await?;
                }
            }
        }
    }
}
