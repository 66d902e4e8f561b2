//! Which kernels are meant by the words of a command line: a matrix, names of kernels, or both.

use crate::context::Context;
use crate::provision::stock;
use kmatrix_core::error::Result;
use kmatrix_core::matrix::{self, KernelSpec};
use std::path::Path;

/// A matrix alone stands for the kernels that its cells use, and no words at all for the stock kernels.
pub fn select(context: &Context, words: &[String], sets: &[String]) -> Result<Vec<KernelSpec>> {
    let (file, names) = match words.split_first() {
        Some((first, names)) if is_matrix(first) => {
            (Some(stock::matrix_file(context, Path::new(first))?), names)
        }
        _ => (None, words),
    };
    let used: Vec<KernelSpec> = match &file {
        Some(file) => matrix::load(file, sets)?.plan.kernels().into_iter().cloned().collect(),
        None => Vec::new(),
    };
    let known = matrix::named_kernels(file.as_deref(), sets)?;
    if names.is_empty() {
        return Ok(if file.is_some() { used } else { known });
    }
    let mut selected = Vec::new();
    for name in names {
        // Where an axis varies a kernel, its name stands for each variant.
        let variants: Vec<KernelSpec> = used.iter().filter(|spec| spec.name == *name).cloned().collect();
        if variants.is_empty() {
            selected.push(matrix::kernel_named(&known, name)?);
        }
        selected.extend(variants);
    }
    Ok(selected)
}

fn is_matrix(word: &str) -> bool {
    let path = Path::new(word);
    word.ends_with(".yaml") || word.ends_with(".yml") || path.is_file() || stock::meant_by(path).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;
    use kmatrix_core::error::Error;

    fn names(words: &[&str]) -> Result<Vec<String>> {
        let words: Vec<String> = words.iter().map(|word| word.to_string()).collect();
        Ok(select(&Context::silent(), &words, &[])?.into_iter().map(|spec| spec.name).collect())
    }

    #[test]
    fn matrix_stands_for_its_cells_kernels_unless_names_follow_it() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let text = "client: {kernel: debian-6.1}\nserver: {kernel: debian-6.1}\nworkloads: [iozone]";
        std::fs::write(&file, text).unwrap();
        let matrix = file.path().to_str().unwrap();
        assert_eq!(names(&[matrix]).unwrap(), ["debian-6.1"]);
        assert_eq!(names(&[matrix, "debian-6.12", "debian-6.1"]).unwrap(), ["debian-6.12", "debian-6.1"]);
    }

    #[test]
    fn without_a_matrix_the_stock_kernels_can_be_named() {
        assert!(names(&[]).unwrap().contains(&"debian-6.12".to_owned()));
        assert_eq!(names(&["debian-6.12"]).unwrap(), ["debian-6.12"]);
        assert!(matches!(names(&["debain-6.12"]), Err(Error::Input(_))));
    }
}
