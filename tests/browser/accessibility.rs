//! Every page of the demo, in light and dark and on a phone. `SCREENSHOTS=FOLDER` keeps a picture of each.

use std::fs;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::driver::Browser;
use crate::support::*;

/// axe faults a link that only colour marks when the text beside it is the longer, which depends on the data. This always does.
const AUDIT: &str = "const done = arguments[0];
    const onlyColourMarks = link => {
        const [own, around] = [link, link.parentElement].map(each => getComputedStyle(each));
        return own.display === 'inline' && own.color !== around.color
            && ['textDecorationLine', 'fontWeight', 'fontSize'].every(key => own[key] === around[key])
            && link.innerText.trim() !== link.parentElement.innerText.trim();
    };
    axe.run({resultTypes: ['violations']}).then(({violations}) => {
        const serious = violations.filter(each => ['serious', 'critical'].includes(each.impact));
        const found = serious.map(each => `${each.id}: ${each.nodes[0].html.slice(0, 200)} ${each.nodes[0].failureSummary}`);
        const links = [...document.querySelectorAll('a[href]')].filter(onlyColourMarks);
        found.push(...links.slice(0, 1).map(link => `only colour marks ${link.outerHTML}`));
        const buttons = innerWidth > 760 ? [] : [...document.querySelectorAll('main .button')].filter(each => each.checkVisibility());
        const isAwkward = button => { const box = button.getBoundingClientRect(); return box.height < 44 || box.right > innerWidth };
        found.push(...buttons.filter(isAwkward).slice(0, 1).map(button => `too small, or off the edge: ${button.outerHTML}`));
        done(document.documentElement.scrollWidth > innerWidth ? [...found, 'it is wider than the screen'] : found);
    })";
const VIEWS: [(&str, &str, u32); 3] =
    [("light", "light", 1280), ("dark", "dark", 1280), ("phone", "light", 390)];

async fn audit(browser: &Browser, name: &str, findings: &mut Vec<String>) {
    browser.has_loaded().await;
    if browser.script("return !window.axe").await == true {
        browser.script(&fs::read_to_string(cached("js/node_modules/axe-core/axe.min.js")).unwrap()).await;
    }
    for (view, scheme, width) in VIEWS {
        browser.prefer(scheme).await;
        browser.resize(width, 900).await;
        let mut found = Value::Null;
        // The demo is live, and axe misjudges a row that is redrawn under it. A real finding stays.
        for _ in 0..3 {
            found = browser.client.execute_async(AUDIT, Vec::new()).await.unwrap();
            if found == json!([]) {
                break;
            }
        }
        findings.extend(
            found.as_array().unwrap().iter().map(|finding| format!("{name}, {view}: {}", text(finding))),
        );
        if let Ok(folder) = std::env::var("SCREENSHOTS") {
            browser
                .resize(
                    width,
                    browser
                        .script("return document.documentElement.scrollHeight")
                        .await
                        .as_u64()
                        .unwrap()
                        .min(1800) as u32,
                )
                .await;
            fs::write(format!("{folder}/{name}-{view}.png"), browser.client.screenshot().await.unwrap())
                .unwrap();
        }
    }
    browser.resize(1280, 900).await;
}

