//! Which mails of an mbox or a folder make up a series, and in what order.

use super::mail::PatchTag;
use super::patches::Patch;
use crate::context::Context;
use kmatrix_core::error::{Error, Result};
use kmatrix_core::text::one_line;
use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap, HashSet};

fn several_versions(name: &str) -> Error {
    Error::Input(format!("{name} holds more than one version of a series; keep one, as `b4 am` does"))
}

/// A saved thread also has the patches that reviewers sent in answer. Its series is that of the patch that is nearest to
/// its first mail. The others are given second.
fn part_from_answers(patches: Vec<Patch>, name: &str) -> Result<(Vec<Patch>, Vec<Patch>)> {
    // Replies are all that there is where someone has saved just a reviewer's suggestion.
    let has_series = patches.iter().any(|patch| !patch.tag.is_reply);
    let (patches, mut answers): (Vec<_>, Vec<_>) =
        patches.into_iter().partition(|patch| !(has_series && patch.tag.is_reply));
    let mut threads: HashMap<&str, Vec<&PatchTag>> = HashMap::new();
    for (tag, (id, _)) in patches.iter().filter_map(|it| Some((&it.tag, it.tag.thread.as_ref()?))) {
        threads.entry(id).or_default().push(tag);
    }
    // Many patches of one total are a series, where an answer to its cover letter is as near.
    for thread in threads.values_mut() {
        let mut of_total: HashMap<Option<u32>, usize> = HashMap::new();
        thread.iter().for_each(|it| *of_total.entry(it.total).or_default() += 1);
        thread.sort_by_key(|it| (it.thread.as_ref().map(|(_, depth)| *depth), Reverse(of_total[&it.total])));
    }
    let belongs = |Patch { tag, .. }: &Patch| {
        let Some(thread) = tag.thread.as_ref().map(|(id, _)| &threads[id.as_str()]) else { return Ok(true) };
        let first = thread[0];
        let is_by_author = |it: &PatchTag| it.sender == first.sender;
        let is_taken = || thread.iter().any(|it| it.position == tag.position && is_by_author(it));
        let fits = tag.total == first.total && tag.position <= tag.total;
        match is_by_author(tag) && tag.version.unwrap_or(1) != first.version.unwrap_or(1) {
            true if !fits || tag.total.is_none() => Err(several_versions(name)),
            _ => Ok(fits && (is_by_author(tag) || !is_taken())),
        }
    };
    let (verdicts, mut series) = (patches.iter().map(belongs).collect::<Result<Vec<_>>>()?, Vec::new());
    for (patch, belongs) in patches.into_iter().zip(verdicts) {
        if belongs { &mut series } else { &mut answers }.push(patch);
    }
    Ok((series, answers))
}

