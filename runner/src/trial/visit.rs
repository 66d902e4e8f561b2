//! A cell booted and mounted for a person: a shell on every node, or one command on one.

use super::Lab;
use super::boot::{Extras, boot, dismantle};
use super::driver::Driver;
use super::rig::Stop;
use super::topology::Topology;
use kmatrix_core::error::{Error, Result};
use crate::event::Event;
use kmatrix_core::matrix::Cell;
use crate::store::Failure;
use kmatrix_core::text::{quoted, suggestion};
use kmatrix_protocol::{EXPORT, Reply, Request, Shell};
use std::path::Path;
use std::sync::mpsc::{Receiver, TryRecvError};
use std::time::Duration;

/// Ctrl-], as in telnet.
const SWITCH_KEY: u8 = 0x1d;
/// The longest that a key waits to be sent.
const KEY_DELAY: Duration = Duration::from_millis(5);

pub struct Visit<'a> {
    pub cell: &'a Cell,
    pub node: Option<&'a str>,
    pub gdb_port: Option<u16>,
    /// Empty for a shell. One word is a line for the shell; several are a program and its arguments.
    pub command: &'a [String],
    /// Rows and columns, where there is a person at a terminal.
    pub terminal: Option<(u16, u16)>,
    pub logs: &'a Path,
}

pub enum Ending {
    Exited(u8),
    Failed(Failure),
}

/// Takes whether the bytes are standard error's, and the bytes.
type Screen<'a> = &'a mut dyn FnMut(bool, &[u8]);

impl Visit<'_> {
    /// `keyboard` is called once the guests are ready.
    pub fn run(
        &self,
        lab: &Lab,
        keyboard: impl FnOnce() -> Receiver<Vec<u8>>,
        screen: Screen,
    ) -> Result<Ending> {
        let topology = Topology::of(&self.cell.settings, &lab.tag);
        let names = || topology.nodes.iter().map(|node| node.name.as_str());
        let node = self.node.map_or(Ok(0), |name| {
            names().position(|known| known == name).ok_or_else(|| {
                Error::Input(format!("there is no node `{name}`; {}", suggestion(name, names())))
            })
        })?;
        let extras = Extras { cores: &[], shell: true, gdb: self.gdb_port.map(|port| (node, port)) };
        let mut slot = None;
        let visited = boot(lab, self.cell, self.logs, 0, &extras, &mut slot).and_then(|driver| {
            driver.clear(false)?;
            let tell = |text: String| (lab.cache.events)(Event::Note(text));
            if let Some(port) = self.gdb_port {
                let kernel = lab.kernels[&topology.nodes[node].guest.kernel].image();
                tell(format!(
                    "to attach: gdb {} -ex 'target remote 127.0.0.1:{port}'",
                    quoted(&kernel.to_string_lossy())
                ));
            }
            if self.terminal.is_some() {
                tell(format!(
                    "Ctrl-] moves to the next node, and `exit` ends all. The consoles are in {}",
                    self.logs.display()
                ));
            }
            self.converse(driver, node, &keyboard(), screen)
        });
        slot.into_iter().for_each(|driver| dismantle(lab, self.cell, self.logs, driver));
        match visited {
            Ok(status) => Ok(Ending::Exited(status)),
            Err(Stop::Cell(failure)) => Ok(Ending::Failed(*failure)),
            Err(Stop::Run(error)) => Err(error),
        }
    }

    fn shell(&self, driver: &Driver, node: usize) -> Request {
        let script = match self.command {
            [] => None,
            [line] => Some(line.clone()),
            words => Some(words.iter().map(|word| quoted(word)).collect::<Vec<_>>().join(" ")),
        };
        let folder =
            driver.topology.nodes[node].mounts.first().map_or(EXPORT, |mount| &mount.folder).to_owned();
        Request::Shell(Shell { script, folder, terminal: self.terminal })
    }

    /// A person may sit at a prompt or a breakpoint for any time, so guests are probed only when there is neither.
    fn converse(
        &self,
        driver: &mut Driver,
        mut node: usize,
        keyboard: &Receiver<Vec<u8>>,
        screen: Screen,
    ) -> Result<u8, Stop> {
        driver.rig.during = "the shell".into();
        let mut started = vec![node];
        driver.rig.send(node, &self.shell(driver, node))?;
        // Input goes a chunk at a time, so that a program which does not read cannot fill the guest's memory.
        let (mut may_send, mut input_ended) = (true, false);
        let is_attended = self.terminal.is_some() || self.gdb_port.is_some();
        loop {
            let heard = if is_attended { driver.rig.listen(KEY_DELAY) } else { driver.rig.watch(KEY_DELAY) };
            match heard? {
                Some((_, _, Reply::Output { is_error, bytes })) => screen(is_error, &bytes),
                Some((_, _, Reply::Done)) => may_send = true,
                Some((_, _, Reply::Exited(status))) => return Ok(status),
                Some((_, _, Reply::Progress(_))) | None => {}
                Some((other, ..)) => return Err(driver.rig.out_of_turn(other)),
            }
            if !may_send || input_ended {
                continue;
            }
            match keyboard.try_recv() {
                Ok(keys) if self.terminal.is_some() && keys == [SWITCH_KEY] => {
                    node = (node + 1) % driver.topology.nodes.len();
                    screen(true, format!("\r\n[{}]\r\n", driver.topology.nodes[node].name).as_bytes());
                    if !started.contains(&node) {
                        started.push(node);
                        driver.rig.send(node, &self.shell(driver, node))?;
                    }
                }
                Ok(bytes) => {
                    may_send = false;
                    driver.rig.send(node, &Request::Input(bytes))?;
                }
                Err(TryRecvError::Disconnected) => {
                    input_ended = true;
                    driver.rig.send(node, &Request::Input(Vec::new()))?;
                }
                Err(TryRecvError::Empty) => {}
            }
        }
    }
}