#[tokio::test]
async fn axe_finds_nothing_serious_on_any_page_and_each_fits_a_phone() {
    let mut demo = Program::start(watchbill().args(["demo", "--listen", "127.0.0.1:0"]).env("TMPDIR", "."));
    let printed = demo.wrote("stdout", "Ctrl-C").await;
    let (url, link) = printed.split_whitespace().find_map(|word| word.split_once("/sign-in#")).unwrap();
    let (browser, mut findings) = (Browser::open(url).await, Vec::new());
    for page in ["sign-in", "setup"] {
        browser.visit(&format!("/{page}")).await;
        audit(&browser, page, &mut findings).await;
    }
    browser.visit(&format!("/sign-in#{link}")).await;
    browser.sees("Live").await;
    let mut user = Api::new(url);
    user.cookie = Some(format!(
        "watchbill_session={}",
        browser.client.get_named_cookie("watchbill_session").await.unwrap().value()
    ));

    let mut pages = Vec::new();
    for path in "supervisors teams policies runs roadmaps tasks approvals alerts interventions".split(' ') {
        let list = if path == "alerts" { "alertGroups" } else { path };
        let first = async || {
            user.graphql(&format!("{{ {list} {{ nodes {{ id }} }} }}")).await[list]["nodes"]
                .get(0)
                .map(|node: &Value| text(&node["id"]))
        };
        pages.push((
            format!("one-of-{path}"),
            format!("/{path}/{}", eventually(&format!("the demo has {list}"), first).await),
        ));
    }
    let cause = user.graphql("{ interventions { nodes { eventAgent { name } eventNumber } } }").await["interventions"]["nodes"][0].take();
    let agent = format!("/agents/{}", text(&cause["eventAgent"]["name"]));
    pages.extend(
        [
            ("event", format!("{agent}/events/{}", cause["eventNumber"])),
            ("agent", agent),
            ("overview", "/".to_owned()),
        ]
        .map(|(name, path)| (name.to_owned(), path)),
    );
    let queue = "{ conversations(filter: {toReview: true}) { nodes { agentName name } } }";
    let riskiest = eventually("the demo has risks", async || {
        user.graphql(queue).await["conversations"]["nodes"].get(0).cloned()
    })
    .await;
    pages.extend([
        ("review".to_owned(), "/conversations?show=review".to_owned()),
        (
            "conversation".to_owned(),
            format!("/agents/{}/conversations/{}", text(&riskiest["agentName"]), text(&riskiest["name"])),
        ),
    ]);
    let plain = "conversations approvals alerts interventions fleet policies policies/new runs digest roadmaps tasks calls costs budgets connect admin";
    pages.extend(plain.split(' ').map(|path| (path.replace('/', "-"), format!("/{path}"))));
    for (page, sections) in [("runs", "agents tools"), ("admin", "tokens channels models prices audit data")]
    {
        pages.extend(
            sections
                .split(' ')
                .map(|section| (format!("{page}-{section}"), format!("/{page}?section={section}"))),
        );
    }
    for (name, path) in pages {
        browser.go(&path).await;
        audit(&browser, &name, &mut findings).await;
    }

    browser.press("Erase").await;
    audit(&browser, "dialog", &mut findings).await;
    browser.press("Cancel").await;
    browser.press("Find anything").await;
    browser.keys("re").await;
    browser.sees("large-refund").await;
    audit(&browser, "palette", &mut findings).await;
    demo.signal(Signal::SIGINT);
    demo.exit().await;
    assert!(findings.is_empty(), "{:#}", json!(findings));
    browser.close().await;
}

#[tokio::test]
async fn the_dashboard_is_served_compressed_and_is_cached() {
    let server = ServerProcess::on_sqlite().await;
    let page = server.anonymous().get("/").await;
    assert_says(&page.headers["content-security-policy"].to_str().unwrap(), "default-src 'none'");
    let html = text(&page.body);
    let files = std::collections::BTreeSet::from_iter(
        html.split(['"', '\''])
            .filter(|part| [".wasm", ".js", ".css"].iter().any(|kind| part.ends_with(kind))),
    );
    for file in &files {
        let response = server
            .anonymous()
            .request(reqwest::Method::GET, file)
            .header("accept-encoding", "gzip")
            .send()
            .await
            .unwrap();
        assert_says(&response.headers()["cache-control"].to_str().unwrap(), "immutable");
        assert_eq!(response.headers()["content-encoding"], "gzip");
    }
    assert!(files.iter().any(|file| file.ends_with(".wasm")), "{files:?}");
}
