//! `--prebuilt`: finds the release among Ubuntu's mainline builds, and then the commit within that release.
//!
//! Each of the two is a bisection of its own, in a subfolder. Prebuilt kernels have another config and another
//! compiler, so they only say where to look. Where they do not help, the whole range is searched.

use super::backend::JournaledBackend;
use super::candidates::{self, commits};
use super::search::{self, Concluded};
use crate::provision::{Provisioner, kernel};
use crate::store::bisection as stored;
use crate::vm::Hosting;
use crate::{logging, run};
use kmatrix_core::bisect::{Conclusion, Ending, Named};
use kmatrix_core::error::{Error, Result};
use kmatrix_core::matrix::{KernelSource, KernelSpec};
use kmatrix_core::record::bisection::{Between, Commits, Question};

/// `whole` is the bisection of the whole range.
pub fn conclude(provisioner: &Provisioner, whole: &mut JournaledBackend) -> Concluded {
    let context = &provisioner.context;
    let Between::Commits(range) = &whole.kernels().question.between else { return search::conclude(whole) };
    let releases = among_releases(provisioner, whole, range)?;
    let narrowed = releases.as_ref().map(|releases| within(provisioner, whole, range, releases));
    let concluded = match narrowed.transpose()?.flatten() {
        Some(conclusion) => Ok(conclusion),
        None => {
            context.note("searching the whole range");
            search::conclude(whole)?
        }
    };
    Ok(concluded.map(|built| {
        let (command, machines) = (whole.header().invocation.command(true), whole.header().host.machines());
        let mut conclusion = Conclusion { command, machines, prebuilt: releases.map(Box::new), ..built };
        if conclusion.outcome == Ending::NoRegression && has_differing_releases(&conclusion) {
            conclusion.outcome = Ending::Undecided;
            conclusion.add_remark(
                "Ubuntu's builds do differ, so the change may depend on their config or compiler.",
            );
        }
        conclusion
    }))
}

fn has_differing_releases(conclusion: &Conclusion) -> bool {
    conclusion.prebuilt.as_ref().is_some_and(|releases| releases.endpoints.is_some())
}

/// Whether the change showed on prebuilt kernels, and not on built ones.
pub fn differs_alone(conclusion: &Conclusion) -> bool {
    has_differing_releases(conclusion) && conclusion.endpoints.is_none()
}

/// `None` if there are not two that work.
fn among_releases(
    provisioner: &Provisioner,
    whole: &JournaledBackend,
    range: &Commits,
) -> Result<Option<Conclusion>> {
    let context = &provisioner.context;
    let between = match stored::header_in(&whole.kernels().folder.join(stored::RELEASES))? {
        Some(header) => header.question.between,
        None => {
            match prebuilt_releases(provisioner, range)? {
                kernels if kernels.len() >= 2 => Between::Kernels(kernels),
                _ => {
                    context.warn("--prebuilt: the range does not have two tags, such as v6.8, with a build of Ubuntu's");
                    return Ok(None);
                }
            }
        }
    };
    context.note("searching the prebuilt releases");
    let concluded = stage(provisioner, whole, stored::RELEASES, question(whole, between))?;
    Ok(concluded.inspect_err(|why| context.warn(format!("the prebuilt releases are of no use: {why}"))).ok())
}

/// The two at the ends have a build. One between them that has none is stepped around.
fn prebuilt_releases(provisioner: &Provisioner, range: &Commits) -> Result<Vec<KernelSpec>> {
    let spec = |tag| KernelSpec { source: KernelSource::Mainline(tag), name: String::from(tag) };
    let mut kernels = Vec::from_iter(commits::releases(&provisioner.context, range)?.into_iter().map(spec));
    let is_missing = |spec: &KernelSpec| match kernel::resolve(provisioner, spec, false) {
        Err(Error::Input(_)) => Ok(true),
        other => other.map(|_| false),
    };
    for _ in ["newest", "oldest"] {
        while kernels.len() >= 2 && is_missing(&kernels[kernels.len() - 1])? {
            kernels.pop();
        }
        kernels.reverse();
    }
    Ok(kernels)
}

