//! The jobs of the `metadata` workload.

use super::{Act, Site};
use crate::trial::schedule::Case;
use kmatrix_protocol::{Content, DataFile, Job, MetadataJob, Operation, SmallFiles};

/// For each mount; of more files than this, every so many is checked.
const MOST_CHECKED: u32 = 1000;

/// Sets what the act leaves behind, and returns whether that is any files.
pub fn advance(act: &mut Act, operation: Operation, fresh: Content) -> bool {
    act.unmade &= operation != Operation::Create;
    match operation {
        Operation::Create | Operation::Fsync => act.after = fresh,
        Operation::Rename => act.generation += 1,
        _ => {}
    }
    operation != Operation::Unlink
}

fn sets(act: &Act, site: Site, content: &Content, generation: u32) -> Vec<SmallFiles> {
    let Case::Metadata { files: count, settings, .. } = act.case else { return Vec::new() };
    let set = |(folder, seat): (&str, u32)| {
        let content = Content::whole(content.seed.wrapping_add(seat.into()), content.pass);
        SmallFiles {
            folder: format!("{folder}/small.{seat}"),
            count,
            size: settings.size.0,
            content,
            generation,
        }
    };
    site.seats().map(set).collect()
}

pub fn groundwork(act: &Act, site: Site) -> Vec<Job> {
    sets(act, site, &act.before, 0)
        .into_iter()
        .map(|files| Job::Metadata(MetadataJob { operation: Operation::Create, files }))
        .collect()
}

pub fn jobs(act: &Act, operation: Operation, site: Site) -> Vec<Job> {
    sets(act, site, &act.after, act.generation)
        .into_iter()
        .map(|files| Job::Metadata(MetadataJob { operation, files }))
        .collect()
}

pub fn written(act: &Act, operation: Operation, site: Site) -> Vec<DataFile> {
    if !matches!(operation, Operation::Create | Operation::Fsync | Operation::Rename) {
        return Vec::new();
    }
    let checked = |set: SmallFiles| {
        (0..set.count).step_by(set.count.div_ceil(MOST_CHECKED) as usize).map(move |number| set.file(number))
    };
    sets(act, site, &act.after, act.generation).into_iter().flat_map(checked).collect()
}
