//! What a slot-hour costs.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use datafusion::arrow::compute::kernels::cast_utils::parse_decimal;
use datafusion::arrow::datatypes::Decimal128Type;
use serde::Deserialize;

use crate::error::{Error, Result};
use crate::views::region;

/// The price of a slot-hour, by region, edition and plan. The default is Google's list prices.
#[derive(Debug, Clone)]
pub struct Prices {
    /// In billionths, by region, edition and plan.
    prices: Arc<HashMap<[String; 3], i128>>,
    pub(super) origin: &'static str,
}

impl Default for Prices {
    fn default() -> Self {
        static LIST: LazyLock<Prices> = LazyLock::new(|| {
            let list = Prices::from_csv(include_str!("list-prices-2026-08.csv"));
            Prices {
                origin: "list prices of August 2026, in US dollars",
                ..list.expect("our own file is sound")
            }
        });
        LIST.clone()
    }
}

impl Prices {
    /// Reads CSV with the columns `region`, `edition`, `plan` and `price`.
    ///
    /// An empty plan is pay as you go, the region `*` is any other, and `#` begins a comment.
    pub fn from_csv(text: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Row {
            region: String,
            edition: String,
            plan: String,
            price: String,
        }
        let invalid = |cause: &dyn std::fmt::Display| {
            Error::Invalid(format!(
                "expected prices as CSV with the columns region, edition, plan and price: {cause}"
            ))
        };
        let text = text.to_lowercase();
        let mut reader = csv::ReaderBuilder::new()
            .comment(Some(b'#'))
            .trim(csv::Trim::All)
            .from_reader(text.as_bytes());
        let mut prices = HashMap::new();
        for row in reader.deserialize() {
            let Row { region, edition, plan, price } = row.map_err(|error| invalid(&error))?;
            if [&region, &edition, &price].iter().all(|cell| cell.is_empty()) {
                continue;
            }
            let amount =
                parse_decimal::<Decimal128Type>(&price, 18, 9).ok().filter(|own| *own >= 0);
            let amount =
                amount.ok_or_else(|| invalid(&format!("{price:?} is not a price such as 0.06")))?;
            let region = if region == "*" {
                region
            } else {
                region::parse(&region).map_err(|cause| invalid(&cause))?
            };
            let key = [region, edition.to_uppercase(), plan.to_uppercase()];
            if prices.insert(key.clone(), amount).is_some_and(|other| other != amount) {
                return Err(invalid(&format!("{} has two prices", key.join(" ").trim_end())));
            }
        }
        if prices.is_empty() {
            return Err(invalid(&"there are no rows"));
        }
        Ok(Self { prices: Arc::new(prices), origin: "the prices given" })
    }

    /// In billionths.
    pub(super) fn of(&self, region: &str, edition: &str, plan: &str) -> Option<i128> {
        let price = |region: &str| self.prices.get(&[region, edition, plan].map(str::to_owned));
        price(region).or_else(|| price("*")).copied()
    }
}
