//! Checks whether this host can run matrices and build kernels, and how steady its figures will be.

mod matrix;
mod traps;

use crate::context::Context;
use crate::provision::cache::{self, Cache};
use crate::provision::kernel::toolchain::{self, Tool};
use crate::provision::scratch;
use crate::vm::{AccelChoice, Hypervisor, clock_proof, host};
use kmatrix_core::error::{Blame, Result};
use kmatrix_core::matrix::Plan;
use kmatrix_core::record::{Placement, Tuning};
use kmatrix_core::units::Bytes;

const GPGV: Tool = Tool { name: "gpgv", packages: ["gpgv", "gnupg2", "gnupg"] };
/// A load average from which something else is taken to be running.
const BUSY_LOAD: f64 = 0.5;

pub struct Checkup {
    pub sections: Vec<Section>,
    /// False only if no matrix at all could run.
    pub can_run: bool,
}

pub struct Section {
    /// What its checks matter for, such as "To build kernels".
    pub purpose: &'static str,
    pub checks: Vec<Diagnosis>,
}

pub struct Diagnosis {
    pub state: Health,
    pub text: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Health {
    Ok,
    /// The host does not say.
    Unknown,
    Noisy,
    /// Something optional is not there.
    Absent,
    #[strum(serialize = "MISSING")]
    Missing,
}

impl Diagnosis {
    fn ok(text: String) -> Self {
        Self { state: Health::Ok, text }
    }

    fn new(state: Health, text: impl Into<String>) -> Self {
        Self { state, text: text.into() }
    }

