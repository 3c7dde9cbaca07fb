//! The projects and regions that a caller may know of, and what a name for one means.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::Catalog;
use crate::error::{Error, Result, suggestion};
use crate::provider::access::Need;
use crate::store::Snapshot;
use crate::views::{self, Served, View, region};

impl Catalog {
    /// The view, project and region of all rows that the caller may know of.
    fn listed<'a>(&self, snapshot: &'a Snapshot) -> Vec<(&'static View, &'a str, &'a str)> {
        let places = snapshot.scopes().map(|(view, own)| (view, &*own.project, &*own.region));
        let mut places = Vec::from_iter(places.dedup());
        if self.access.is_some() {
            let served = Served::all().map(|own| (own.source(), Need::of(own)));
            let needs = Vec::from_iter(
                served.chain(views::ALL.iter().map(|&own| (own, Need::of_archive(own)))),
            );
            places.retain(|&(view, project, _)| {
                let opens = |(of, need): &(&View, Need)| {
                    (*of == view || !need.of_organization) && self.permits(need, Some(project))
                };
                needs.iter().any(opens)
            });
        }
        places
    }

    /// The store's projects in which some view may be read.
    pub(crate) fn projects<'a>(&self, snapshot: &'a Snapshot) -> BTreeSet<&'a str> {
        self.listed(snapshot).into_iter().map(|(_, project, _)| project).collect()
    }

    /// The regions in which one of those projects has rows, or any of them has.
    pub(crate) fn regions<'a>(
        &self,
        snapshot: &'a Snapshot,
        project: Option<&str>,
    ) -> BTreeSet<&'a str> {
        let places = self.listed(snapshot).into_iter();
        let own = places.filter(|(_, own, _)| project.is_none_or(|project| project == *own));
        own.map(|(.., region)| region).collect()
    }

    /// The qualifiers that a listing shows for a project, such as `region-us`, and `region-*` last.
    pub(crate) fn region_qualifiers(&self, snapshot: &Snapshot, project: &str) -> Vec<String> {
        let regions = self.regions(snapshot, Some(project)).into_iter();
        let named = regions.filter(|region| self.allows_region(region));
        named.chain(["*"]).map(|region| format!("{}{region}", region::PREFIX)).collect()
    }

    pub(crate) fn allows_region(&self, region: &str) -> bool {
        self.location.as_ref().is_none_or(|location| location == region)
    }

    /// `None` for a view of the whole organization.
    pub(super) fn resolve_project(
        &self,
        snapshot: &Snapshot,
        named: Option<&str>,
        need: Need,
    ) -> Result<Option<String>> {
        let (places, is_whole) = (self.listed(snapshot), need.of_organization);
        let all = BTreeSet::from_iter(places.iter().map(|place| place.1));
        let choices = |projects: &BTreeSet<&str>| match projects.len() {
            0 => "the store has no rows".to_owned(),
            1..=20 => format!("the store has {}", projects.iter().format(", ")),
            _ => format!("the store has {} and more", projects.iter().take(20).format(", ")),
        };
        let named = named.or(self.project.as_deref());
        if named.is_some() || is_whole || all.is_empty() {
            // Asked first, so that the answer does not tell whether the project exists.
            self.authorize(need, named)?;
        }
        let of_capacity = places.iter().filter(|place| place.0.is_of_capacity());
        let admins = BTreeSet::from_iter(of_capacity.map(|place| place.1));
        let usual = if admins.is_empty() { &all } else { &admins };
        match named.or(usual.iter().copied().exactly_one().ok()) {
            Some(project) if !all.contains(project) => {
                Err(Error::NotFound(format!("Project {project}; {}", choices(&all))))
            }
            _ if is_whole => Ok(None),
            Some(project) => Ok(Some(project.to_owned())),
            None if all.is_empty() => {
                Err(Error::NotFound(format!("Any project; {}", choices(&all))))
            }
            None => Err(Error::Invalid(format!(
                "name a project, before the region or with --project; {}",
                choices(usual)
            ))),
        }
    }

    pub(super) fn resolve_region(&self, snapshot: &Snapshot, named: &str) -> Result<String> {
        let region = region::parse(named).map_err(Error::Invalid)?;
        if !region::KNOWN.contains(&region.as_str()) {
            let stored = self.regions(snapshot, None);
            if !stored.contains(region.as_str()) {
                let hint = suggestion(&region, region::KNOWN.iter().chain(&stored));
                return Err(Error::NotFound(format!("Region {region}{hint}")));
            }
        }
        match &self.location {
            Some(location) if !self.allows_region(&region) => Err(Error::NotFound(format!(
                "`region-{region}` was not found in location {location}"
            ))),
            _ => Ok(region),
        }
    }
}
