//! The keys that the `client` and `server` sections share: the machine, its kernel and how that is tuned.

use super::kernels::{self, KernelKeys, KernelSpec};
use crate::role::Role;
use crate::units::{Bytes, GIB, MIB};
use crate::yaml::schema::dotted_map;
use crate::yaml::{
    self, Deferred, Fault, FilePath, MapEntry, Number, Placed, Result, Size, ValueOrMap, YamlNode,
};
use kmatrix_protocol::ModuleParam;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::net::{IpAddr, SocketAddr};

const MAX_CMDLINE: usize = 1500;
/// With the module parameters. x86 takes 2,047 bytes, and the base config's and the runner's own words come first.
pub const MAX_OWN_CMDLINE: usize = 1655;

/// Each section has this key for itself, since their defaults differ.
pub type Memory = Placed<Size<{ 128 * MIB }, { 1024 * GIB }, MIB>>;

#[derive(Deserialize, JsonSchema)]
#[serde(default)]
pub struct GuestKeys {
    /// A kernel's name, or its definition in place.
    #[schemars(with = "ValueOrMap<String, KernelKeys>", extend("examples" = kernels::stock_names()))]
    kernel: Option<YamlNode>,
    /// HOST or HOST:PORT of a machine that takes the guest's place. The port is 7049 if left out.
    #[schemars(with = "String")]
    appliance: Option<YamlNode>,
    /// The appliance's key file. By default kmatrix/appliance.key in your config folder.
    key: Option<Deferred<FilePath>>,
    /// The guest's CPUs.
    cpus: Placed<Number<1, 64>>,
    /// Words to add to the kernel's command line.
    cmdline: Placed<Vec<String>>,
    /// Sysctls to set, such as { net.core.rmem_max: 4194304 }.
    #[schemars(schema_with = "dotted_map::<Vec<String>>")]
    sysctl: Option<YamlNode>,
    /// Module parameters, such as { nfs.max_session_slots: 128 }.
    #[schemars(schema_with = "dotted_map::<String>")]
    module_params: Option<YamlNode>,
    /// More modules to load, such as tcp_bbr.
    modules: Vec<Placed<String>>,
    /// Files under /sys and /proc to write once all is set up, such as { /sys/kernel/debug/nfsd/io_cache_read: 2 }.
    #[schemars(schema_with = "dotted_map::<String>")]
    write: Option<YamlNode>,
}

impl Default for GuestKeys {
    fn default() -> Self {
        Self {
            kernel: None,
            appliance: None,
            key: None,
            cpus: Number(1).into(),
            cmdline: Placed::default(),
            sysctl: None,
            module_params: None,
            modules: Vec::new(),
            write: None,
        }
    }
}

impl GuestKeys {
    /// `listed` is a kernel from `client.kernels`, and `kernels` is the matrix's section of that name.
    pub fn resolve(
        &self,
        role: Role,
        listed: Option<&YamlNode>,
        memory: &Memory,
        kernels: &YamlNode,
    ) -> Result<Guest> {
        if let Some(kernel) = self.kernel.as_ref().filter(|_| listed.is_some()) {
            return Err(
                kernel.fault("`client.kernels` takes the place of this", "remove it, or set it to null")
            );
        }
        let Some(kernel) = listed.or(self.kernel.as_ref()) else {
            let fix =
                format!("add `{role}: {{ kernel: debian-6.12 }}`, or for both sides `kernel: debian-6.12`");
            return Err(Fault::new(format!("`{role}.kernel` is missing"), fix));
        };
        let mut kernel = kernels::choose(kernel, kernels)?;
        let appliance = self.appliance()?;
        if appliance.is_some() {
            refuse_on_appliance("cpus", &self.cpus)?;
            refuse_on_appliance("memory", memory)?;
            kernel = kernel.for_kexec();
        }
        Ok(Guest {
            kernel,
            cpus: self.cpus.0,
            memory: memory.0,
            cmdline: self.cmdline.then(|words| cmdline(words))?,
            sysctl: each_entry(self.sysctl.as_ref(), "`sysctl`", sysctl)?,
            module_params: each_entry(self.module_params.as_ref(), "`module_params`", module_param)?,
            appliance,
            modules: self.modules.iter().map(module).collect::<Result<_>>()?,
            writes: each_entry(self.write.as_ref(), "`write`", write)?,
            packages: Vec::new(),
        })
    }

