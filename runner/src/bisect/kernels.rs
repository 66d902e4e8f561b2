//! The kernel that each revision stands for.

use super::candidates::options;
use super::prebuilt;
use crate::provision::kernel;
use crate::store;
use kmatrix_core::bisect::{Candidates, Conclusion, Ending, Explored, Replay, Setup};
use kmatrix_core::error::{Error, Result};
use kmatrix_core::matrix::{Build, Code, ConfigItem, KernelSource, KernelSpec, Location, PatchSource};
use kmatrix_core::record::Trial;
use kmatrix_core::record::bisection::{Between, Question, SearchHeader, Side};
use kmatrix_core::role::Role;
use std::path::Path;

/// The kernel of one role in a setup.
pub struct RoleKernel {
    pub role: Role,
    /// `None` for the matrix's own.
    pub revision: Option<usize>,
    pub name_in_journal: String,
    pub spec: KernelSpec,
}

impl RoleKernel {
    pub fn is_prebuilt(&self) -> bool {
        !matches!(self.spec.source, KernelSource::Build(_))
    }

    pub fn is_second_build(&self) -> bool {
        matches!(&self.spec.source, KernelSource::Build(build) if build.layout.is_some())
    }

    /// One that is not built from source stays as it is.
    fn laid_out(mut self, layout: Option<u32>) -> Self {
        if let (KernelSource::Build(build), Some(number)) = (&mut self.spec.source, layout) {
            build.layout = layout;
            self.name_in_journal += &format!(", layout {number}");
            self.spec.name += &format!(" in layout {number}");
        }
        self
    }
}

/// As the journal has it.
pub fn cell_name(kernels: &[RoleKernel]) -> String {
    kernels.iter().map(|kernel| kernel.name_in_journal.as_str()).collect::<Vec<_>>().join(", ")
}

pub struct Kernels<'a> {
    pub question: &'a Question,
    pub candidates: &'a Candidates,
    /// A config that lies between two is written here.
    pub folder: &'a Path,
}

impl Kernels<'_> {
    /// One for each role that kmatrix boots, in the order of the cell's guests.
    pub fn of(&self, setup: Setup) -> Result<Vec<RoleKernel>> {
        let of_role = |role: Role| {
            Ok(self.of_role(role, setup.of(role))?.map(|kernel| kernel.laid_out(setup.layout_of(role))))
        };
        Role::ALL.into_iter().filter_map(|role| of_role(role).transpose()).collect()
    }

    /// Whether the revisions are built by kmatrix from one source, so that they must all have one compiler.
    pub fn are_built_alike(&self) -> bool {
        !matches!(self.question.between, Between::Kernels(_))
    }

    /// `kernels` are those of `setup`.
    pub fn obstacle_to_second_builds(setup: Setup, kernels: &[RoleKernel]) -> Option<String> {
        let is_prebuilt =
            |kernel: &RoleKernel| setup.layout_of(kernel.role).is_some() && !kernel.is_second_build();
        kernels.iter().any(is_prebuilt).then(|| "a prebuilt kernel cannot be built again".into())
    }

    /// The search names the logs in its messages, and knows nothing of the folder.
    pub fn with_whole_paths(&self, trials: Vec<Trial>) -> Vec<Trial> {
        let whole = |logs: &str| self.folder.join(logs).to_string_lossy().into_owned();
        trials.into_iter().map(|trial| Trial { logs: whole(&trial.logs), ..trial }).collect()
    }

    /// With the profiles and the configs that the folder has.
    pub fn conclusion(&self, explored: &Explored, header: &SearchHeader, replay: &Replay) -> Conclusion {
        let profile_of = &|trial: &Trial| store::profiles::read(Path::new(&trial.logs)).ok().flatten();
        let config_of = &|role: Role, revision: usize| {
            let kernel = self.of_role(role, Some(revision)).ok()??;
            store::bisection::config_in(self.folder, replay.build_of(&kernel.name_in_journal)?.as_ref().ok()?)
        };
        Conclusion::new(explored, self.candidates, header, replay, profile_of, config_of)
    }

    pub fn add_advice(&self, conclusion: &mut Conclusion) {
        let is_unreproduced =
            conclusion.outcome == Ending::NoRegression || prebuilt::differs_alone(conclusion);
        self.config_advice()
            .iter()
            .filter(|_| is_unreproduced)
            .for_each(|advice| conclusion.add_remark(advice));
    }

    /// What to try when the ends do not differ.
    pub fn config_advice(&self) -> Option<String> {
        let roles = self.question.side.unwrap_or(Side::Both).roles();
        let mut ends =
            roles.iter().filter_map(|role| self.of_role(*role, Some(self.candidates.graph.bad)).ok()?);
        let is_choosable = matches!(self.question.between, Between::Commits(_) | Between::Series { .. });
        (is_choosable && ends.any(|end| kernel::has_base_config(&end.spec.source))).then(|| {
            format!(
                "{} If the change shows on a distribution's kernel, try `--config distro`.",
                kernel::BASE_LACKS
            )
        })
    }

    /// `None` if kmatrix does not boot that role, as with an external server.
    pub fn of_role(&self, role: Role, revision: Option<usize>) -> Result<Option<RoleKernel>> {
        let Some((_, guest)) = self.question.settings().guests().find(|(its, _)| *its == role) else {
            return Ok(None);
        };
        let (name, spec) = match revision {
            Some(revision) => {
                let spec = self.spec(revision, &guest.kernel)?;
                let spec = if guest.appliance.is_some() { spec.for_kexec() } else { spec };
                (self.candidates.revisions[revision].id.as_str(), spec)
            }
            None => ("of the matrix", guest.kernel.clone()),
        };
        Ok(Some(RoleKernel { role, revision, name_in_journal: format!("{role} {name}"), spec }))
    }

    /// `own` is the matrix's kernel for that role.
    fn spec(&self, revision: usize, own: &KernelSpec) -> Result<KernelSpec> {
        let mut build = match &self.question.between {
            Between::Kernels(kernels) => return Ok(kernels[revision].clone()),
            Between::Commits(commits) => {
                build_like(own, Some(&commits.code(&self.candidates.revisions[revision].id)))?
            }
            Between::Series { source, patches } => {
                let series = PatchSource::File(Location::Path { path: patches.clone(), sha256: None });
                let mut build = build_like(own, source.as_ref())?;
                build.patches.retain(|listed| *listed != series);
                build.patches.push(PatchSource::First(revision, Box::new(series)));
                build
            }
            Between::Configs { source, good, bad } => {
                let mut build = build_like(own, source.as_ref())?;
                // The matrix's own options would hide the difference, or clash with a whole config.
                build.config = vec![ConfigItem::File(options::write(good, bad, revision, self.folder)?)];
                build
            }
        };
        self.question.config.iter().for_each(|start| start_from(&mut build, start));
        let mut spec =
            KernelSpec { name: self.candidates.name(revision), source: KernelSource::Build(build) };
        // Between two configs, an option of ours could hide the difference.
        if !matches!(self.question.between, Between::Configs { .. }) {
            self.question.settings().config_fragments().for_each(|name| spec.add_fragment(name));
        }
        Ok(spec)
    }
}

