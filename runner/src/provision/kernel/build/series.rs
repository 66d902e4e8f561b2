//! Which mails of an mbox or a folder make up a series, and in what order. A saved thread may also have earlier versions
//! of the series, and patches that reviewers sent in answer.

use super::mail::PatchTag;
use super::patches::Patch;
use crate::context::Context;
use kmatrix_core::error::{Error, Result};
use kmatrix_core::text::one_line;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

#[derive(Clone, Copy)]
enum Omission {
    Answer,
    Outdated,
}

/// The patches that were sent together, as their places in the input. The first is the nearest to its thread's start.
type Posting = Vec<usize>;

struct Choice<'a> {
    tags: Vec<&'a PatchTag>,
    omitted: BTreeMap<usize, Omission>,
}

fn version(tag: &PatchTag) -> u32 {
    tag.version.unwrap_or(1)
}

fn depth(tag: &PatchTag) -> usize {
    tag.thread.as_ref().map_or(0, |(_, depth)| *depth)
}

impl<'a> Choice<'a> {
    fn head(&self, posting: &Posting) -> &'a PatchTag {
        self.tags[posting[0]]
    }

    fn omit(&mut self, places: impl IntoIterator<Item = usize>, why: Omission) {
        self.omitted.extend(places.into_iter().map(|place| (place, why)));
    }

    /// The postings of each thread. Without a thread, a patch that has no number stands alone.
    fn threads(&mut self) -> Vec<Vec<Posting>> {
        // Replies are all that there is where someone has saved just a reviewer's suggestion.
        let has_series = self.tags.iter().any(|tag| !tag.is_reply);
        let (mut threads, mut loose) =
            (BTreeMap::<_, BTreeMap<_, Posting>>::new(), BTreeMap::<_, Posting>::new());
        for (place, tag) in self.tags.clone().into_iter().enumerate() {
            let key = (version(tag), tag.total);
            match &tag.thread {
                _ if has_series && tag.is_reply => self.omit([place], Omission::Answer),
                Some((id, _)) => threads.entry(id).or_default().entry(key).or_default().push(place),
                None => loose.entry((key, tag.total.is_none().then_some(place))).or_default().push(place),
            }
        }
        let mut all = Vec::from_iter(loose.into_values().map(|posting| vec![posting]));
        for thread in threads.into_values() {
            all.push(thread.into_values().map(|posting| self.one_for_each_place(posting)).collect());
        }
        all
    }

    /// Another sender's patch counts only where it fills a gap. Of two for one place, the author's later one counts.
    fn one_for_each_place(&mut self, mut posting: Posting) -> Posting {
        let tags = self.tags.clone();
        posting.sort_by_key(|place| (depth(tags[*place]), tags[*place].date));
        let author = &self.head(&posting).sender;
        let slot = |tag: &'a PatchTag| (tag.position, tag.position.is_none().then_some(&tag.title));
        let rank = |tag: &PatchTag| (tag.sender == *author, tag.date, depth(tag));
        let mut best: HashMap<_, &PatchTag> = HashMap::new();
        for tag in posting.iter().map(|place| tags[*place]) {
            let holder = best.entry(slot(tag)).or_insert(tag);
            *holder = if rank(tag) > rank(holder) { tag } else { holder };
        }
        posting.retain(|place| {
            let (tag, is_by_author) = (tags[*place], tags[*place].sender == *author);
            let may_count = is_by_author || (tag.position.is_some() && tag.position <= tag.total);
            let counts = may_count && best[&slot(tag)].id == tag.id;
            self.omit(
                (!counts).then_some(*place),
                if is_by_author { Omission::Outdated } else { Omission::Answer },
            );
            counts
        });
        posting
    }

    /// Whether a posting of the same thread takes the place of `series`. Someone else may take a series over.
    fn revises(&self, posting: &Posting, series: &Posting) -> bool {
        let (new, old) = (self.head(posting), self.head(series));
        let titles: HashSet<_> = series.iter().map(|place| &self.tags[*place].title).collect();
        let signs = [
            new.sender == old.sender,
            version(new) > version(old),
            posting.iter().any(|place| titles.contains(&self.tags[*place].title)),
        ];
        new.date >= old.date && signs.into_iter().filter(|holds| *holds).count() >= 2
    }

    /// A new version of only some patches keeps the others.
    fn revised(&mut self, series: Posting, mut posting: Posting) -> Posting {
        let total = self.head(&posting).total;
        let present: HashSet<_> = posting.iter().map(|place| self.tags[*place].position).collect();
        let (kept, outdated): (Vec<usize>, Vec<usize>) = series.into_iter().partition(|place| {
            self.tags[*place].total == total && !present.contains(&self.tags[*place].position)
        });
        self.omit(outdated, Omission::Outdated);
        posting.extend(kept);
        posting
    }

    /// The last version of the posting that is nearest to the thread's start.
    fn series_of(&mut self, mut thread: Vec<Posting>) -> Posting {
        // Many patches of one total are a series, where an answer to its cover letter is as near.
        thread.sort_by_key(|it| (Reverse(depth(self.head(it))), it.len(), Reverse(self.head(it).date)));
        let mut series = thread.pop().unwrap_or_default();
        thread.sort_by_key(|it| (self.head(it).date, version(self.head(it))));
        for posting in thread {
            if self.revises(&posting, &series) {
                series = self.revised(series, posting);
            } else {
                self.omit(posting, Omission::Answer);
            }
        }
        series
    }

    /// One for each thread, but for those whose titles come again in a later version.
    fn latest_series(&mut self) -> Vec<Posting> {
        let mut all = Vec::from_iter(self.threads().into_iter().map(|thread| self.series_of(thread)));
        all.sort_by_key(|series| version(self.head(series)));
        let mut holders: HashMap<&str, usize> = HashMap::new();
        for at in 0..all.len() {
            let own = version(self.head(&all[at]));
            let titles = all[at].iter().map(|place| self.tags[*place].title.as_str());
            let titles = Vec::from_iter(titles.filter(|title| !title.is_empty()));
            for earlier in titles.into_iter().filter_map(|title| holders.insert(title, at)) {
                if all[earlier].first().is_some_and(|head| version(self.tags[*head]) < own) {
                    let [earlier, later] = [earlier, at].map(|it| std::mem::take(&mut all[it]));
                    all[at] = self.revised(earlier, later);
                }
            }
        }
        all.retain(|series| !series.is_empty());
        all
    }
}

