//! BigQuery's locations. A region is written in lower case, without `region-`.

/// What a region's name follows in a table's path.
pub(crate) const PREFIX: &str = "region-";

/// The locations that Google documents. It adds more, so a store may hold others.
#[rustfmt::skip]
pub(crate) const KNOWN: &[&str] = &[
    "us", "eu",
    "us-central1", "us-central2", "us-east1", "us-east4", "us-east5", "us-east7", "us-south1",
    "us-west1", "us-west2", "us-west3", "us-west4", "us-west8",
    "northamerica-northeast1", "northamerica-northeast2", "northamerica-south1",
    "southamerica-east1", "southamerica-west1",
    "europe-central2", "europe-north1", "europe-north2", "europe-southwest1", "europe-west1",
    "europe-west2", "europe-west3", "europe-west4", "europe-west5", "europe-west6", "europe-west8",
    "europe-west9", "europe-west10", "europe-west12",
    "asia-east1", "asia-east2", "asia-northeast1", "asia-northeast2", "asia-northeast3",
    "asia-south1", "asia-south2", "asia-southeast1", "asia-southeast2", "asia-southeast3",
    "asia-southeast4", "australia-southeast1", "australia-southeast2",
    "me-central1", "me-central2", "me-west1", "africa-south1",
    "aws-us-east-1", "aws-us-west-2", "aws-ap-northeast-2", "aws-ap-southeast-2", "aws-eu-west-1",
    "aws-eu-central-1", "azure-eastus2", "azure-westus2",
];

/// The region that `US`, `us` or `region-us` stands for.
pub(crate) fn parse(text: &str) -> Result<String, String> {
    let lower = text.trim().to_ascii_lowercase();
    let name = lower.strip_prefix(PREFIX).unwrap_or(&lower);
    let allowed = |c: char| c.is_ascii_alphanumeric() || c == '-';
    if name.is_empty() || !name.chars().all(allowed) {
        return Err(format!("expected one region, such as us or europe-west1, found {text:?}"));
    }
    Ok(name.to_owned())
}

/// A region as Google's APIs write it, with only the multi-regions in capitals.
pub(crate) fn location(region: &str) -> &str {
    match region {
        "us" => "US",
        "eu" => "EU",
        _ => region,
    }
}

/// How the job views name a reservation.
pub(crate) fn reservation_id(project: &str, region: &str, name: &str) -> String {
    format!("{project}:{}.{name}", location(region))
}
