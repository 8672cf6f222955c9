//! Finds the quotations of content in what is stored already. It notes each intervention's conversation, for
//! erasures, and marks the texts that policies may have filled from content, so that viewers cannot read them.

use sea_orm_migration::{prelude::*, sea_orm::DatabaseBackend};

const START: &str = "'\u{fdd0}'";
const END: &str = "'\u{fdd1}'";
const CONTENT: [&str; 4] = ["tool.args", "event.text", "event.data", "trajectory.suggestion"];

pub struct Quotes;

impl MigrationName for Quotes {
    fn name(&self) -> &str {
        "m0016_quotes"
    }
}

fn mentions_content(column: &str) -> String {
    format!("({})", CONTENT.map(|place| format!("{column} LIKE '%{place}%'")).join(" OR "))
}

fn mark(table: &str, column: &str, condition: &str) -> String {
    format!("UPDATE {table} SET {column} = {START} || {column} || {END} WHERE {condition}")
}

#[async_trait::async_trait]
impl MigrationTrait for Quotes {
    async fn up(&self, manager: &SchemaManager) -> Result<(), DbErr> {
        let body = match manager.get_database_backend() {
            // PostgreSQL reads no part of a document that holds a NUL. This keeps every escape valid.
            DatabaseBackend::Postgres => r"CAST(REPLACE(body, '\u0000', '\ufffd') AS json)",
            _ => "body",
        };
        let quoting = format!(
            "(SELECT policy_id FROM policy_versions WHERE source LIKE '%${{%' AND {})",
            mentions_content("source")
        );
        let by_them = format!("policy_id IN {quoting}");
        let their_interventions = format!("(SELECT id FROM interventions WHERE {by_them})");
        let statements = [
            format!(
                "UPDATE interventions SET conversation = (SELECT {body} ->> 'conversation' FROM events \
                 WHERE agent_id = event_agent_id AND number = event_number) WHERE event_number IS NOT NULL"
            ),
            mark("interventions", "reason", &by_them),
            mark("commands", "reason", &format!("intervention_id IN {their_interventions}")),
            mark("alerts", "summary", &by_them),
            mark(
                "alert_groups",
                "correlation_summary",
                &format!("id IN (SELECT group_id FROM alerts WHERE {by_them})"),
            ),
            mark(
                "approvals",
                "reason",
                &format!(
                    "subject_id IN {their_interventions} OR EXISTS \
                     (SELECT 1 FROM {quoting} quoting WHERE held_call LIKE '%' || quoting.policy_id || '%')"
                ),
            ),
            // Each line of evidence is a string in a list, and is marked to its end.
            format!(
                r#"UPDATE approvals SET evidence = '["' || {START} || REPLACE(SUBSTR(evidence, 3), '","', '","' || {START})
                   WHERE {}"#,
                mentions_content("evidence")
            ),
        ];
        for statement in statements {
            manager.get_connection().execute_unprepared(&statement).await?;
        }
        Ok(())
    }
}
