//! From a cell's settings to its lists of nodes, links and mounts.

mod client;
mod network;
mod server;

pub use network::root_port_slot;

use crate::daemon::{self, Daemon, Secret};
use crate::matrix::{Guest, Proto, Sec, Settings, Xprtsec};
use crate::recipe::Need;
use crate::role::Role;
use crate::workload::ClientMount;
use kmatrix_protocol::{Card, DaemonSetup, LinkSetup, Mac, NodeSetup, ServerSetup};
use std::collections::BTreeSet;

/// A node's place in [`Topology::nodes`]. It says nothing about the node's role.
pub type NodeId = usize;

pub struct Topology<'a> {
    /// An external server is not among them.
    pub nodes: Vec<Node<'a>>,
    /// For each cable, its ends that are in guests: a node, and that node's port.
    pub cables: Vec<Vec<(NodeId, Mac)>>,
}

pub struct Node<'a> {
    pub name: String,
    pub role: Role,
    /// Among the nodes of its role, from 0.
    pub number: u32,
    pub guest: &'a Guest,
    pub needs: Vec<Need>,
    /// Options that its kernel must not have off, and not have on. A version that lacks one does without it.
    pub not_off: Vec<&'static str>,
    pub not_on: Vec<&'static str>,
    /// The packages on its tools disk, if it has one.
    pub tools: BTreeSet<String>,
    pub daemons: Vec<Daemon>,
    /// The host's ports that it gets, by PCI address.
    pub passthrough: Vec<String>,
    pub mounts: Vec<ClientMount>,
    links: Vec<LinkSetup>,
    sysctls: Vec<(String, String)>,
    export: Option<ServerSetup>,
    /// Whether it has a disk for the XFS that a workload needs in place of the export.
    pub has_spare_disk: bool,
    has_lockd: bool,
}

/// What both sides need for the mount's security and transport.
fn needs_of_mount(settings: &Settings, guest: &Guest) -> impl Iterator<Item = Need> {
    let Settings { mount, link, .. } = settings;
    let (has_rdma, has_real_cards) = (mount.proto == Proto::Rdma, !network::has_virtual_cards(link, guest));
    let needs = [
        (mount.sec != Sec::Sys, Need::Kerberos),
        (mount.xprtsec != Xprtsec::None, Need::Tls),
        (mount.xprtsec == Xprtsec::Mtls, Need::MutualTls),
        (has_rdma, Need::Rdma),
        (has_rdma, if has_real_cards { Need::RdmaCards } else { Need::SoftRoce }),
    ];
    needs.into_iter().filter_map(|(holds, need)| holds.then_some(need))
}

impl<'a> Node<'a> {
    /// With what a node of any role has.
    fn new(settings: &Settings, role: Role, number: u32, name: String, guest: &'a Guest) -> Self {
        let daemons = daemon::of(role, &name, settings);
        let of_workloads = settings.workloads.iter().flat_map(|workload| workload.packages(role));
        let asked_for = of_workloads.chain(guest.packages.iter().cloned());
        let real_ports = settings.link.cards_of(role).iter().filter(|_| guest.appliance.is_none());
        Self {
            name,
            role,
            number,
            guest,
            needs: network::needs(&settings.link, guest)
                .into_iter()
                .chain(needs_of_mount(settings, guest))
                .collect(),
            not_off: daemons.iter().flat_map(|daemon| daemon.kernel_options.clone()).collect(),
            not_on: Vec::new(),
            tools: daemons.iter().flat_map(|daemon| daemon.tools.packages()).chain(asked_for).collect(),
            daemons,
            passthrough: real_ports.map(Card::to_string).collect(),
            mounts: Vec::new(),
            links: Vec::new(),
            sysctls: Vec::new(),
            export: None,
            has_spare_disk: false,
            has_lockd: settings.mount.lock,
        }
    }

    /// Call it once [`Self::tools`] is complete.
    fn add_need_for_tools(&mut self) {
        let need = if self.guest.appliance.is_some() { Need::ToolsImage } else { Need::Tools };
        self.needs.extend((!self.tools.is_empty()).then_some(need));
    }

    pub fn has_nfsd(&self) -> bool {
        self.export.as_ref().is_some_and(|export| export.nfsd.is_some())
    }

    /// What its agent is told after the boot. `modules` are those in its initramfs.
    pub fn setup(&self, modules: Vec<String>, text_of: impl Fn(Secret) -> String) -> NodeSetup {
        let with_secrets = |daemon: &Daemon| -> DaemonSetup {
            let mut setup = daemon.setup.clone();
            setup
                .files
                .extend(daemon.secrets.iter().map(|(path, secret)| ((*path).into(), text_of(*secret))));
            setup
        };
        NodeSetup {
            hostname: self.name.clone(),
            modules,
            module_params: self.guest.module_params.clone(),
            sysctls: [&self.sysctls[..], &self.guest.sysctl].concat(),
            links: self.links.clone(),
            has_tools_disk: !self.tools.is_empty(),
            server: self.export.clone(),
            has_rdma: self.needs.contains(&Need::Rdma),
            has_lockd: self.has_lockd,
            has_layout_disk: self.needs.contains(&Need::PnfsClient),
            daemons: self.daemons.iter().map(with_secrets).collect(),
            writes: self.guest.writes.clone(),
            comeback: None,
        }
    }
}

impl<'a> Topology<'a> {
    /// `tag` sets this run apart on an external server: it names our folder there, and our clients.
    pub fn of(settings: &'a Settings, tag: &str) -> Self {
        let mut nodes: Vec<Node> =
            (0..settings.client.count).map(|number| client::node(settings, number, tag)).collect();
        nodes.extend(settings.server.own().map(|own| server::node(settings, own, &nodes)));
        let mut topology = Self { nodes, cables: Vec::new() };
        topology.cables =
            (0..settings.link.count).flat_map(|link| topology.cables_of(settings, link)).collect();
        topology
    }

    /// For the simulated clock, whose wire has the link's rate, delay and loss, so that no guest needs to add them.
    pub fn without_shaping(mut self) -> Self {
        for node in &mut self.nodes {
            node.needs.retain(|need| *need != Need::Shaping);
            node.links.iter_mut().for_each(|link| link.shaping = None);
        }
        self
    }

    /// Each client has a cable of its own on each link.
    fn cables_of(&self, settings: &Settings, link: u32) -> Vec<Vec<(NodeId, Mac)>> {
        let cable = |client: NodeId| {
            let end = |id: NodeId| {
                (id, network::mac(&settings.link, self.nodes[id].role, link, self.nodes[client].number))
            };
            let ends = [client].into_iter().chain(self.server());
            ends.filter(|id| self.nodes[*id].guest.appliance.is_none()).map(end).collect()
        };
        self.with_role(Role::Client).map(cable).collect()
    }

    pub fn with_role(&self, role: Role) -> impl Iterator<Item = NodeId> {
        self.nodes.iter().enumerate().filter(move |(_, node)| node.role == role).map(|(id, _)| id)
    }

    /// `None` where it is external.
    pub fn server(&self) -> Option<NodeId> {
        self.with_role(Role::Server).next()
    }
}

#[cfg(test)]
mod tests;
