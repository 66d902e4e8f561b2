//! Reads YAML into a tree that remembers where each value was typed, and from there into typed keys.
//!
//! A struct of keys derives `Deserialize` and `JsonSchema`, and [`read`] fills it from a [`Node`]. What is
//! wrong with one value is refused by that value's type. What is wrong between values is refused afterwards,
//! through [`Placed`]. Either way the user gets a [`Fault`] that shows the line.

mod deserializer;
mod fault;
mod names;
mod parse;
mod placed;
mod reading;
pub mod schema;
mod secrets;
#[cfg(test)]
mod tests;
mod tree;
mod values;
mod writer;

pub use deserializer::{read, read_beside};
pub use fault::{Fault, Place, Result, SourceText};
pub use names::names_of;
pub use parse::parse;
pub use placed::{Deferred, FilePath, Placed};
pub use reading::{Loader, Reading};
pub use secrets::{hide_in_argument, hide_in_set};
pub use tree::{MapEntry, Value, YamlNode, parse_flag};
pub use values::{Number, OneOf, Parsed, Scalar, Size, Time, ValueOrMap, Word};
pub use writer::{on_one_line, write};
