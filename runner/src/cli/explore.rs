//! `kmatrix explore`

use super::Exit;
use super::check::{CheckFlags, check};
use crate::context::Context;
use kmatrix_core::error::Result;
use kmatrix_core::units::Span;
use std::path::Path;

pub(super) const MATRIX: &str = "explore";
/// The most that fresh boots may take afterwards.
const CONFIRMING: Span = Span::seconds(10 * 60);

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    flags: CheckFlags,
    /// How long it explores. What it finds is then confirmed on fresh boots
    #[arg(long, value_name = "TIME", default_value = "5m")]
    budget: Span,
}

pub(super) fn run(Arguments { flags, budget }: &Arguments, context: &Context) -> Result<Exit> {
    let whole = Span(budget.0 + CONFIRMING.0);
    check(flags, Path::new(MATRIX), [Some(whole), Some(*budget)], context)
}
