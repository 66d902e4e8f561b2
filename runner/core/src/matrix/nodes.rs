//! The `client` section, and the keys that a server shares with it.

use super::fields::Fields;
use super::kernels::{self, KernelSpec};
use super::tree::{Entry, Node, Result};
use crate::units::{Bytes, GIB, MIB};
use kmatrix_protocol::ModuleParam;
use serde::{Deserialize, Serialize};

pub const GUEST_KEYS: [&str; 8] =
    ["kernel", "appliance", "key", "cpus", "memory", "cmdline", "sysctl", "module_params"];
/// x86 takes 2,048 bytes, and ours come first.
const MAX_CMDLINE: usize = 1500;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Guest {
    pub kernel: KernelSpec,
    pub cpus: u32,
    pub memory: Bytes,
    pub cmdline: String,
    pub sysctl: Vec<(String, String)>,
    pub module_params: Vec<ModuleParam>,
    /// Set where a machine of its own takes the place of a QEMU guest.
    #[serde(default)]
    pub appliance: Option<Appliance>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Appliance {
    /// `HOST:PORT`
    pub address: String,
    pub key: Option<std::path::PathBuf>,
}

pub const APPLIANCE_PORT: u16 = 7049;

impl Guest {
    /// A built-in module takes its parameters only here; the agent gives a loaded one its own.
    pub fn own_cmdline(&self) -> String {
        let params = self
            .module_params
            .iter()
            .map(|param| format!("{}.{}=\"{}\" ", param.module, param.name, param.value));
        params.collect::<String>() + &self.cmdline
    }
}

fn appliance(fields: &Fields) -> Result<Option<Appliance>> {
    let Some(node) = fields.get("appliance").filter(|node| node.flag().unwrap_or(true)) else {
        return Ok(None);
    };
    let text = node.text()?.trim();
    let address = match text.parse::<std::net::IpAddr>() {
        Ok(ip) => std::net::SocketAddr::new(ip, APPLIANCE_PORT).to_string(),
        Err(_) if text.contains(':') => text.to_owned(),
        Err(_) => format!("{text}:{APPLIANCE_PORT}"),
    };
    if !address
        .rsplit_once(':')
        .is_some_and(|(host, port)| is_name(host, ".:[]") && port.parse::<u16>().is_ok())
    {
        return Err(node.unusable("give HOST:PORT, as the appliance's screen shows it"));
    }
    if let Some(key) = ["cpus", "memory", "count"].into_iter().find(|key| fields.get(key).is_some()) {
        return Err(fields.at(key).fault(
            "an appliance is one whole machine",
            format!("remove `{key}`; in `cmdline`, nr_cpus= and mem= make it smaller"),
        ));
    }
    Ok(Some(Appliance { address, key: fields.read("key", Node::path)? }))
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Client {
    pub guest: Guest,
    pub count: u32,
}

pub fn client(root: &Fields) -> Result<Client> {
    let fields = root.section("client", &[&GUEST_KEYS[..], &["count"]].concat())?;
    Ok(Client {
        guest: guest(root, "client", &fields, GIB)?,
        count: fields.number("count", 1..=16)?.unwrap_or(1),
    })
}

pub fn guest(root: &Fields, side: &str, fields: &Fields, default_memory: u64) -> Result<Guest> {
    let kernel = fields.get("kernel").ok_or_else(|| {
        fields
            .node
            .fault(format!("`{side}.kernel` is missing"), format!("add `{side}: {{ kernel: debian-6.12 }}`"))
    })?;
    let pairs = |key: &str| {
        fields.read(key, |node| node.flattened(&format!("`{key}`"))).map(Option::unwrap_or_default)
    };
    let (kernel, appliance) = (kernels::choose(kernel, root.at("kernels"))?, appliance(fields)?);
    Ok(Guest {
        kernel: if appliance.is_some() { kernel.for_kexec() } else { kernel },
        appliance,
        cpus: fields.number("cpus", 1..=64)?.unwrap_or(1),
        memory: fields.read("memory", memory)?.unwrap_or(Bytes(default_memory)),
        cmdline: fields.read("cmdline", cmdline)?.unwrap_or_default(),
        sysctl: pairs("sysctl")?.iter().map(sysctl).collect::<Result<_>>()?,
        module_params: pairs("module_params")?.iter().map(module_param).collect::<Result<_>>()?,
    })
}

fn memory(node: &Node) -> Result<Bytes> {
    let memory = node.parse_within(Bytes(128 * MIB)..=Bytes(1024 * GIB))?;
    Some(memory).filter(|memory| memory.0 % MIB == 0).ok_or_else(|| node.unusable("give a whole number of M"))
}

fn cmdline(node: &Node) -> Result<String> {
    let words = node.items().iter().map(Node::text).collect::<Result<Vec<_>>>()?;
    let line = words.join(" ").replace('\n', " ").trim().to_owned();
    if line.len() > MAX_CMDLINE {
        return Err(node.fault(
            "the kernel would cut this command line short",
            format!("keep it to {MAX_CMDLINE} bytes"),
        ));
    }
    Ok(line)
}

fn is_name(text: &str, also: &str) -> bool {
    !text.is_empty()
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c) || also.contains(c))
}

fn sysctl(entry: &Entry) -> Result<(String, String)> {
    if !is_name(&entry.key, "./") || entry.key.contains("..") {
        return Err(entry
            .place
            .fault(format!("`{}` is not a sysctl", entry.key), "name one like net.core.rmem_max"));
    }
    let words = entry.value.items().iter().map(Node::text).collect::<Result<Vec<_>>>()?;
    Ok((entry.key.clone(), words.join(" ")))
}

fn module_param(entry: &Entry) -> Result<ModuleParam> {
    let parts = entry.key.split_once('.').filter(|(module, name)| is_name(module, "") && is_name(name, ""));
    let Some((module, name)) = parts else {
        let what = format!("`{}` is not a module parameter", entry.key);
        return Err(entry.place.fault(what, "name one like sunrpc.tcp_slot_table_entries"));
    };
    let value = match entry.value.text()? {
        // The kernel's booleans took only Y and N until 5.19.
        "true" => "Y",
        "false" => "N",
        value if value.contains(['"', '\n']) => {
            return Err(entry.value.unusable("the kernel takes no quote or newline"));
        }
        value => value,
    };
    Ok(ModuleParam {
        module: module.replace('-', "_"),
        name: name.replace('-', "_"),
        value: value.to_owned(),
    })
}