/// The places of the chosen patches in their order. A mail client saves messages in the order in which they arrived.
fn in_order(all: Vec<Posting>, tags: &[&PatchTag]) -> Vec<usize> {
    let mut by_slot = BTreeMap::new();
    let has_one_numbering = |places: &[usize]| {
        let positions: HashSet<_> = places.iter().filter_map(|place| tags[*place].position).collect();
        positions.len() == places.len() && places.iter().all(|it| tags[*it].total == tags[places[0]].total)
    };
    for mut series in if has_one_numbering(&all.concat()) { vec![all.concat()] } else { all } {
        series.sort_unstable();
        let slots = series.clone();
        let is_one_posting = series.iter().any(|place| tags[*place].thread.is_some());
        if is_one_posting || has_one_numbering(&series) {
            series.sort_by_key(|place| tags[*place].position);
        }
        by_slot.extend(slots.into_iter().zip(series));
    }
    by_slot.into_values().collect()
}

/// Picks the series from the mails of one mbox or folder, and says which it leaves out.
pub fn as_series(context: &Context, mut patches: Vec<Patch>, name: &str) -> Result<Vec<Patch>> {
    // A mail that came by two lists is there twice.
    let mut seen = HashSet::new();
    patches.retain(|it| it.tag.id.as_ref().is_none_or(|id| seen.insert((id.clone(), it.hash()))));
    let mut choice =
        Choice { tags: patches.iter().map(|patch| &patch.tag).collect(), omitted: BTreeMap::new() };
    let chosen = Vec::from_iter(
        in_order(choice.latest_series(), &choice.tags).into_iter().map(|it| patches[it].clone()),
    );
    for (Patch { name, tag, diff, .. }, why) in
        choice.omitted.iter().map(|(place, why)| (&patches[*place], why))
    {
        let why = match why {
            _ if diff.is_empty() => continue,
            Omission::Answer => format!("{} sent it in answer to the series", tag.sender),
            Omission::Outdated => "there is a later version".into(),
        };
        context.warn(one_line(&format!("{name} is left out: {why}")));
    }
    if let Some(Patch { name, .. }) = chosen.iter().find(|patch| patch.diff.is_empty()) {
        return Err(Error::Input(one_line(&format!("{name} is part of the series but has no diff"))));
    }
    let distinct =
        |of: fn(&PatchTag) -> Option<u32>| BTreeSet::from_iter(chosen.iter().map(|patch| of(&patch.tag)));
    let (versions, positions, totals) =
        (distinct(|tag| tag.version), distinct(|tag| tag.position), distinct(|tag| tag.total));
    if positions.contains(&None) {
        return Ok(chosen);
    }
    if versions.len() > 1 && positions.len() < chosen.len() {
        return Err(Error::Input(format!("{name} holds more than one version of a series; keep one")));
    }
    // One patch may have been saved by itself on purpose.
    let total = totals.last().copied().flatten().filter(|_| patches.len() > 1);
    if let Some(total) = total.filter(|total| positions.len() < *total as usize) {
        context.warn(format!("{name} has only {} of its series' {total} patches", positions.len()));
    }
    Ok(chosen)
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
    fn latest_version_counts_and_keeps_the_patches_that_were_not_sent_again() {
        let after = |later: &[[&str; 4]]| series(&[&THREAD[..], later].concat()).unwrap();
        assert_eq!(after(&[["author", "[PATCH v2 1/2] a", "0 2", "uno"]]), "uno two");
        assert_eq!(after(&[["author", "[PATCHv2] both", "0", "all"]]), "all");
        assert_eq!(after(&[["author", "[PATCH 3/2] on top", "0", "three"]]), "one two three");
        let cover_has_the_version = [
            ["author", "[PATCH v2 0/2] cover", "0", ""],
            ["author", "[PATCH 2/2] d", "0 3", "dos"],
            ["author", "[PATCH 1/2] c", "0 3", "uno"],
        ];
        assert_eq!(after(&cover_has_the_version), "uno dos");
        let in_a_new_thread =
            [["author", "[PATCH v3 1/2] a", "", "uno"], ["author", "[PATCH v3 2/2] c", "3", "dos"]];
        assert_eq!(after(&in_a_new_thread), "uno dos");
        let answer_with_few_references =
            [["reviewer", "Re: [PATCH 1/2] a", "0 2", ""], ["reviewer", "[PATCH] mine", "3", "other"]];
        assert_eq!(after(&answer_with_few_references), "one two");
        let taken_over = [["author", "[PATCH] a", "", "one"], ["maintainer", "[PATCH v2] a", "0", "uno"]];
        assert_eq!(series(&taken_over).unwrap(), "uno");
    }

    #[test]
    fn mail_without_a_diff_is_an_error_only_where_the_series_needs_it() {
        let bounce = ["robot", "[PATCH 1/2] a", "0 2", ""];
        assert_eq!(series(&[&THREAD[..], &[bounce]].concat()).unwrap(), "one two");
        let error = series(&[THREAD[0], THREAD[1], ["author", "[PATCH 1/2] a", "0", ""]]).unwrap_err();
        assert!(error.to_string().contains("is part of the series but has no diff"));
    }
}
