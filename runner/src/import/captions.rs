//! Which words of a file name which of its tables. A wrong name could swap before and after, so a doubtful one is not used.

use super::document::Marks;
use super::table::{Table, title};
use std::collections::BTreeMap;

/// `prose` has the file's lines, with those of the tables left empty.
pub fn name_tables(tables: &mut [Table], prose: &[String], marks: &mut Marks) {
    let (has_several, mut of_tools) = (tables.len() > 1, BTreeMap::<_, Vec<&mut Table>>::new());
    for table in tables.iter_mut().filter(|_| has_several) {
        of_tools.entry(table.samples.first().map(|sample| sample.workload.clone())).or_default().push(table);
    }
    for mut own in of_tools.into_values() {
        drop_titles_that_may_stand_below(&mut own, prose, marks);
        name_by_captions(&mut own, prose);
    }
    tables.iter_mut().for_each(|table| table.title = table.title.take().or(table.mount.clone()));
}

/// Where the first table has no words above it and the last has some below it, each table's words may be below it.
fn drop_titles_that_may_stand_below(tables: &mut [&mut Table], prose: &[String], marks: &mut Marks) {
    let [first, .., last] = &*tables else { return };
    let has_words = |lines: &[String]| lines.iter().any(|line| line.contains(char::is_alphabetic));
    if first.title.is_some() || has_words(&prose[..first.line]) || !has_words(&prose[last.line..]) {
        return;
    }
    for table in tables {
        if let Some(title) = table.title.take_if(|title| !title.ends_with(':')) {
            marks.remark(
                table.line,
                format!("`{title}` may name the table above it or this one, so it names neither"),
            );
        }
    }
}

/// A line such as `Before:` names the next table, unless that has a title of its own.
fn name_by_captions(tables: &mut [&mut Table], prose: &[String]) {
    let mut from = 0;
    for table in tables {
        let since_last = &prose[std::mem::replace(&mut from, table.line)..table.line];
        let caption = since_last.iter().rfind(|line| line.ends_with(':'));
        table.title = table.title.take().or(caption.map(|line| title(line)));
    }
}
