//! The bisection of one piece of evidence: as a request, and as the command that asks the same.

use crate::bisect::BisectRequest;
use crate::matrix::{KernelSource, KernelSpec};
use crate::metric::collector::kernel_work::INSTRUCTIONS;
use crate::record::Placement;
use crate::record::bisection::{Between, MetricChoice, Side};
use crate::record::check::{Check, CheckedKernel, Evidence, Topic};
use crate::text::shell_word;
use crate::yaml::{self, SourceText};
use serde_json::json;

impl Check {
    pub fn request(&self, evidence: &Evidence) -> BisectRequest {
        let ([old, new], side) = (&self.kernels, evidence.place.side.unwrap_or(Side::Both));
        let is_of_kernels = matches!(self.between, Between::Kernels(_));
        let mut sets = self.sets.clone();
        sets.extend(defining(old).into_iter().chain(defining(new).filter(|_| is_of_kernels)));
        // A searched side takes its config and patches from the old kernel, and the other side runs that.
        let roles = self.roles.iter().filter(|role| !is_of_kernels || !side.roles().contains(role));
        sets.extend(roles.map(|role| old.given_to(*role)));
        sets.extend(evidence.place.pins.iter().filter(|pin| !self.sets.contains(pin)).cloned());
        let test = evidence.test().map(|(workload, test)| match evidence.topic {
            Topic::Case { .. } => workload.to_owned(),
            _ => format!("{workload}.{test}"),
        });
        let request = BisectRequest { sets, side: Some(side), test, ..BisectRequest::default() };
        match &evidence.topic {
            Topic::Metric { metric, .. } => {
                BisectRequest { metric: Some(MetricChoice::Named(metric.clone())), ..request }
            }
            Topic::Case { case, .. } => BisectRequest { case: Some(case.clone()), ..request },
            Topic::Failure { failure } => BisectRequest { title: Some(failure.clone()), ..request },
        }
    }

    /// `placement` is that of the run which gave the evidence.
    pub fn bisect_command(&self, evidence: &Evidence, placement: &Placement) -> String {
        let mut flags: Vec<(&str, String)> = match &self.between {
            Between::Commits(commits) => vec![
                ("repo", commits.repository.display().to_string()),
                ("good", format!("{:.12}", commits.good)),
                ("bad", format!("{:.12}", commits.bad)),
            ],
            Between::Series { patches, .. } => vec![("series", patches.display().to_string())],
            Between::Kernels(kernels) => {
                let names = Vec::from_iter(kernels.iter().map(|kernel| kernel.name.clone()));
                let is_debians = |kernel: &KernelSpec| matches!(kernel.source, KernelSource::Debian(_));
                let needs_care =
                    |name: &String| name.contains(',') || name.contains("..") || name.trim() != name;
                match &names[..] {
                    _ if names.iter().any(needs_care) => {
                        names.into_iter().map(|name| ("kernels", name)).collect()
                    }
                    [old, .., new] if kernels.iter().all(is_debians) => {
                        vec![("kernels", format!("{old}..{new}"))]
                    }
                    _ => vec![("kernels", names.join(","))],
                }
            }
            Between::Configs { .. } => Vec::new(),
        };
        let request = self.request(evidence);
        let side = match evidence.place.side {
            Some(Side::Client) => "client",
            Some(Side::Server) => "server",
            Some(Side::Both) | None => "both",
        };
        flags.push(("side", side.into()));
        flags.extend(request.test.map(|test| ("test", test)));
        flags.extend(request.metric.map(|metric| ("metric", metric.to_string())));
        flags.extend(request.title.map(|title| ("failure", title)));
        flags.extend(request.case.map(|case| ("case", case)));
        let needs_emulation =
            matches!(&evidence.topic, Topic::Metric { metric, .. } if metric.is(&INSTRUCTIONS));
        flags.extend(needs_emulation.then(|| ("accel", "tcg".into())));
        // An axis's value is matched by its text.
        let shown = |set: &String| match evidence.place.pins.contains(set) && !set.starts_with("workloads=") {
            true => set.clone(),
            false => readable(set),
        };
        flags.extend(request.sets.iter().map(|set| ("set", shown(set))));
        let flag = |(flag, value): &(&str, String)| match value.starts_with('-') {
            true => format!(" --{flag}={}", shell_word(value)),
            false => format!(" --{flag} {}", shell_word(value)),
        };
        let flags = String::from_iter(flags.iter().map(flag));
        let placement = String::from_iter(placement.flags().iter().map(|flag| format!(" {flag}")));
        format!("kmatrix bisect {}{flags}{placement}", shell_word(&self.matrix))
    }
}

/// The `--set` that defines a kernel. Its name is a key in the value, where it can be any text, and no part of the path.
fn defining(kernel: &CheckedKernel) -> Option<String> {
    Some(format!("kernels={{{}: {}}}", json!(kernel.name), kernel.definition.as_ref()?))
}

/// With no more quotes than YAML needs, and with marks in place of its secrets.
fn readable(set: &str) -> String {
    let set = &yaml::hide_in_set(set);
    let Some((path, value)) = set.split_once('=') else { return set.to_owned() };
    let source = SourceText { name: String::new(), folder: Default::default(), text: value.to_owned() };
    yaml::parse(source)
        .map_or_else(|_| set.to_owned(), |value| format!("{path}={}", yaml::on_one_line(&value)))
}
