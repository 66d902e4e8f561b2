//! The rows of `kmatrix export`, and ways to pick some of them.

use std::collections::HashMap;

pub type Row = HashMap<String, String>;

pub struct Export(pub Vec<Row>);

impl Export {
    pub fn parse(text: &str) -> Self {
        Self(csv::Reader::from_reader(text.as_bytes()).deserialize().map(Result::unwrap).collect())
    }

    /// The rows that match `column=value` pairs, written with spaces between. Totals, unless `node` or `time` is named.
    pub fn rows(&self, filter: &str) -> Vec<&Row> {
        let mut wanted: HashMap<&str, &str> = [("node", ""), ("time", "")].into();
        wanted.extend(filter.split_whitespace().map(|pair| pair.split_once('=').unwrap()));
        self.0.iter().filter(|row| wanted.iter().all(|(column, value)| row[*column] == *value)).collect()
    }

    pub fn values(&self, filter: &str) -> Vec<f64> {
        self.rows(filter).iter().map(|row| row["value"].parse().unwrap()).collect()
    }

    #[track_caller]
    pub fn value(&self, filter: &str) -> f64 {
        let values = self.values(filter);
        assert_eq!(values.len(), 1, "{filter}");
        values[0]
    }
}