    fn of(result: Result<String>) -> Self {
        result.map_or_else(|why| Self { state: Health::Missing, text: why.to_string() }, Self::ok)
    }
}

impl Checkup {
    /// Adds what its cells need of their kernels. Those that are prebuilt are downloaded for this.
    pub fn with_matrix(mut self, context: &Context, plan: &Plan) -> Result<Self> {
        let checks = matrix::checks(context, plan)?;
        self.can_run &= checks.iter().all(|check| check.state != Health::Missing);
        self.sections.push(Section { purpose: "To run this matrix", checks });
        Ok(self)
    }
}

pub fn check_host(context: &Context) -> Checkup {
    let free_memory =
        |huge_pages| Bytes(host::free_memory(&Placement { huge_pages, ..Placement::default() }));
    let to_run = vec![
        Diagnosis::of(qemu(context)),
        Diagnosis::of(writable_cache()),
        Diagnosis::ok(format!("{} of memory for guests", free_memory(false).roughly())),
    ];
    let mut steadiness = steadiness(host::tuning());
    steadiness.extend(traps::of_figures(context));
    steadiness
        .push(Diagnosis::ok(format!("{} in free huge pages, for --huge-pages", free_memory(true).roughly())));
    let required = toolchain::REQUIRED.iter().map(|required| tool(required, None));
    let optional = toolchain::OPTIONAL.iter().map(|(optional, benefit)| tool(optional, Some(benefit)));
    let mut checkup = Checkup {
        can_run: to_run.iter().all(|check| check.state == Health::Ok),
        sections: vec![
            Section { purpose: "To run matrices", checks: to_run },
            Section { purpose: "For steady figures", checks: steadiness },
            Section {
                purpose: "To say why, under emulation",
                checks: Vec::from_iter(plugin_support(context)),
            },
            Section { purpose: "To use Debian's kernels", checks: vec![tool(&GPGV, None), traps::mirror()] },
            Section { purpose: "To build kernels", checks: required.chain(optional).collect() },
        ],
    };
    checkup.sections.extend(
        traps::slurm(context).map(|check| Section { purpose: "To run under Slurm", checks: vec![check] }),
    );
    checkup
}

fn qemu(context: &Context) -> Result<String> {
    let hypervisor = Hypervisor::detect(context, AccelChoice::Auto)?;
    hypervisor.check_cpu_level()?;
    let (program, cpu) = (hypervisor.program.display(), hypervisor.cpu_model());
    Ok(format!("{}: {program} -cpu {cpu}", host::facts(&hypervisor, None).machines()))
}

/// `None` where there is no QEMU to ask.
fn plugin_support(context: &Context) -> Option<Diagnosis> {
    let hypervisor = Hypervisor::detect(context, AccelChoice::Tcg).ok()?;
    let absent = |text: String| Diagnosis { state: Health::Absent, text };
    Some(match (&hypervisor.plugin_version, clock_proof::prove(context, &hypervisor).ok()?) {
        (Err(why), _) => absent(format!("a QEMU that takes plugins ({why})")),
        (Ok(_), Err(why)) => absent(format!("a QEMU that keeps the simulated clock ({why})")),
        (Ok(_), Ok(())) => Diagnosis::ok(
            "QEMU takes the plugin that counts instructions, and keeps the simulated clock".into(),
        ),
    })
}

fn writable_cache() -> Result<String> {
    let cache = Cache::open()?;
    let doing = format!("cannot write to the cache {}", cache.root().display());
    cache.check_access()?;
    let file = tempfile::tempfile_in(cache.root()).or_host(&doing)?;
    file.try_lock_shared().or_host(format_args!(
        "cannot lock a file in the cache {}; mount it with locks, or move it with KMATRIX_CACHE",
        cache.root().display()
    ))?;
    let mounted =
        scratch::network_file_system(cache.root()).map(|name| format!(" on {name}")).unwrap_or_default();
    let free = cache::free_space(cache.root()).or_host(&doing)?;
    let (root, limit) = (cache.root().display(), cache::size_limit()?);
    Ok(format!("cache {root}{mounted}, with {} free and a limit of {limit}", free.roughly()))
}

/// A tool that comes with a `benefit` is optional.
fn tool(tool: &Tool, benefit: Option<&str>) -> Diagnosis {
    if tool.is_present() {
        return Diagnosis::ok(tool.name.to_owned());
    }
    let (name, install) = (tool.name, toolchain::install_command(&[tool]));
    match benefit {
        Some(benefit) => {
            Diagnosis { state: Health::Absent, text: format!("{name}, which {benefit}: {install}") }
        }
        None => Diagnosis { state: Health::Missing, text: format!("{name}: {install}") },
    }
}

fn steadiness(tuning: Tuning) -> Vec<Diagnosis> {
    let governor = tuning.governor.map(|name| HostSetting { is_steady: name == "performance", value: name });
    let switch =
        |is_on| HostSetting { value: if is_on { "on" } else { "off" }.to_owned(), is_steady: !is_on };
    let load =
        tuning.load.map(|load| HostSetting { value: format!("{load:.2}"), is_steady: load < BUSY_LOAD });
    vec![
        source_of_noise("governor", governor, "run `cpupower frequency-set -g performance`"),
        source_of_noise("turbo", tuning.turbo.map(switch), "with it, a core's speed follows its heat"),
        source_of_noise("SMT", tuning.smt.map(switch), "with --pin, second threads are used last"),
        source_of_noise("load", load, "something else is running"),
    ]
}

struct HostSetting {
    value: String,
    is_steady: bool,
}

fn source_of_noise(name: &str, reading: Option<HostSetting>, advice: &str) -> Diagnosis {
    match reading {
        None => Diagnosis { state: Health::Unknown, text: format!("{name}: this host does not say") },
        Some(HostSetting { value, is_steady: true }) => Diagnosis::ok(format!("{name}: {value}")),
        Some(HostSetting { value, .. }) => {
            Diagnosis { state: Health::Noisy, text: format!("{name}: {value}; {advice}") }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_source_of_noise_is_steady_noisy_or_unknown() {
        let states = |tuning| steadiness(tuning).iter().map(|check| check.state).collect::<Vec<_>>();
        let tuning = |governor: &str, is_on, load| Tuning {
            governor: Some(governor.into()),
            turbo: Some(is_on),
            smt: Some(is_on),
            load: Some(load),
        };
        assert_eq!(states(tuning("performance", false, 0.1)), [Health::Ok; 4]);
        assert_eq!(states(tuning("performance, powersave", true, 2.0)), [Health::Noisy; 4]);
        assert_eq!(
            states(Tuning { governor: None, turbo: None, smt: None, load: None }),
            [Health::Unknown; 4]
        );
    }

    #[test]
    fn tool_that_is_not_there_comes_with_the_command_that_installs_it() {
        let unheard_of = Tool { name: "no-such-program", packages: ["its-package"; 3] };
        let (required, optional) = (tool(&unheard_of, None), tool(&unheard_of, Some("helps")));
        assert_eq!((required.state, optional.state), (Health::Missing, Health::Absent));
        assert!(required.text.ends_with(" its-package"), "{}", required.text);
        assert!(optional.text.starts_with("no-such-program, which helps: sudo "), "{}", optional.text);
    }
}
