use reqwest::Method;
use serde_json::json;

use crate::support::{Engine, FromEngine, PASSWORD, Reply, Socket, TestServer, assert_has, text};

on_both_databases!(
    a_password_gives_a_cookie_until_sign_out,
    a_session_expires,
    guessing_is_slowed_for_each_account,
    guessing_is_slowed_for_each_address,
    a_cookie_is_refused_from_other_origins,
    the_setup_link_makes_one_admin_once,
    a_sign_in_link_works_once_and_expires,
    changing_a_user_ends_their_sessions,
    changing_a_password_keeps_only_this_session,
);

const ME: &str = "{ me { name role } }";

async fn a_password_gives_a_cookie_until_sign_out(engine: Engine) {
    let app =
        TestServer::configured(engine, |config| config.public_url = "https://watchbill.example".parse().ok())
            .await;
    app.user("Approver", "ADMIN").await;
    for (username, password) in [("approver", "wrong"), ("nobody", PASSWORD), ("a\0b", PASSWORD)] {
        app.anonymous()
            .post("session", json!({"username": username, "password": password}))
            .await
            .refuses(401, "username or password is wrong");
    }

    let reply =
        app.anonymous().post("session", json!({"username": " APPROVER ", "password": PASSWORD})).await;
    let cookie = reply.headers["set-cookie"].to_str().unwrap();
    assert!(["HttpOnly", "SameSite=Strict", "Secure"].iter().all(|flag| cookie.contains(flag)), "{cookie}");
    assert!(!reply.body.to_string().contains("argon2"));
    let user = app.with_cookie_from(reply);
    assert_eq!(user.graphql(ME).await["me"], json!({"name": "approver", "role": "ADMIN"}));

    let mut socket = Socket::connect(&user).await;
    user.delete("session").await.is(204);
    user.get("supervisors").await.refuses(401, "sign in again");
    assert_eq!(socket.next().await["code"], 4403);
}

async fn a_session_expires(app: TestServer) {
    app.user("viewer", "VIEWER").await;
    let user = app.sign_in("viewer").await;
    app.pass(7 * 24 * 3600 - 1).await;
    user.get("supervisors").await.is(200);
    app.pass(1).await;
    user.get("supervisors").await.is(401);
}

async fn guessing_is_slowed_for_each_account(app: TestServer) {
    app.user("target", "ADMIN").await;
    app.user("other", "ADMIN").await;
    let attempt = async |password: &str| {
        app.anonymous().post("session", json!({"username": "Target", "password": password})).await
    };
    for _ in 0..10 {
        attempt("a guess").await.is(401);
    }
    let limited = attempt(PASSWORD).await;
    assert_eq!(limited.headers["retry-after"], "31");
    limited.refuses(429, "too many sign-in attempts");
    app.sign_in("other").await;
    app.pass(30).await;
    attempt(PASSWORD).await.is(201);
}

async fn guessing_is_slowed_for_each_address(app: TestServer) {
    for guess in 0..50 {
        app.anonymous().post("session", json!({"link": guess.to_string()})).await.is(401);
    }
    app.anonymous().post("session", json!({"username": "anyone", "password": PASSWORD})).await.is(429);
}

