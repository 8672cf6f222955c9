//! Finds a server's records by the name or id that a user has typed.

use anyhow::bail;
use reqwest::Method;
use serde::Serialize;
use serde_json::{Value, json};
use watchbill_client::Client;
use watchbill_entity::AnyId;

use super::{display_text, each, printable};

const LARGEST_PAGE: usize = 100;

/// Fetches up to `limit` items of a list under `/api/v1`.
pub async fn items(
    client: &Client,
    route: &str,
    filter: &impl Serialize,
    limit: usize,
) -> anyhow::Result<Vec<Value>> {
    let (mut items, mut after) = (Vec::new(), None::<String>);
    while items.len() < limit {
        let request = client.request(Method::GET, &["api", "v1", route]).query(filter);
        let request =
            request.query(&[("first", (limit - items.len()).min(LARGEST_PAGE))]).query(&[("after", after)]);
        let page: Value = watchbill_client::send(request).await?;
        items.extend(each(&page["items"]).cloned());
        let Some(next) = page["next"].as_str() else { break };
        after = Some(next.to_owned());
    }
    Ok(items)
}

/// Fetches every node of a connection. `field` is the connection with its arguments, among which must
/// be `after: $after`, and `declared` declares its other variables.
pub async fn nodes(
    client: &Client,
    (declared, field): (&str, &str),
    fields: &str,
    mut variables: Value,
) -> anyhow::Result<Vec<Value>> {
    let query = format!(
        "query($after: String {declared}) {{ page: {field} {{ pageInfo {{ hasNextPage endCursor }} nodes {{ {fields} }} }} }}"
    );
    let mut nodes = Vec::new();
    loop {
        let mut page = client.graphql(&query, variables.clone()).await?["page"].take();
        nodes.extend(each(&page["nodes"]).cloned());
        if page["pageInfo"]["hasNextPage"] != true {
            return Ok(nodes);
        }
        variables["after"] = page["pageInfo"]["endCursor"].take();
    }
}

/// Every node of a connection that needs no arguments.
pub async fn all(client: &Client, connection: &str, fields: &str) -> anyhow::Result<Vec<Value>> {
    nodes(client, ("", &format!("{connection}(after: $after)")), fields, json!({})).await
}

/// The one record whose `id` or `name_key` is `wanted`.
pub fn pick(records: Vec<Value>, kind: &str, name_key: &str, wanted: &str) -> anyhow::Result<Value> {
    let mut found =
        Vec::from_iter(records.into_iter().filter(|it| it["id"] == wanted || it[name_key] == wanted));
    let wanted = printable(wanted);
    match found.len() {
        0 => bail!("no {kind} has the name or id `{wanted}`"),
        1 => Ok(found.remove(0)),
        _ => {
            let ids = Vec::from_iter(found.iter().map(|it| display_text(&it["id"])));
            bail!("more than one {kind} is named `{wanted}`; give one of these ids: {}", ids.join(", "))
        }
    }
}

/// The `id` and `name` of an `agent` or a `policy`. A name may itself look like an id, so both are tried.
pub async fn named(client: &Client, kind: &str, wanted: &str) -> anyhow::Result<Value> {
    let ask = async |key: &str, key_type: &str| {
        let query = format!("query($wanted: {key_type}) {{ {kind}({key}: $wanted) {{ id name }} }}");
        anyhow::Ok(client.graphql(&query, json!({"wanted": wanted})).await?[kind].take())
    };
    if wanted.parse::<AnyId>().is_ok()
        && let Ok(found) = ask("id", "UUID!").await
    {
        return Ok(found);
    }
    ask("name", "String!").await
}

/// A supervisor's `id` and `name`. With no name, it is the token's own, or else the only root.
pub async fn supervisor(client: &Client, wanted: Option<&str>) -> anyhow::Result<Value> {
    let query = "query($name: String) { supervisorNamed(name: $name) { id name } }";
    Ok(client.graphql(query, json!({"name": wanted})).await?["supervisorNamed"].take())
}

/// The id of the supervisor that an optional flag names.
pub async fn optional_supervisor(client: &Client, wanted: Option<&str>) -> anyhow::Result<Option<String>> {
    match wanted {
        Some(_) => Ok(Some(display_text(&supervisor(client, wanted).await?["id"]))),
        None => Ok(None),
    }
}
