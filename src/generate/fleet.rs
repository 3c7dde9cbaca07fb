//! Which reservations an organisation has, where they are, and how busy each is.

use std::ops::Range;

use rand::Rng;
use rand::rngs::StdRng;

use super::{DAY, Generator, MAX_RESERVATIONS, MINUTE};
use crate::error::{Error, Result};

const TEAMS: [&str; 7] =
    ["analytics", "finance", "marketing", "platform", "research", "sales", "support"];
const WORKLOADS: [&str; 6] = ["etl", "dashboards", "adhoc", "ml", "reports", "batch"];

/// A region, the region that it fails over to, and its offset from UTC in hours.
const REGIONS: [(&str, Option<&str>, i64); 5] = [
    ("us", None, -6),
    ("eu", None, 1),
    ("asia-northeast1", None, 9),
    ("us-central1", Some("us-east4"), -6),
    ("europe-west1", Some("europe-west4"), 1),
];

/// The least mean time between one reservation's rows. It leaves room for a daily rhythm above the
/// autoscaler's hold of a minute.
const LEAST_MEAN_GAP: i64 = 2 * MINUTE;

/// All that is decided about a reservation before its rows are made.
#[derive(Debug, Clone)]
pub(super) struct Plan {
    pub project: String,
    pub project_number: i64,
    pub region: &'static str,
    pub secondary: Option<&'static str>,
    pub utc_offset_hours: i64,
    pub name: String,
    pub team: &'static str,
    pub scaling_mode: Option<&'static str>,
    /// Its lives, each with how many rows it has. All but the last end in a DELETE.
    pub lives: Vec<(Range<i64>, u64)>,
    pub ends_deleted: bool,
}

pub(super) fn plan(
    options: &Generator,
    period: &Range<i64>,
    random: &mut StdRng,
) -> Result<Vec<Plan>> {
    // A reservation that is deleted and made again lives for at least half of the period.
    let capacity = ((period.end - period.start) / 2 / LEAST_MEAN_GAP) as u64;
    let needed = options.rows.div_ceil(capacity);
    let usual = (options.rows.isqrt() / 16).max(12).max(needed * 5 / 2);
    let count = options.reservations.unwrap_or(usual).min(options.rows);
    if count < needed || count > MAX_RESERVATIONS {
        return Err(Error::Invalid(format!(
            "{} rows in {} days need at least {needed} reservations, and the most is {MAX_RESERVATIONS}",
            options.rows, options.days
        )));
    }

    // Zipf's law, except that one that does not autoscale has only its few edits. Each takes its
    // share of what is left, and at least what the rest could not hold.
    let weights = Vec::from_iter((0..count).map(|index| match scaling_mode(index) {
        Some("IDLE_SLOTS_ONLY") => 0.0,
        _ => 1.0 / (index + 2) as f64,
    }));
    let (mut rows_left, mut weight_left) = (options.rows, weights.iter().sum::<f64>());
    let project_numbers: [i64; 3] =
        std::array::from_fn(|_| random.random_range(100_000_000_000..1_000_000_000_000));
    let mut plans = Vec::new();
    for (index, weight) in (0..count).zip(weights) {
        let others = count - index - 1;
        let share = if weight > 0.0 {
            (rows_left as f64 * weight / weight_left) as u64
        } else {
            random.random_range(3..12)
        };
        let most = capacity.min(rows_left - others);
        let rows = share.max(rows_left.saturating_sub(others * capacity)).clamp(1, most);
        (rows_left, weight_left) = (rows_left - rows, weight_left - weight);

        let project = [0, 0, 0, 0, 0, 0, 1, 0, 2, 0, 1][index as usize % 11];
        let (region, secondary, utc_offset_hours) =
            REGIONS[[0, 3, 0, 1, 0, 0, 0, 4, 0, 0, 2, 1, 0][index as usize % 13]];
        let (team, workload) =
            (TEAMS[index as usize % TEAMS.len()], WORKLOADS[index as usize % WORKLOADS.len()]);
        let round = index as usize / (TEAMS.len() * WORKLOADS.len());
        let (lives, ends_deleted) = lives(index, rows, period, random);
        plans.push(Plan {
            project: format!("{}{}", options.project, ["", "-research", "-sandbox"][project]),
            project_number: project_numbers[project],
            region,
            secondary,
            utc_offset_hours,
            name: if round == 0 {
                format!("{team}-{workload}")
            } else {
                format!("{team}-{workload}-{}", round + 1)
            },
            team,
            // One that had to take more rows than people make must autoscale after all.
            scaling_mode: scaling_mode(index).filter(|_| weight > 0.0 || rows <= share),
            lives,
            ends_deleted,
        });
    }
    Ok(plans)
}

fn scaling_mode(index: u64) -> Option<&'static str> {
    match index % 20 {
        3 | 13 => Some("AUTOSCALE_ONLY"),
        6 | 16 => Some("ALL_SLOTS"),
        9 => Some("IDLE_SLOTS_ONLY"),
        _ => None,
    }
}

/// A few names are deleted and used again, and a few are deleted for good.
fn lives(
    index: u64,
    rows: u64,
    period: &Range<i64>,
    random: &mut StdRng,
) -> (Vec<(Range<i64>, u64)>, bool) {
    let length = period.end - period.start;
    let mut at =
        |share: Range<f64>| period.start + (length as f64 * random.random_range(share)) as i64;
    let start = at(0.0..0.05);
    match index % 15 {
        4 if rows >= 4 => {
            let (deleted, made_again) = (at(0.4..0.5), at(0.55..0.6));
            (vec![(start..deleted, rows / 2), (made_again..period.end, rows - rows / 2)], false)
        }
        5 if rows >= 2 => (vec![(start..at(0.6..0.8), rows)], true),
        11 if rows >= 2 => (vec![(start..period.end - (length / 20).min(10 * DAY), rows)], true),
        _ => (vec![(start..period.end, rows)], false),
    }
}