async fn a_cookie_is_refused_from_other_origins(app: TestServer) {
    app.user("operator", "OPERATOR").await;
    let user = app.sign_in("operator").await;
    let before = app.feed_cursor().await;
    let foreign = [
        ("origin", "https://elsewhere.example"),
        ("origin", "http://127.0.0.1:1"),
        ("origin", "null"),
        ("sec-fetch-site", "same-site"),
        ("sec-fetch-site", "cross-site"),
    ];
    for (header, value) in foreign {
        let requests = [
            ("supervisors", json!({"name": "planted"})),
            (
                "/graphql",
                json!({"query": r#"mutation { createSupervisor(input: {name: "planted"}) { id } }"#}),
            ),
            ("session", json!({"username": "operator", "password": PASSWORD})),
        ];
        for (path, body) in requests {
            Reply::to(user.request(Method::POST, path).header(header, value).json(&body)).await.is(403);
        }
        let mut socket =
            Socket::open(&user, &[("cookie", user.cookie.as_ref().unwrap()), (header, value)]).await;
        assert_eq!(socket.init(None).await["code"], 4403, "{header}: {value}");
    }
    assert_eq!(app.feed_cursor().await, before);

    Reply::to(
        user.request(Method::POST, "supervisors").header("origin", &app.url).json(&json!({"name": "ours"})),
    )
    .await
    .is(201);
    Reply::to(app.request(Method::GET, "supervisors").header("origin", "https://elsewhere.example"))
        .await
        .is(200);
}

async fn the_setup_link_makes_one_admin_once(engine: Engine) {
    assert_eq!(TestServer::from_engine(engine).await.server.setup_link().await.unwrap(), None);

    let app = TestServer::configured(engine, |config| config.admin_token = None).await;
    app.get("supervisors").await.is(401);
    let secret = async || {
        app.server.setup_link().await.unwrap().map(|link| link.split_once("/setup#").unwrap().1.to_owned())
    };
    let (replaced, link) = (secret().await.unwrap(), secret().await.unwrap());
    let setup = async |link: &str, name: &str, password: &str| {
        app.anonymous().post("setup", json!({"link": link, "username": name, "password": password})).await
    };
    setup(&replaced, "first", PASSWORD).await.refuses(401, "has been used or has expired");
    setup(&link, "first", "short").await.refuses(400, "password must be 12");
    app.anonymous().post("session", json!({"link": link})).await.is(401);

    let (one, other) = tokio::join!(setup(&link, "first", PASSWORD), setup(&link, "second", PASSWORD));
    let (winner, loser) = if one.status == 201 { (one, other) } else { (other, one) };
    loser.is(401);
    assert_has(
        &app.with_cookie_from(winner).graphql("{ users { nodes { role } } }").await["users"],
        json!({"nodes": [{"role": "ADMIN"}]}),
    );
    assert_eq!(secret().await, None);
}

async fn a_sign_in_link_works_once_and_expires(app: TestServer) {
    let id = app.user("viewer", "VIEWER").await;
    let new_link = async || {
        let path = app.graphql(&format!(r#"mutation {{ createSignInLink(userId: "{id}") }}"#)).await;
        json!({"link": text(&path["createSignInLink"]).strip_prefix("/sign-in#").unwrap()})
    };
    let (used, left) = (new_link().await, new_link().await);
    let user = app.with_cookie_from(app.anonymous().post("session", used.clone()).await);
    assert_eq!(user.graphql(ME).await["me"]["name"], "viewer");
    app.anonymous().post("session", used).await.is(401);
    app.pass(24 * 3600).await;
    app.anonymous().post("session", left).await.is(401);
}

async fn changing_a_user_ends_their_sessions(app: TestServer) {
    let id = app.user("admin", "ADMIN").await;
    let update = |input: &str| format!(r#"mutation {{ updateUser(id: "{id}", input: {input}) {{ id }} }}"#);
    let user = app.sign_in("admin").await;
    user.graphql_error(&update("{role: VIEWER}"), "CONFLICT").await;

    let mut socket = Socket::connect(&user).await;
    app.graphql(&update("{role: VIEWER}")).await;
    assert_eq!(socket.next().await["code"], 4403);
    user.get("supervisors").await.is(401);
    assert_eq!(app.sign_in("admin").await.graphql(ME).await["me"]["role"], "VIEWER");

    app.graphql(&update("{disabled: true}")).await;
    app.anonymous().post("session", json!({"username": "admin", "password": PASSWORD})).await.is(401);
}

async fn changing_a_password_keeps_only_this_session(app: TestServer) {
    app.user("viewer", "VIEWER").await;
    let (here, elsewhere) = (app.sign_in("viewer").await, app.sign_in("viewer").await);
    let change = |current: &str| {
        format!(
            r#"mutation {{ changePassword(currentPassword: "{current}", newPassword: "a new long password") {{ id }} }}"#
        )
    };
    here.graphql_error(&change("wrong"), "VALIDATION_ERROR").await;
    here.graphql(&change(PASSWORD)).await;

    here.get("supervisors").await.is(200);
    elsewhere.get("supervisors").await.is(401);
    app.anonymous().post("session", json!({"username": "viewer", "password": PASSWORD})).await.is(401);
    app.anonymous()
        .post("session", json!({"username": "viewer", "password": "a new long password"}))
        .await
        .is(201);
}

#[tokio::test(flavor = "multi_thread")]
async fn guessing_keeps_nobody_out_from_elsewhere_and_only_a_trusted_proxy_names_the_address() {
    for (proxies, from_elsewhere) in [(vec!["127.0.0.0/8".parse().unwrap()], 201), (Vec::new(), 429)] {
        let engine = crate::support::Engine::Sqlite;
        let app = TestServer::configured(engine, |config| config.trusted_proxies = proxies).await;
        app.user("target", "ADMIN").await;
        let attempt = async |forwarded_for: &str, password: &str| {
            let request = app
                .anonymous()
                .request(reqwest::Method::POST, "session")
                .header("x-forwarded-for", forwarded_for);
            crate::support::Reply::to(request.json(&json!({"username": "target", "password": password})))
                .await
                .status
        };
        for guess in 0..10 {
            assert_eq!(attempt(&format!("198.51.100.{guess}, 192.0.2.1"), "a guess").await, 401);
        }
        assert_eq!(attempt("192.0.2.1", PASSWORD).await, 429);
        assert_eq!(attempt("192.0.2.2", PASSWORD).await, from_elsewhere);
    }
}
