use serde_json::json;

use crate::support::*;

on_both_databases!(text_stays_text_in_a_spreadsheet, an_export_has_every_page_of_what_is_filtered);

async fn column(api: &Api, file: &str, name: &str) -> Vec<String> {
    let response = api.request(reqwest::Method::GET, &format!("exports/{file}")).send().await.unwrap();
    assert_eq!(response.headers()["content-type"], "text/csv; charset=utf-8");
    let bytes = response.bytes().await.unwrap();
    let mut table = csv::Reader::from_reader(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap());
    let place = table.headers().unwrap().iter().position(|heading| heading == name).unwrap();
    table.records().map(|record| record.unwrap()[place].to_owned()).collect()
}

async fn text_stays_text_in_a_spreadsheet(app: TestServer) {
    app.root_over("worker").await;
    let guarded = ["=1+1", "+1", "-2", "@SUM(A1)", "＝1", "007", "1234567890123e45", "'quoted"];
    let plain = ["a,b;\"c\"\r\n=d", "日本語", "nan", "x=1"];
    for reason in guarded.iter().chain(&plain) {
        app.create(
            "interventions",
            json!({"intervention_type": "AGENT_RESTART", "target_id": "worker", "reason": reason}),
        )
        .await;
    }
    let expected =
        Vec::from_iter(guarded.map(|text| format!("'{text}")).into_iter().chain(plain.map(str::to_owned)));
    assert_eq!(
        column(&app, "interventions.csv?oldest_first=true&status=PENDING,FAILED", "reason").await,
        expected
    );
    assert_eq!(column(&app, "approvals.csv?status=PENDING", "summary").await, vec!["Restart worker"; 12]);
    assert_eq!(column(&app, "interventions.csv?status=FAILED", "reason").await, [""; 0]);
    app.get("exports/interventions.csv?status=ASLEEP").await.refuses(400, "unknown variant `ASLEEP`");
    let later = app.clock.now() + std::time::Duration::from_secs(1);
    for list in ["approvals", "interventions"] {
        assert_eq!(column(&app, &format!("{list}.csv?to={later}"), "id").await.len(), 12);
        assert_eq!(column(&app, &format!("{list}.csv?from={later}"), "id").await, [""; 0]);
    }
    app.get(&format!("exports/agents.csv?from={later}")).await.refuses(400, "from is no parameter");
    app.get("approvals?status=PENDING&first=1&kind=CALL").await.refuses(400, "kind is no parameter");
    app.get("exports/secrets.csv").await.refuses(404, "agents.csv");
}

async fn an_export_has_every_page_of_what_is_filtered(engine: Engine) {
    let app = TestServer::configured(engine, |config| config.limits.page_size = 2).await;
    app.report(["a1", "a2", "a3", "a4", "a5", "b"].map(|name| alert(name, "slow", "ERROR")).to_vec().into())
        .await;
    assert_eq!(column(&app, "agents.csv?search=A", "name").await, ["a1", "a2", "a3", "a4", "a5"]);
    assert_eq!(column(&app, "agents.csv", "event_count").await, ["1"; 6]);
    assert_eq!(column(&app, "alerts.csv?resolved=false", "severity").await, ["ERROR"; 6]);
    let head: usize = app.feed_cursor().await.parse().unwrap();
    assert_eq!(
        column(&app, "audit.csv?oldest_first=true", "seq").await,
        Vec::from_iter((1..=head).map(|seq| seq.to_string()))
    );
    assert_eq!(column(&app, "audit.csv?topic=SUPERVISOR", "action").await, ["started", "created"]);
}
