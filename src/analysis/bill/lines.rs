//! A bill's lines: how they are grouped, shared among consumers, and priced.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use chrono::NaiveDate;
use datafusion::arrow::array::{
    ArrayRef, Date32Array, Decimal128Array, Float64Array, Int64Array, RecordBatch, StringViewArray,
};
use datafusion::arrow::datatypes::{DataType, Date32Type, Field, Schema, SchemaRef};

use super::ledger::Place;
use super::pool::{Amount, Usage};
use super::{Grouping, Prices, share};
use crate::analysis::slot_use::SlotUse;
use crate::error::{Error, Result};

/// The consumer of the slots that no job used. No project's id has a parenthesis.
const UNUSED: &str = "(unused)";

/// The same, where some of the window's jobs may be missing.
pub(super) const UNKNOWN: &str = "(unused or unknown)";

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(in crate::analysis) enum Kind {
    Committed,
    Baseline,
    Autoscale,
}

impl Kind {
    pub(in crate::analysis) const ALL: [Self; 3] =
        [Self::Committed, Self::Baseline, Self::Autoscale];

    pub(in crate::analysis) fn name(self) -> &'static str {
        ["committed", "baseline", "autoscale"][self as usize]
    }
}

#[derive(Debug, Clone)]
pub(in crate::analysis) struct Line {
    pub day: Option<NaiveDate>,
    pub(super) place: Place,
    /// The reservation or the consumer.
    name: Option<Arc<str>>,
    pub kind: Kind,
    pub(super) plan: Option<Arc<str>>,
    pub slot_seconds: Amount,
    /// In billionths.
    pub cost: Option<i128>,
    used_slot_hours: Option<f64>,
}

/// The lines of one pool in one group of time.
pub(super) fn of_usage(
    place: &Place,
    usage: Usage,
    by: Grouping,
    day: Option<NaiveDate>,
) -> Vec<Line> {
    let line = |name, kind, plan, slot_seconds| Line {
        day,
        place: place.clone(),
        name,
        kind,
        plan,
        slot_seconds,
        cost: None,
        used_slot_hours: None,
    };
    let committed = itertools::sorted(usage.committed)
        .map(|(plan, own)| line(None, Kind::Committed, plan, own));
    let mut lines = Vec::from_iter(committed);
    let reservations = Vec::from_iter(itertools::sorted(usage.reservations));
    for (index, kind) in [Kind::Baseline, Kind::Autoscale].into_iter().enumerate() {
        let each = reservations.iter().map(|(name, amounts)| (name, amounts[index]));
        match by {
            Grouping::Reservation => {
                lines.extend(each.map(|(name, own)| line(Some(Arc::clone(name)), kind, None, own)))
            }
            _ => lines.push(line(None, kind, None, each.map(|(_, own)| own).sum())),
        }
    }
    lines.retain(|line| line.slot_seconds != Some(0));
    lines
}

/// Shares each pool's lines among the projects that used it, and what is left over.
pub(super) fn by_consumer(
    lines: &[Line],
    uses: &[SlotUse],
    reservations: &HashMap<String, Place>,
    has_all_jobs: impl Fn(&Place) -> bool,
) -> Vec<Line> {
    let mut used: HashMap<Place, BTreeMap<&str, f64>> = HashMap::new();
    for own in uses {
        let Some(last) = reservations.get(&own.reservation_id) else {
            continue;
        };
        // The reservation may have had another edition when the job ran.
        let then = Place { edition: own.edition.as_deref().map(Arc::from), ..last.clone() };
        let place = if own.edition.is_some() && lines.iter().any(|line| line.place == then) {
            then
        } else {
            last.clone()
        };
        *used.entry(place).or_default().entry(&own.project_id).or_default() += own.slot_ms / 1000.0;
    }
    let mut shared = Vec::new();
    for pool in lines.chunk_by(|a, b| a.place == b.place) {
        let held = pool.iter().filter_map(|line| line.slot_seconds).sum::<i128>() as f64;
        let (mut names, mut seconds): (Vec<&str>, Vec<f64>) =
            used.remove(&pool[0].place).into_iter().flatten().unzip();
        let rest = if has_all_jobs(&pool[0].place) { UNUSED } else { UNKNOWN };
        names.push(rest);
        seconds.push((held - seconds.iter().sum::<f64>()).max(0.0));
        let first = shared.len();
        for line in pool {
            let Some(total) = line.slot_seconds else {
                shared.push(line.clone());
                continue;
            };
            for ((name, own), seconds) in names.iter().zip(share(total, &seconds)).zip(&seconds) {
                let hours =
                    if *name == rest { 0.0 } else { seconds / 3600.0 * (total as f64 / held) };
                let (name, slot_seconds) = (Some(Arc::from(*name)), Some(own));
                let line =
                    Line { name, slot_seconds, used_slot_hours: Some(hours), ..line.clone() };
                shared.extend((own != 0 || hours > 0.0).then_some(line));
            }
        }
        shared[first..].sort_by_key(|line| (line.name.as_deref() == Some(rest), line.name.clone()));
    }
    shared
}

