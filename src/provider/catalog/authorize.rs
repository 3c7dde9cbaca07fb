//! Holds a catalog's reads to its access rules.

use super::Catalog;
use crate::error::{Error, Result};
use crate::provider::access::{Access, Need};
use crate::provider::statement::Statement;
use crate::store::Snapshot;
use crate::views::View;

impl Catalog {
    pub(crate) fn may_read(&self, view: &View, statement: &Statement) -> bool {
        self.authorize_archive(view, &statement.snapshot).is_ok()
    }

    pub(in crate::provider) fn caller(&self) -> Result<&str> {
        let caller = self.access.as_deref().map(Access::principal).or(self.caller.as_deref());
        caller.ok_or_else(|| {
            Error::Invalid(
                "a _BY_USER view has the caller's own jobs; say who that is with --principal user:EMAIL"
                    .to_owned(),
            )
        })
    }

    pub(super) fn permits(&self, need: &Need, project: Option<&str>) -> bool {
        self.access.as_ref().is_none_or(|access| access.permits(need, project))
    }

    /// The error names no project, since listings must not.
    fn denial(&self, need: &Need, place: &str) -> Error {
        Error::AccessDenied(format!(
            "{} needs the permission {} to read {} in {place}",
            self.caller().unwrap_or_default(),
            need.permission.name,
            need.view,
        ))
    }

    pub(in crate::provider) fn authorize(&self, need: Need, project: Option<&str>) -> Result<()> {
        let place = match project {
            _ if need.of_organization => "the organization, from the organization's own policy",
            Some(_) => "that project",
            None => "some project",
        };
        if self.permits(&need, project) { Ok(()) } else { Err(self.denial(&need, place)) }
    }

    /// Fails unless each project that is named is permitted, or else each that has rows of the view.
    pub(in crate::provider) fn authorize_archive(
        &self,
        view: &View,
        snapshot: &Snapshot,
    ) -> Result<()> {
        let need = Need::of_archive(view);
        let permitted = |project: &String| self.permits(&need, Some(project));
        let all = match &self.only_projects {
            Some(projects) => projects.iter().all(permitted),
            None => snapshot.scopes().all(|(of, scope)| of != view || permitted(&scope.project)),
        };
        let place = "every project that the query reads; name fewer with a filter on project_id, or with --project for a bill or a report";
        if all { Ok(()) } else { Err(self.denial(&need, place)) }
    }
}
