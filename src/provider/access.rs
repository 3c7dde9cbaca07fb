//! Who may read which project, by the projects' IAM policies.
//!
//! What cannot be evaluated from a policy alone, such as a condition or a group, grants nothing.

use std::collections::HashMap;

use serde::Deserialize;

use crate::error::{Error, Result};
use crate::views::{Permission, Reach, Served, View};

/// What it takes to read a view.
#[derive(Debug, Clone)]
pub(super) struct Need {
    pub view: String,
    pub permission: &'static Permission,
    /// Whether it is the organization that must grant it, rather than each project.
    pub of_organization: bool,
}

impl Need {
    pub(super) fn of(view: Served) -> Self {
        let of_organization =
            matches!(view, Served::Stored(_, own) if matches!(own.reach, Reach::Organization));
        Self { view: view.name(), permission: view.permission(), of_organization }
    }

    pub(super) fn of_archive(view: &View) -> Self {
        Self { view: view.name().to_owned(), permission: view.permission, of_organization: false }
    }
}

/// The IAM policy of a project, or of the organization.
#[derive(Debug, Clone, Default)]
pub struct Policy {
    bindings: Vec<Binding>,
    custom_roles: Vec<Role>,
}

#[derive(Debug, Clone, Deserialize)]
struct Binding {
    role: String,
    #[serde(default)]
    members: Vec<String>,
    condition: Option<serde_json::Value>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Role {
    name: String,
    #[serde(default)]
    included_permissions: Vec<String>,
    stage: Option<String>,
    #[serde(default)]
    deleted: bool,
}

#[derive(Deserialize)]
struct PolicyDocument {
    #[serde(default)]
    bindings: Vec<Binding>,
    #[serde(default, alias = "customRoles", alias = "custom_roles")]
    roles: Vec<Role>,
}

impl Policy {
    /// Reads the output of `gcloud projects get-iam-policy --format=json`.
    ///
    /// The output of `gcloud iam roles describe --format=json` for each custom role may follow it,
    /// or be listed in the policy under `roles`.
    pub fn from_json(json: &str) -> Result<Self> {
        let invalid = |error| Error::Invalid(format!("not an IAM policy in JSON: {error}"));
        let json = json.trim_start_matches('\u{feff}');
        let mut policy = Self::default();
        for document in serde_json::Deserializer::from_str(json).into_iter::<serde_json::Value>() {
            let document = document.map_err(invalid)?;
            if document.get("includedPermissions").is_some() {
                policy.custom_roles.push(Role::deserialize(document).map_err(invalid)?);
            } else {
                let PolicyDocument { bindings, roles } =
                    PolicyDocument::deserialize(document).map_err(invalid)?;
                policy.extend(Self { bindings, custom_roles: roles });
            }
        }
        Ok(policy)
    }

    fn extend(&mut self, other: Self) {
        self.bindings.extend(other.bindings);
        self.custom_roles.extend(other.custom_roles);
    }

    fn role_holds(&self, role: &str, permission: &Permission) -> bool {
        let holds = |custom: &Role| {
            custom.name == role
                && !custom.deleted
                && custom.stage.as_deref() != Some("DISABLED")
                && custom.included_permissions.iter().any(|held| held == permission.name)
        };
        permission.is_held_by(role) || self.custom_roles.iter().any(holds)
    }
}

/// A principal, and the policies that say what it may read. A project with no policy is denied.
#[derive(Debug, Clone)]
pub struct Access {
    principal: String,
    policies: HashMap<String, Policy>,
    organization: Policy,
}

impl Access {
    /// Access for a principal such as `user:ana@example.com`, to no project so far.
    pub fn new(principal: &str) -> Result<Self> {
        match principal.split_once(':') {
            Some(("user" | "serviceAccount" | "principal", name)) if !name.is_empty() => Ok(Self {
                principal: principal.to_owned(),
                policies: HashMap::new(),
                organization: Policy::default(),
            }),
            _ => Err(Error::Invalid(format!(
                "expected a principal such as user:EMAIL or serviceAccount:EMAIL, found {principal:?}"
            ))),
        }
    }

    /// Adds a project's policy, to any that it has already.
    #[must_use]
    pub fn with_policy(mut self, project: &str, policy: Policy) -> Self {
        self.policies.entry(project.to_owned()).or_default().extend(policy);
        self
    }

    /// Adds the organization's policy. It opens the `_BY_ORGANIZATION` views, and no others.
    #[must_use]
    pub fn with_organization_policy(mut self, policy: Policy) -> Self {
        self.organization.extend(policy);
        self
    }

    /// Who is asking.
    pub fn principal(&self) -> &str {
        &self.principal
    }

    pub(super) fn permits(&self, need: &Need, project: Option<&str>) -> bool {
        let policy = match need.of_organization {
            true => Some(&self.organization),
            false => project.and_then(|project| self.policies.get(project)),
        };
        let (Some(policy), permission) = (policy, need.permission) else {
            return false;
        };
        policy.bindings.iter().any(|binding| {
            binding.condition.is_none()
                && binding.members.iter().any(|member| self.is(member))
                && policy.role_holds(&binding.role, permission)
        })
    }

    fn is(&self, member: &str) -> bool {
        match member {
            "allUsers" | "allAuthenticatedUsers" => true,
            // A federated subject is case-sensitive; an email address is not.
            _ if member.starts_with("principal:") => member == self.principal,
            _ => member.eq_ignore_ascii_case(&self.principal),
        }
    }
}