/// Makes this stock config the starting point, and keeps the options on top.
pub fn start_from(build: &mut Build, config: &str) {
    build.config.retain(|item| !kernel::names_whole_config(std::slice::from_ref(item)));
    build.config.insert(0, ConfigItem::Stock(config.to_owned()));
}

/// The matrix's kernel lends its config and patches to those that take its place.
pub fn build_like(own: &KernelSpec, source: Option<&Code>) -> Result<Build> {
    match (&own.source, source.cloned()) {
        (KernelSource::Build(build), None) => Ok(build.clone()),
        (KernelSource::Build(build), Some(code)) => {
            let mut config = build.config.clone();
            if let Code::Tree(folder) = &build.code {
                let its_own = folder.join(".config");
                if its_own.is_file() && !kernel::names_whole_config(&config) {
                    config.insert(0, ConfigItem::File(its_own));
                }
            }
            Ok(Build { code, config, ..build.clone() })
        }
        (_, Some(code)) => Ok(Build::plain(code)),
        (_, None) => Err(Error::Input(format!(
            "the matrix's kernel `{}` is not built from source; give --repo and --good, or name one that is",
            own.name
        ))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use kmatrix_core::bisect::{BisectRequest, Candidate, RevisionKind};

    /// A series of one patch on the client, whose kernel has these keys too.
    fn with_series(keys: &str, request: BisectRequest, check: impl Fn(&Kernels)) {
        let folder = tempfile::tempdir().unwrap();
        let (folder, matrix) = (folder.path(), folder.path().join("matrix.yaml"));
        let text = format!(
            "client.kernel: {{git: ., ref: main, {keys}}}\nserver.kernel: debian-6.1\nworkloads: [stream]"
        );
        std::fs::write(&matrix, text).unwrap();
        let request = BisectRequest { side: Some(Side::Client), ..request };
        let series = Between::Series { source: None, patches: folder.join("patches") };
        let question = Question::new(&matrix, &request, series, drop).unwrap();
        let revisions = ["0", "1"].map(|count| Candidate::new(count.into(), String::new()));
        let candidates = Candidates::line(RevisionKind::Patch, revisions.into());
        check(&Kernels { question: &question, candidates: &candidates, folder });
    }

    const PATCHED: Setup = Setup { client: Some(1), server: None, layout: None };

    #[test]
    fn series_is_searched_on_one_role_while_the_other_has_a_prebuilt_kernel() {
        with_series("", BisectRequest::default(), |kernels| {
            let cell = kernels.of(PATCHED).unwrap();
            let names: Vec<[&str; 2]> =
                cell.iter().map(|kernel| [kernel.name_in_journal.as_str(), &kernel.spec.name]).collect();
            assert_eq!(names, [["client 1", "patch 1"], ["server of the matrix", "debian-6.1"]]);
            assert!(kernels.of_role(Role::Client, Some(0)).is_ok());
            assert!(kernels.of_role(Role::Server, Some(0)).is_err());

            let again = kernels.of(Setup { layout: Some((Side::Client, 2)), ..PATCHED }).unwrap();
            assert_eq!(
                [&again[0].name_in_journal, &again[1].name_in_journal],
                ["client 1, layout 2", "server of the matrix"]
            );
        });
    }

    #[test]
    fn config_flag_replaces_only_the_starting_point_and_is_advised_only_under_base() {
        with_series("", BisectRequest::default(), |kernels| assert!(kernels.config_advice().is_some()));
        let distro = BisectRequest { config: Some("distro".into()), ..BisectRequest::default() };
        with_series("config: [defconfig, debug]", distro, |kernels| {
            let KernelSource::Build(build) = kernels.of(PATCHED).unwrap().remove(0).spec.source else {
                panic!()
            };
            assert_eq!(build.config, ["distro", "debug"].map(|name| ConfigItem::Stock(name.into())));
            assert!(kernels.config_advice().is_none());
        });
    }
}