    fn appliance(&self) -> Result<Option<Appliance>> {
        // `false` lets an axis have a guest in one cell and a machine in another.
        let Some(node) = self.appliance.as_ref().filter(|node| node.as_flag() != Some(false)) else {
            return Ok(None);
        };
        let address = host_and_port(node.text()?.trim())
            .ok_or_else(|| node.unusable("give HOST:PORT, as the appliance's screen shows it"))?;
        let key = self.key.as_ref().map(|key| key.read()?.absolute()).transpose()?;
        Ok(Some(Appliance { address, key }))
    }
}

/// For the keys that say how large or how many the guests are.
pub fn refuse_on_appliance<T>(key: &str, value: &Placed<T>) -> Result<()> {
    if !value.is_given() {
        return Ok(());
    }
    let fix = format!("remove `{key}`; in `cmdline`, nr_cpus= and mem= make it smaller");
    Err(value.fault("an appliance is one whole machine", fix))
}

fn host_and_port(text: &str) -> Option<String> {
    let address = match text.parse::<IpAddr>() {
        Ok(ip) => SocketAddr::new(ip, APPLIANCE_PORT).to_string(),
        Err(_) if text.contains(':') => text.to_owned(),
        Err(_) => format!("{text}:{APPLIANCE_PORT}"),
    };
    let (host, port) = address.rsplit_once(':')?;
    (is_name(host, ".:[]") && port.parse::<u16>().is_ok()).then_some(address)
}

fn cmdline(words: &[String]) -> Result<String> {
    let line = words.join(" ").replace('\n', " ").trim().to_owned();
    if line.len() > MAX_CMDLINE {
        let fix = format!("keep it to {MAX_CMDLINE} bytes");
        return Err(Fault::new("the kernel would cut this command line short", fix));
    }
    Ok(line)
}

fn each_entry<T>(map: Option<&YamlNode>, subject: &str, read: fn(&MapEntry) -> Result<T>) -> Result<Vec<T>> {
    let Some(map) = map else { return Ok(Vec::new()) };
    map.flattened(subject)?.iter().map(read).collect()
}

fn is_name(text: &str, also: &str) -> bool {
    !text.is_empty()
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c) || also.contains(c))
}

fn sysctl(entry: &MapEntry) -> Result<(String, String)> {
    if !is_name(&entry.key, "./") || entry.key.contains("..") {
        return Err(entry
            .place
            .fault(format!("`{}` is not a sysctl", entry.key), "name one like net.core.rmem_max"));
    }
    let words: Vec<String> = yaml::read(&entry.value, "a sysctl")?;
    Ok((entry.key.clone(), words.join(" ")))
}

fn module(name: &Placed<String>) -> Result<String> {
    if !is_name(name.trim(), "") {
        return Err(name.unusable("name one module, such as tcp_bbr; its parameters go in `module_params`"));
    }
    Ok(name.trim().replace('-', "_"))
}

fn write(entry: &MapEntry) -> Result<(String, String)> {
    let path = &entry.key;
    if !(path.starts_with("/sys/") || path.starts_with("/proc/"))
        || path.contains("/../")
        || path.contains(char::is_control)
    {
        let what = format!("`{path}` is not a file under /sys or /proc");
        return Err(entry.place.fault(what, "name one like /sys/kernel/mm/transparent_hugepage/enabled"));
    }
    Ok((path.clone(), entry.value.text()?.to_owned()))
}

fn module_param(entry: &MapEntry) -> Result<ModuleParam> {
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
    /// More modules to load.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub modules: Vec<String>,
    /// Files of the kernel's, each with what is written to it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub writes: Vec<(String, String)>,
    /// More of Debian's packages for its tools image. `kmatrix shell` asks for these.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub packages: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Appliance {
    /// `HOST:PORT`
    pub address: String,
    pub key: Option<std::path::PathBuf>,
}

pub const APPLIANCE_PORT: u16 = 7049;

impl Guest {
    pub fn writes_under(&self, folder: &str) -> bool {
        self.writes.iter().any(|(path, _)| path.starts_with(folder))
    }

    /// A built-in module takes its parameters only here; the agent gives a loaded one its own.
    pub fn own_cmdline(&self) -> String {
        let params = self
            .module_params
            .iter()
            .map(|param| format!("{}.{}=\"{}\" ", param.module, param.name, param.value));
        params.collect::<String>() + &self.cmdline
    }
}