/// Rounds running totals rather than lines, so that any grouping has the same total.
pub(super) fn price(lines: &mut [Line], prices: &Prices) {
    let mut totals: HashMap<_, i128> = HashMap::new();
    for line in lines {
        let Line { place, kind, plan, .. } = &*line;
        // A commitment of an unknown plan is not one at the pay-as-you-go price.
        let plan_name = plan.as_deref().or((*kind != Kind::Committed).then_some(""));
        let price = place
            .edition
            .as_deref()
            .zip(plan_name)
            .and_then(|(edition, plan)| prices.of(&place.region, edition, plan));
        let total = totals.entry((place.clone(), *kind, plan.clone())).or_default();
        line.cost = price.zip(line.slot_seconds).and_then(|(price, seconds)| {
            let cost = |seconds: i128| Some((seconds.checked_mul(price)? + 1800).div_euclid(3600));
            let before = std::mem::replace(total, *total + seconds);
            Some(cost(*total)? - cost(before)?)
        });
    }
}

impl Grouping {
    pub(super) fn schema(self) -> SchemaRef {
        let text = |name| Field::new(name, DataType::Utf8View, true);
        let mut fields =
            Vec::from_iter(["project_id", "region", "edition", "kind", "plan"].map(text));
        fields.push(Field::new("slot_seconds", DataType::Int64, true));
        fields.push(Field::new("cost", DataType::Decimal128(38, 9), true));
        fields.extend(match self {
            Self::Total => vec![],
            Self::Day => vec![Field::new("day", DataType::Date32, true)],
            Self::Month => vec![Field::new("month", DataType::Date32, true)],
            Self::Reservation => vec![text("reservation_name")],
            Self::Consumer => {
                vec![text("consumer"), Field::new("used_slot_hours", DataType::Float64, true)]
            }
        });
        Arc::new(Schema::new(fields))
    }
}

pub(super) fn to_batch(lines: &[Line], by: Grouping) -> Result<RecordBatch> {
    let texts = |text: fn(&Line) -> Option<&str>| {
        Arc::new(lines.iter().map(text).collect::<StringViewArray>()) as ArrayRef
    };
    let seconds = lines.iter().map(|line| line.slot_seconds.map(i64::try_from).transpose());
    let seconds: Int64Array = seconds
        .collect::<Result<_, _>>()
        .map_err(|_| Error::Invalid("the slot-seconds overflow INT64".into()))?;
    let costs = lines
        .iter()
        .map(|line| line.cost)
        .collect::<Decimal128Array>()
        .with_precision_and_scale(38, 9)?;
    let mut columns = vec![
        texts(|line| Some(&line.place.project)),
        texts(|line| Some(&line.place.region)),
        texts(|line| line.place.edition.as_deref()),
        texts(|line| Some(line.kind.name())),
        texts(|line| line.plan.as_deref()),
        Arc::new(seconds),
        Arc::new(costs),
    ];
    let days = lines.iter().map(|line| line.day.map(Date32Type::from_naive_date));
    let hours =
        lines.iter().map(|line| line.used_slot_hours.map(|hours| (hours * 1e9).round() / 1e9));
    columns.extend(match by {
        Grouping::Total => vec![],
        Grouping::Day | Grouping::Month => vec![Arc::new(days.collect::<Date32Array>()) as _],
        Grouping::Reservation => vec![texts(|line| line.name.as_deref())],
        Grouping::Consumer => {
            vec![texts(|line| line.name.as_deref()), Arc::new(hours.collect::<Float64Array>())]
        }
    });
    Ok(RecordBatch::try_new(by.schema(), columns)?)
}
