//! The proxy variables. The names end in `.invalid`, so only the test's own proxy can reach them.

use serde_json::json;
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::support::*;

#[tokio::test]
async fn models_channels_and_sign_in_go_through_the_proxy_unless_they_are_exempt() {
    let (plain, local) = (Receiver::start().await, Receiver::start().await);
    let tunnel = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (port, folder) = (free_port(), tempfile::tempdir().unwrap());
    let config = folder.path().join("watchbill.toml");
    let oidc =
        "[oidc]\nissuer = 'https://login.invalid'\nclient_id = 'c'\nroles = [{group = 'g', role = 'ADMIN'}]";
    let database = format!("sqlite://{}/db", folder.path().display());
    std::fs::write(&config, format!("listen = '127.0.0.1:{port}'\ndatabase = '{database}'\n{oidc}")).unwrap();
    let program = Program::start(watchbill().args(["serve", "--config"]).arg(config).envs([
        ("HTTP_PROXY", &*plain.url),
        ("HTTPS_PROXY", &format!("http://{}", tunnel.local_addr().unwrap())),
        ("NO_PROXY", ".inside.invalid"),
        ("WATCHBILL_ADMIN_TOKEN", ADMIN_TOKEN),
        ("WATCHBILL_SECRET_SIGNING", SIGNING_SECRET),
    ]));
    program.wrote("stdout", "Watchbill is running").await;
    let admin = Api::new(&format!("http://127.0.0.1:{port}")).with_token(ADMIN_TOKEN);
    let check = async |url: &str| {
        admin.add_model(url, json!({})).await;
        admin.graphql(r#"mutation { checkModel(name: "scripted") { ok } }"#).await
    };
    let tunnelled =
        async || BufReader::new(tunnel.accept().await.unwrap().0).lines().next_line().await.unwrap().unwrap();

    assert_eq!(
        tokio::join!(check("https://model.invalid/v1"), tunnelled()).1,
        "CONNECT model.invalid:443 HTTP/1.1"
    );
    assert_eq!(tokio::join!(admin.get("oidc/start"), tunnelled()).1, "CONNECT login.invalid:443 HTTP/1.1");
    let root = admin.supervisor("root", None).await;
    let channel = admin
        .create(
            &format!("supervisors/{root}/channels"),
            plain.channel(json!({"url": "http://hooks.invalid/"})),
        )
        .await;
    assert!(admin.post(&format!("channels/{channel}/test"), json!({})).await.status < 300);
    plain.has_got(1).await;
    assert_eq!(plain.take()[0].header("host"), "hooks.invalid");

    check("http://model.inside.invalid/v1").await;
    check(&local.url).await;
    assert_eq!((plain.count(), local.count()), (0, 1));
}
