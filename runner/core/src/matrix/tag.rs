//! The name of a Linux release.

use crate::yaml::Scalar;
use serde::{Deserialize, Serialize};
use std::fmt;
use std::str::FromStr;

/// Such as `v6.8`, `v6.8.3` or `v6.9-rc2`. They are ordered by age within a line of history.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Tag {
    series: [u32; 2],
    stage: Stage,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Stage {
    Candidate(u32),
    /// 0 for the release itself.
    Update(u32),
}

impl FromStr for Tag {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parse = |text: &str| {
            let (numbers, candidate) =
                text.split_once("-rc").map_or((text, None), |(head, tail)| (head, Some(tail)));
            let numbers: Vec<u32> =
                numbers.split('.').map(|number| number.parse().ok()).collect::<Option<_>>()?;
            let stage = match (numbers.get(2..)?, candidate) {
                ([] | [0], Some(number)) => Stage::Candidate(number.parse().ok()?),
                ([], None) => Stage::Update(0),
                ([update], None) => Stage::Update(*update),
                _ => return None,
            };
            Some(Self { series: [numbers[0], numbers[1]], stage })
        };
        let text = text.trim().to_lowercase();
        parse(text.strip_prefix('v').unwrap_or(&text))
            .ok_or_else(|| "give a tag such as v6.8, v6.8.3 or v6.9-rc2".into())
    }
}

impl fmt::Display for Tag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "v{}.{}", self.series[0], self.series[1])?;
        match self.stage {
            Stage::Candidate(number) => write!(f, "-rc{number}"),
            Stage::Update(0) => Ok(()),
            Stage::Update(number) => write!(f, ".{number}"),
        }
    }
}

impl TryFrom<String> for Tag {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Tag> for String {
    fn from(tag: Tag) -> Self {
        tag.to_string()
    }
}

impl Scalar for Tag {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tags_are_read_as_people_type_them_and_ordered_by_age() {
        let mut tags = ["v6.10", "6.9.1", " V6.9", "6.10.0-rc10", "v6.10-rc2", "v5.19.0"]
            .map(|it| it.parse::<Tag>().unwrap());
        tags.sort();
        assert_eq!(tags.map(String::from), ["v5.19", "v6.9", "v6.9.1", "v6.10-rc2", "v6.10-rc10", "v6.10"]);
    }

    #[test]
    fn other_names_are_refused() {
        for text in ["", "v6", "master", "v6.8/../x", "v6.8.1-rc1", "v6.8-rt1", "v2.6.32.1"] {
            assert!(text.parse::<Tag>().is_err(), "{text}");
        }
    }
}
