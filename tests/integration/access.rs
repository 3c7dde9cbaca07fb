//! IAM policies.

use serde_json::{Value, json};
use slotlog::views::RESERVATION_CHANGES;
use slotlog::{Access, Catalog, Policy};

use crate::support::{assert_contains, change, host, query, store_of, try_query, with};

const ANA: &str = "user:ana@example.com";

/// Projects `p` and `secret`, with a policy for `p` alone.
async fn catalog(policy: &str) -> Catalog {
    let row = change("r", "CREATE", "2026-01-01 00:00:00");
    let store = store_of(&[row.clone(), with(row, json!({"project_id": "secret"}))]).await;
    Catalog::new(&store)
        .with_access(Access::new(ANA).unwrap().with_policy("p", Policy::from_json(policy).unwrap()))
}

fn binding(role: &str, member: &str) -> Value {
    json!({"bindings": [{"role": role, "members": [member]}], "etag": "x", "version": 1})
}

async fn may_read(policy: impl ToString) -> bool {
    let context = host(&catalog(&policy.to_string()).await);
    try_query(&context, "SELECT count(*) FROM slotlog.reservation_changes WHERE project_id = 'p'")
        .await
        .is_ok()
}

#[tokio::test]
async fn only_roles_with_the_permission_grant_it() {
    for role in
        ["admin", "studioAdmin", "resourceAdmin", "resourceEditor", "resourceViewer", "user"]
    {
        assert!(may_read(binding(&format!("roles/bigquery.{role}"), ANA)).await, "{role}");
    }
    for role in ["jobUser", "studioUser", "dataViewer", "dataEditor", "dataOwner", "metadataViewer"]
    {
        assert!(!may_read(binding(&format!("roles/bigquery.{role}"), ANA)).await, "{role}");
    }
}

#[tokio::test]
async fn what_cannot_be_evaluated_grants_nothing() {
    for member in [
        "user:bo@example.com",
        "group:ana@example.com",
        "domain:example.com",
        "deleted:user:ana@example.com?uid=1",
    ] {
        assert!(!may_read(binding("roles/bigquery.admin", member)).await, "{member}");
    }
    let conditional = json!({"role": "roles/bigquery.admin", "members": [ANA], "condition": {"expression": "true"}});
    assert!(!may_read(json!({"bindings": [conditional]})).await);
}

#[tokio::test]
async fn a_custom_role_grants_what_it_lists() {
    let name = "projects/p/roles/watcher";
    let role = json!({"name": name, "includedPermissions": ["bigquery.reservations.list"]});
    assert!(may_read(format!("{}\n{role}", binding(name, ANA))).await);
    assert!(may_read(with(binding(name, ANA), json!({"roles": [role]}))).await);
    assert!(!may_read(binding(name, ANA)).await);
    for changed in [
        json!({"stage": "DISABLED"}),
        json!({"deleted": true}),
        json!({"includedPermissions": ["x"]}),
    ] {
        assert!(!may_read(format!("{}{}", binding(name, ANA), with(role.clone(), changed))).await);
    }
}

#[tokio::test]
async fn nothing_shows_or_names_a_project_that_is_not_permitted() {
    let catalog = catalog(&binding("roles/bigquery.user", ANA).to_string()).await;
    let context = host(&catalog);
    assert_eq!(
        query(&context, "SELECT count(*) FROM p.\"region-us\".reservation_changes").await,
        ["1"]
    );
    for filter in [
        "TRUE",
        "project_id IN ('p', 'secret')",
        "project_id = 'absent'",
        "CAST(project_id AS INT) = 1",
        "project_id = 'p' OR action = 'CREATE'",
    ] {
        let sql = format!("SELECT count(*) FROM slotlog.reservation_changes WHERE {filter}");
        let error = try_query(&context, &sql).await.unwrap_err().to_string();
        assert_contains(&error, "Access Denied");
        assert!(!error.contains("secret"), "{error}");
    }
    assert!(!context.catalog_names().contains(&"secret".to_owned()));
    assert_eq!(
        Vec::from_iter(catalog.status(10).await.unwrap().holdings.iter().map(|held| &held.project)),
        ["p"]
    );

    let refusal = async |project| {
        catalog
            .table(Some(project), Some("us"), "RESERVATION_CHANGES")
            .await
            .unwrap_err()
            .to_string()
    };
    assert_eq!(refusal("secret").await, refusal("absent").await);
    let table = context.read_table(catalog.archive(&RESERVATION_CHANGES)).unwrap();
    assert_contains(table.collect().await.unwrap_err(), "Access Denied");
}
