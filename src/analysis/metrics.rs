//! The slots that there are now, as OpenMetrics text.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::Deserialize;

use super::query::Queries;
use crate::error::{Error, Result};
use crate::provider::Catalog;

/// The first four follow Cloud Monitoring's `bigquery.googleapis.com/slots/...`.
const METRICS: [(&str, &str); 5] = [
    ("bigquery_slots_assigned", "A reservation's baseline slots."),
    ("bigquery_slots_autoscaled", "The slots that the autoscaler has added to it."),
    ("bigquery_slots_max_assigned", "The most slots that it can be given."),
    ("bigquery_slots_capacity_committed", "An active commitment's slots."),
    ("slotlog_data_age_seconds", "The time since a view was last exported or synced."),
];

#[derive(Deserialize)]
struct Sample {
    metric: String,
    /// A JSON object.
    labels: String,
    value: i64,
}

impl Catalog {
    /// The slots of each reservation and commitment, and the age of the data, as OpenMetrics text.
    ///
    /// They are those of the catalog's project, or else of all.
    pub async fn metrics(&self) -> Result<String> {
        let samples: Vec<Sample> =
            Queries::begin(self).await?.rows(include_str!("metrics.sql"), &[]).await?;
        let mut text = String::new();
        for (metric, help) in METRICS {
            text += &format!("# HELP {metric} {help}\n# TYPE {metric} gauge\n");
            for Sample { labels, value, .. } in
                samples.iter().filter(|sample| sample.metric == metric)
            {
                let labels: BTreeMap<String, Option<String>> = serde_json::from_str(labels)
                    .map_err(|error| Error::Invalid(error.to_string()))?;
                if labels["location"].as_ref().is_some_and(|region| self.allows_region(region)) {
                    let mut labels = labels.iter().filter_map(|(name, own)| {
                        Some(format!("{name}=\"{}\"", escaped(own.as_ref()?)))
                    });
                    text += &format!("{metric}{{{}}} {value}\n", labels.join(","));
                }
            }
        }
        Ok(text + "# EOF\n")
    }
}

fn escaped(label: &str) -> String {
    label.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n")
}
