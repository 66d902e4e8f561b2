//! A whole bisection, from its question to the results in its folder.

use super::backend::JournaledBackend;
use super::kernels::Kernels;
use super::range::TypedRange;
use super::recall::{Recalled, recall};
use super::{candidates, prebuilt};
use crate::context::Context;
use crate::provision::{Provisioner, stock};
use crate::store::bisection::{self as stored, Results};
use crate::vm::Hosting;
use crate::{report, run};
use kmatrix_core::bisect::{BisectRequest, Conclusion, Ending, Halt, bisect};
use kmatrix_core::error::{Error, Result};
use kmatrix_core::record::BuildRules;
use kmatrix_core::record::bisection::{Question, SearchEntry};
use kmatrix_core::text::quoted;
use kmatrix_core::units::Span;
use std::path::{Path, PathBuf};

pub struct SearchOptions<'a> {
    pub start: Start<'a>,
    pub hosting: &'a Hosting,
    /// No build or boot begins after this long.
    pub budget: Option<Span>,
}

pub enum Start<'a> {
    New { matrix: &'a Path, request: &'a BisectRequest, range: TypedRange<'a>, out: Option<&'a Path> },
    Resume(&'a Path),
}

pub enum SearchEnd {
    /// `page` is the file of the HTML report.
    Concluded { ending: Ending, results: Results, page: PathBuf },
    /// A kernel that everything is compared with does not work.
    Broken { why: String, folder: PathBuf },
}

pub fn search(context: &Context, options: &SearchOptions) -> Result<SearchEnd> {
    let (question, folder) = question_and_folder(context, &options.start)?;
    // A command that is given again builds the ends, to see that they are still the same. Retired rules allow no build.
    if let Some(header) = stored::header_in(&folder)?
        && (matches!(options.start, Start::Resume(_)) || header.build_rules == BuildRules::Retired)
        && let Ok(Recalled { results, ending, is_finished: true }) = recall(context, &header, &folder)
    {
        return Ok(SearchEnd::Concluded { ending, page: results.save(&folder)?, results });
    }
    let provisioner = Provisioner::open(context)?;
    let candidates = candidates::list(&provisioner, &question.between)?;
    let mut backend = JournaledBackend::open(
        &provisioner,
        &question,
        &candidates,
        &folder,
        options.hosting,
        options.budget,
    )?;
    context.note(format!("bisecting into {}, under {}", folder.display(), backend.header().host.machines()));

    let concluded = match question.prebuilt {
        true => prebuilt::conclude(&provisioner, &mut backend),
        false => conclude(&mut backend),
    };
    if concluded.is_err() && stored::has_measured(&folder).unwrap_or(false) {
        context.note(how_to_resume(&folder));
    }
    let mut conclusion = match concluded? {
        Ok(conclusion) => conclusion,
        Err(why) => return Ok(SearchEnd::Broken { why, folder }),
    };
    backend.kernels().add_advice(&mut conclusion);
    let results = report::bisection::render(&conclusion)?;
    let page = results.save(&folder)?;
    if conclusion.outcome != Ending::Undecided {
        provisioner.cache.release(&folder);
    }
    Ok(SearchEnd::Concluded { ending: conclusion.outcome, results, page })
}

/// The inner error is why a kernel that everything is compared with does not work.
pub type Concluded = Result<Result<Conclusion, String>>;

pub(super) fn conclude(backend: &mut JournaledBackend) -> Concluded {
    let Kernels { question, candidates, .. } = *backend.kernels();
    let target = backend.header().target();
    let explored = match bisect(backend, &candidates.graph, &target, question.side) {
        Ok(explored) => explored,
        Err(Halt::Error(error)) => return Err(error),
        Err(Halt::Broken(why) | Halt::Undecided(why)) => {
            backend.record(&SearchEntry::Aborted)?;
            return Ok(Err(why));
        }
    };
    Ok(Ok(backend.kernels().conclusion(&explored, backend.header(), backend.replay())))
}

/// Begins the bisection in `folder` or takes it further, for a caller with a budget that leaves builds out. What is
/// used is taken off `budget`.
pub fn search_within(
    provisioner: &Provisioner,
    question: &Question,
    folder: &Path,
    hosting: &Hosting,
    budget: &mut Span,
) -> Concluded {
    let candidates = candidates::list(provisioner, &question.between)?;
    let mut backend =
        JournaledBackend::open(provisioner, question, &candidates, folder, hosting, Some(*budget))?;
    backend.builds_are_free = true;
    provisioner.context.note(format!("bisecting into {}", folder.display()));
    let concluded = conclude(&mut backend);
    *budget = backend.time_left().unwrap_or(*budget);
    if let Ok(Ok(conclusion)) = &concluded {
        report::bisection::render(conclusion)?.save(folder)?;
        if conclusion.outcome != Ending::Undecided {
            provisioner.cache.release(folder);
        }
    }
    concluded
}

pub fn how_to_resume(folder: &Path) -> String {
    let folder = quoted(&folder.to_string_lossy());
    format!("Finished boots are kept. To go on: kmatrix bisect --resume {folder}")
}

fn question_and_folder(context: &Context, start: &Start) -> Result<(Question, PathBuf)> {
    match start {
        Start::Resume(folder) => match stored::header_in(folder)? {
            Some(header) => Ok((header.question, folder.to_path_buf())),
            None => Err(Error::Input(format!("{} holds no bisection", folder.display()))),
        },
        Start::New { matrix, request, range, out } => {
            let matrix = stock::matrix_file(context, matrix)?;
            let between = range.resolve(context, &matrix, &request.sets)?;
            let question = Question::new(&matrix, request, between, |warning| context.warn(warning))?;
            let folder = match out {
                Some(folder) => make_room(folder, &question).map(|()| folder.to_path_buf())?,
                None => run::new_folder(&format!("bisect-{}", question.plan.name)),
            };
            Ok((question, folder))
        }
    }
}

/// The same command with the same `--out` goes on too, as a CI job that is run again expects.
fn make_room(folder: &Path, question: &Question) -> Result<()> {
    let Some(earlier) = stored::header_in(folder)? else { return stored::check_free(folder) };
    if earlier.question == *question || stored::abandon(folder)? {
        return Ok(());
    }
    Err(Error::Input(format!(
        "{} holds another bisection; carry it on with --resume, or give another --out",
        folder.display()
    )))
}
