//! The IAM permissions that views need, and the predefined roles that hold them.

/// An IAM permission.
#[derive(Debug)]
pub(crate) struct Permission {
    pub name: &'static str,
    /// The predefined roles that hold it.
    roles: &'static [&'static [&'static str]],
}

impl Permission {
    pub(crate) fn is_held_by(&self, role: &str) -> bool {
        self.roles.iter().any(|roles| roles.contains(&role))
    }
}

const MANAGERS: &[&str] = &[
    "roles/bigquery.admin",
    "roles/bigquery.studioAdmin",
    "roles/bigquery.resourceAdmin",
    "roles/bigquery.resourceEditor",
    "roles/bigquery.resourceViewer",
    "roles/owner",
];
const USERS: &[&str] = &["roles/bigquery.user", "roles/editor", "roles/viewer"];

pub(super) static LIST_RESERVATIONS: Permission =
    Permission { name: "bigquery.reservations.list", roles: &[MANAGERS, USERS] };
pub(super) static LIST_COMMITMENTS: Permission =
    Permission { name: "bigquery.capacityCommitments.list", roles: &[MANAGERS, USERS] };
pub(super) static LIST_ASSIGNMENTS: Permission =
    Permission { name: "bigquery.reservationAssignments.list", roles: &[MANAGERS, USERS] };
pub(super) static LIST_OWN_JOBS: Permission =
    Permission { name: "bigquery.jobs.list", roles: &[MANAGERS, USERS] };
pub(super) static LIST_ALL_JOBS: Permission =
    Permission { name: "bigquery.jobs.listAll", roles: &[MANAGERS] };
pub(super) static LIST_LOG_ENTRIES: Permission = Permission {
    name: "logging.logEntries.list",
    roles: &[
        &["roles/logging.viewer", "roles/logging.privateLogViewer", "roles/logging.admin"],
        &["roles/owner", "roles/editor", "roles/viewer"],
    ],
};
