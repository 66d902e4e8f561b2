//! Brings up a guest's links: ports, bridges, macvlans in namespaces, addresses.

pub mod cards;
pub mod netlink;
pub mod rdma;

pub use crate::counters::PORT_PREFIX;
use crate::init;
use anyhow::{Context, Result};
use kmatrix_protocol::{Endpoint, LinkSetup};
use netlink::Netlink;
use nix::sched::{CloneFlags, setns, unshare};
use std::collections::BTreeMap;
use std::fs::File;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};
use std::path::PathBuf;

const OWN_NAMESPACE: &str = "/proc/thread-self/ns/net";

#[derive(Default)]
pub struct Network {
    namespaces: BTreeMap<u32, File>,
    /// The one that has each link's addresses.
    pub devices: Vec<String>,
    /// The folders in sysfs of the RDMA devices on those.
    pub rdma_devices: Vec<PathBuf>,
}

impl Network {
    pub fn configure(links: &[LinkSetup]) -> Result<Self> {
        let mut network = Self::default();
        let netlink = prepare_namespace()?;
        for (number, link) in links.iter().enumerate() {
            let device = bring_up(&netlink, number, link)?;
            for endpoint in &link.endpoints {
                match endpoint.namespace {
                    None => netlink.add_address(&device, endpoint)?,
                    Some(namespace) => network.add_macvlan(&netlink, &device, namespace, endpoint)?,
                }
            }
            network.devices.push(device);
        }
        Ok(network)
    }

    pub fn add_rdma(&mut self) -> Result<()> {
        self.rdma_devices =
            self.devices.iter().map(|device| rdma::device_on(device)).collect::<Result<_>>()?;
        Ok(())
    }

    fn add_macvlan(
        &mut self,
        netlink: &Netlink,
        parent: &str,
        number: u32,
        endpoint: &Endpoint,
    ) -> Result<()> {
        const NAME: &str = "macvlan0";
        let (namespace, inner) = returning_home(|| {
            unshare(CloneFlags::CLONE_NEWNET)?;
            Ok((File::open(OWN_NAMESPACE)?, prepare_namespace()?))
        })?;
        netlink.add_macvlan(NAME, parent, &namespace)?;
        self.namespaces.insert(number, namespace);
        self.within(Some(number), || {
            inner.set_up(NAME)?;
            inner.add_address(NAME, endpoint)
        })
    }

    /// Runs `work` with this thread in the given namespace, or where it is for `None`.
    pub fn within<T>(&self, namespace: Option<u32>, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let Some(number) = namespace else { return work() };
        let namespace = self.namespaces.get(&number).context("no such network namespace")?;
        returning_home(|| {
            setns(namespace, CloneFlags::CLONE_NEWNET)?;
            work()
        })
    }

    pub fn in_each_namespace(&self, mut work: impl FnMut() -> Result<()>) -> Result<()> {
        self.namespaces.keys().try_for_each(|number| self.within(Some(*number), &mut work))
    }
}

/// On every address of either family, or of IPv4 in a kernel without IPv6.
pub fn listen(port: u16) -> Result<TcpListener> {
    let anywhere: [SocketAddr; 2] =
        [(Ipv6Addr::UNSPECIFIED, port).into(), (Ipv4Addr::UNSPECIFIED, port).into()];
    TcpListener::bind(&anywhere[..]).with_context(|| format!("cannot listen on port {port}"))
}

fn returning_home<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    let home = File::open(OWN_NAMESPACE)?;
    let result = work();
    setns(home, CloneFlags::CLONE_NEWNET)?;
    result
}

pub fn prepare_namespace() -> Result<Netlink> {
    // With duplicate address detection an IPv6 address starts out unusable, and nobody answers
    // router solicitations. A kernel without IPv6 has none of these files.
    for setting in ["all/accept_dad", "default/accept_dad", "default/router_solicitations"] {
        let _ = init::set(&format!("/proc/sys/net/ipv6/conf/{setting}"), "0");
    }
    let netlink = Netlink::open()?;
    netlink.set_up("lo")?;
    Ok(netlink)
}

fn port_name(link: usize, index: usize) -> String {
    format!("{PORT_PREFIX}{link}_{index}")
}

/// On a server's bridge this is a pulled cable, of which the first client sees nothing but silence.
pub fn without_first_port(meanwhile: impl FnOnce()) -> Result<()> {
    let (netlink, port) = (Netlink::open()?, port_name(0, 0));
    netlink.set_down(&port)?;
    meanwhile();
    netlink.set_up(&port)
}

/// Brings up a link's ports, and returns the device that carries its addresses.
fn bring_up(netlink: &Netlink, number: usize, link: &LinkSetup) -> Result<String> {
    let bridge = (link.ports.len() > 1).then(|| format!("bridge{number}"));
    if let Some(bridge) = &bridge {
        netlink.add_bridge(bridge)?;
    }
    for (index, card) in link.ports.iter().enumerate() {
        let name = port_name(number, index);
        let found = cards::find(netlink, card)?;
        netlink.adopt(&found, &name, link.mtu, bridge.as_deref())?;
        let _ = init::set(&format!("/proc/sys/net/ipv6/conf/{name}/accept_dad"), "0");
        let _ = init::set(&format!("/proc/sys/net/ipv6/conf/{name}/router_solicitations"), "0");
        if let Some(shaping) = &link.shaping {
            netlink.shape(&name, shaping).context("cannot shape the link (CONFIG_NET_SCH_NETEM)")?;
        }
        netlink.set_up(&name)?;
        init::wait_for("the link's carrier (is the cable in?)", || cards::has_carrier(&name).then_some(()))?;
    }
    match bridge {
        Some(bridge) => netlink.set_up(&bridge).map(|()| bridge),
        None => Ok(port_name(number, 0)),
    }
}