/// The last release before all that was found, and the first after it.
fn differing_releases(releases: &Conclusion) -> Option<[&str; 2]> {
    let of_culprits =
        releases.culprits.iter().flat_map(|culprit| culprit.parents.iter().chain([&culprit.revision]));
    let mut ends: Vec<&Named> =
        of_culprits.chain(releases.ranges.iter().flat_map(|range| &range.between)).collect();
    ends.sort_by_key(|end| end.position);
    Some([ends.first()?, ends.last()?].map(|end| end.name.as_str()))
}

/// `None` if the `releases` narrow nothing, or if the kernels that are built from their tags show no difference.
fn within(
    provisioner: &Provisioner,
    whole: &JournaledBackend,
    range: &Commits,
    releases: &Conclusion,
) -> Result<Option<Conclusion>> {
    let Some([good, bad]) = differing_releases(releases) else { return Ok(None) };
    let (context, name) = (&provisioner.context, format!("{good}..{bad}"));
    let between = |good: &str, bad: &str| {
        let tagged = commits::find(context, &range.repository, good, bad)?;
        Ok::<_, Error>(Commits { good: tagged.good, bad: tagged.bad, ..range.clone() })
    };
    let narrowed = between(good, bad)?;
    if narrowed == *range {
        return Ok(None);
    }
    context.note(format!("the prebuilt releases point to {name}; building its ends"));
    let mut question = question(whole, Between::Commits(narrowed));
    // A change in another test is not the one that these releases were chosen for.
    if let Some((workload, test)) = releases.workload.as_ref().zip(releases.test.as_ref()) {
        question.plan.judge = vec![format!("{workload}.{test}")];
    }
    let why_not = match stage(provisioner, whole, &name, question).map_err(|error| error.during(&name))? {
        Ok(mut conclusion) if conclusion.endpoints.is_some() => {
            let [first, last] = [&releases.good.name, &releases.bad.name];
            if between(first, last)? != *range {
                conclusion.add_remark(&format!(
                    "Your range has commits outside {first}..{last}, and those were not tested."
                ));
            }
            if releases.remark.is_some() {
                conclusion.add_remark(
                    "The search among the releases is not complete, so another may have a change too.",
                );
            }
            return Ok(Some(conclusion));
        }
        Ok(conclusion) if conclusion.outcome == Ending::NoRegression => "do not differ".to_owned(),
        Ok(_) => "were not shown to differ".to_owned(),
        Err(why) => format!("are of no use: {why}"),
    };
    context.note(format!("built from source, {good} and {bad} {why_not}"));
    Ok(None)
}

/// That of the `whole` range, on the same link, between other revisions.
fn question(whole: &JournaledBackend, between: Between) -> Question {
    let header = whole.header();
    let mut question = Question { between, prebuilt: false, ..header.question.clone() };
    if question.plan.has_default_links() || header.default_link_is_tap {
        question.plan.settle_default_links(header.default_link_is_tap);
    }
    question
}

/// On the machines of the `whole` bisection, and within its budget. An end that does not build is an inner error here.
fn stage(
    provisioner: &Provisioner,
    whole: &JournaledBackend,
    subfolder: &str,
    question: Question,
) -> Concluded {
    let (header, top) = (whole.header(), whole.kernels().folder);
    let (folder, hosting) =
        (top.join(subfolder), run::same_hosting(&header.host, &question.plan, &Hosting::default())?);
    if stored::header_in(&folder)?.is_some_and(|earlier| earlier.question != question) {
        return Err(Error::Input(format!(
            "a tag has moved since {} was begun; put it back, or start anew",
            folder.display()
        )));
    }
    let candidates = candidates::list(provisioner, &question.between)?;
    let mut backend =
        JournaledBackend::open(provisioner, &question, &candidates, &folder, &hosting, whole.time_left())?;
    let concluded = search::conclude(&mut backend);
    logging::also_write_to(top)?;
    match concluded {
        Err(Error::Input(why)) if backend.replay().round_count() == 0 => Ok(Err(why)),
        concluded => concluded,
    }
}