/// Puts the mails of one mbox or folder in the order of their numbers.
pub(super) fn as_series(context: &Context, mut patches: Vec<Patch>, name: &str) -> Result<Vec<Patch>> {
    // A mail that came by two lists is there twice.
    let mut seen = HashSet::new();
    patches.retain(|it| {
        it.tag.thread.as_ref().is_none_or(|(id, _)| seen.insert((id.clone(), it.tag.position, it.hash())))
    });
    let (mut patches, answers) = part_from_answers(patches, name)?;
    for Patch { name, tag, .. } in answers {
        context
            .warn(one_line(&format!("{name} is left out: {} sent it in answer to the series", tag.sender)));
    }
    let distinct =
        |of: fn(&PatchTag) -> Option<u32>| BTreeSet::from_iter(patches.iter().map(|patch| of(&patch.tag)));
    let (versions, positions, totals) =
        (distinct(|tag| tag.version), distinct(|tag| tag.position), distinct(|tag| tag.total));
    if positions.contains(&None) {
        return Ok(patches);
    }
    if versions.len() > 1 && positions.len() < patches.len() {
        return Err(several_versions(name));
    }
    let total = totals.last().copied().flatten();
    if let Some(total) = total.filter(|total| positions.len() > 1 && positions.len() < *total as usize) {
        context.warn(format!("{name} has only {} of its series' {total} patches", positions.len()));
    }
    // A mail client saves messages in the order they arrived.
    if positions.len() == patches.len() && totals.len() == 1 {
        patches.sort_by_key(|patch| patch.tag.position);
    }
    Ok(patches)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each mail is its sender, its subject, the ids in its `References`, and the word in its diff, if it has one.
    fn series(mails: &[[&str; 4]]) -> Result<String> {
        let mail = |([sender, subject, earlier, word], id): (&[&str; 4], usize)| {
            let diff = if word.is_empty() { String::new() } else { format!("--- a/f\n+++ b/f\n+{word}") };
            let earlier = String::from_iter(earlier.split_whitespace().map(|id| format!(" <{id}@x>")));
            format!(
                "From - Thu Jan 01 00:00:00 2026\nFrom: {sender}@example.org\nSubject: {subject}\n\
                 Message-ID: <{id}@x>\nReferences:{earlier}\n\n{diff}\n"
            )
        };
        let mbox = String::from_iter(mails.iter().zip(0..).map(mail));
        let all = as_series(&Context::silent(), super::super::patches_in(mbox.as_bytes(), "m")?, "m")?;
        let word =
            |it: &Patch| String::from_utf8_lossy(&it.diff).rsplit('+').next().unwrap().trim().to_owned();
        Ok(Vec::from_iter(all.iter().map(word)).join(" "))
    }

    const THREAD: [[&str; 4]; 3] = [
        ["author", "[PATCH 0/2] cover", "", ""],
        ["author", "[PATCH 2/2] b", "0", "two"],
        ["author", "[PATCH 1/2] a", "0", "one"],
    ];

    #[test]
    fn patches_that_were_sent_in_answer_are_left_out_and_the_rest_keeps_its_order() {
        for answer in [
            ["reviewer", "[PATCH] instead", "0 2", "other"],
            ["reviewer", "[PATCH 1/2] instead", "0 2", "other"],
            ["reviewer", "[RFC PATCH v2 1/5] instead", "0 2", "other"],
            ["reviewer", "[PATCH 3/2] on top", "0", "other"],
            ["reviewer", "[EXTERNAL] Re: [PATCH 1/2] a", "0 2", ""],
            ["reviewer", "Aw: [PATCH 1/2] a", "0 2", "other"],
            ["author", "[PATCH] fixup", "0 2", "other"],
            THREAD[2],
        ] {
            assert_eq!(series(&[&THREAD[..], &[answer]].concat()).unwrap(), "one two", "{answer:?}");
        }
        let newest_first = [THREAD[0], ["reviewer", "[PATCH] instead", "0", "other"], THREAD[1], THREAD[2]];
        assert_eq!(series(&newest_first).unwrap(), "one two");
        let single = [["author", "[PATCH] a", "", "one"], ["reviewer", "[PATCH] instead", "0", "other"]];
        assert_eq!(series(&single).unwrap(), "one");
    }

    #[test]
    fn patches_by_several_authors_and_of_several_threads_all_count() {
        let shared = [THREAD[0], ["helper", "[PATCH 2/2] b", "0", "two"], THREAD[2]];
        assert_eq!(series(&shared).unwrap(), "one two");
        let joined = [THREAD[0], THREAD[2], THREAD[1], ["reviewer", "NFS: on top", "", "three"]];
        assert_eq!(series(&joined).unwrap(), "one two three");
    }

    #[test]
    fn authors_next_version_in_the_same_thread_is_refused() {
        let single = [["author", "[PATCH] a", "", "one"], ["author", "[PATCH v2] a", "0", "other"]];
        let longer = [&THREAD[..], &[["author", "[PATCH v2 3/3] c", "0 2", "other"]]].concat();
        for mails in [&single[..], &longer] {
            assert!(series(mails).unwrap_err().to_string().contains("more than one version"));
        }
    }
}
