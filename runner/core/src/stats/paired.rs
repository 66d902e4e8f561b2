//! Something of a cell, with the same of its baseline.

/// Plain arrays of two figures always have the one before and then the one after.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Paired<T> {
    pub baseline: T,
    pub cell: T,
}

impl<T> Paired<T> {
    pub fn map<U>(self, mut convert: impl FnMut(T) -> U) -> Paired<U> {
        Paired { baseline: convert(self.baseline), cell: convert(self.cell) }
    }

    pub fn zip<U>(self, other: Paired<U>) -> Paired<(T, U)> {
        Paired { baseline: (self.baseline, other.baseline), cell: (self.cell, other.cell) }
    }

    pub fn as_ref(&self) -> Paired<&T> {
        Paired { baseline: &self.baseline, cell: &self.cell }
    }

    pub fn before_and_after(self) -> [T; 2] {
        [self.baseline, self.cell]
    }
}
