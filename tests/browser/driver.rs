//! Real Chromium, driven the way a person would: by labels and by what is on screen.

use std::{process::Command, time::Duration};

use fantoccini::{Client, ClientBuilder, Locator, elements::Element};
use hyper_util::client::legacy::connect::HttpConnector;
use serde_json::{Value, json};

use crate::support::{Api, PASSWORD, PATIENCE, Program, eventually, free_port, text};

pub struct Browser {
    pub client: Client,
    driver: Api,
    site: String,
    _chromedriver: Program,
}

impl Browser {
    pub async fn open(site: &str) -> Self {
        let port = free_port();
        let mut command = Command::new("chromedriver");
        // Chromium's scratch files then go when the folder does.
        let chromedriver = Program::start(command.arg(format!("--port={port}")).env("TMPDIR", "."));
        chromedriver.wrote("stdout", "started successfully").await;

        let flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
                     --disable-component-update --disable-sync --disable-dev-shm-usage --window-size=1280,900";
        let mut arguments: Vec<String> = flags.split_whitespace().map(str::to_owned).collect();
        arguments.push(format!("--user-data-dir={}/profile", chromedriver.folder.path().display()));
        arguments.extend(nix::unistd::geteuid().is_root().then(|| "--no-sandbox".to_owned()));
        let capabilities =
            json!({"goog:chromeOptions": {"args": arguments}, "goog:loggingPrefs": {"browser": "SEVERE"}});
        let driver = Api::new(&format!("http://127.0.0.1:{port}"));
        let client = ClientBuilder::new(HttpConnector::new())
            .capabilities(capabilities.as_object().unwrap().clone())
            .connect(&driver.url)
            .await
            .unwrap();
        Self { client, driver, site: site.to_owned(), _chromedriver: chromedriver }
    }

    /// Opens `path` as a new user of `role`, by way of the sign-in page.
    pub async fn signed_in(admin: &Api, role: &str, path: &str) -> Self {
        admin.user(&role.to_lowercase(), role).await;
        Self::signed_in_as(admin, &role.to_lowercase(), path).await
    }

    pub async fn signed_in_as(server: &Api, username: &str, path: &str) -> Self {
        let browser = Self::open(&server.url).await;
        browser.visit(path).await;
        browser.fill("Username", username).await;
        browser.fill("Password", PASSWORD).await;
        browser.press("Sign in").await;
        browser.sees("Live").await;
        browser
    }

    pub async fn visit(&self, path: &str) {
        self.client.goto(&format!("{}{path}", self.site)).await.unwrap();
    }

    pub async fn script(&self, script: &str) -> Value {
        self.client.execute(script, Vec::new()).await.unwrap()
    }

    pub async fn page_text(&self) -> String {
        self.client
            .execute("return document.body.innerText", Vec::new())
            .await
            .map(|body| text(&body))
            .unwrap_or_default()
    }

    /// On giving up, it says what the page showed.
    async fn wait_until<T>(&self, what: &str, look: impl AsyncFnMut() -> Option<T>) -> T {
        match tokio::time::timeout(PATIENCE - Duration::from_secs(1), eventually(what, look)).await {
            Ok(found) => found,
            Err(_) => panic!(
                "gave up waiting until {what}, at {:?}:\n{}\n{:#?}",
                self.client.current_url().await.map(String::from),
                self.page_text().await,
                self.faults().await
            ),
        }
    }

    pub async fn sees(&self, words: &str) {
        self.wait_until(&format!("`{words}` is shown"), async || {
            self.page_text().await.contains(words).then_some(())
        })
        .await;
    }

    pub async fn no_longer_sees(&self, words: &str) {
        self.wait_until(&format!("`{words}` is gone"), async || {
            (!self.page_text().await.contains(words)).then_some(())
        })
        .await;
    }

    pub async fn find(&self, path: &str) -> Element {
        self.wait_until(&format!("the page has {path}"), async || {
            self.client.find(Locator::XPath(path)).await.ok()
        })
        .await
    }

    /// Clicks the last button or link whose text starts with `label`; a dialog's comes after the page's.
    pub async fn press(&self, label: &str) {
        let path = format!(
            "(//button|//a)[starts-with(normalize-space(), '{label}') and not(@aria-disabled)][last()]"
        );
        self.click(&path).await;
    }

    /// A page that is still taking in answers moves under the pointer. So this aims only at what
    /// has held still for a moment, and tries again if the click has not reached it all the same.
    pub async fn click(&self, path: &str) {
        let aim = "const [target, done] = arguments, place = () => JSON.stringify(target.getBoundingClientRect()), before = place();
            window.clickMissed = true;
            target.addEventListener('click', () => window.clickMissed = false, {once: true});
            setTimeout(() => done(place() === before), 50)";
        self.wait_until(&format!("{path} can be clicked"), async || {
            let target = self.client.find(Locator::XPath(path)).await.ok()?;
            self.client.execute_async(aim, vec![json!(target)]).await.ok().filter(|still| still == true)?;
            target.click().await.ok()?;
            let missed = self.client.execute("return window.clickMissed", Vec::new()).await;
            (!missed.is_ok_and(|missed| missed == true)).then_some(())
        })
        .await;
    }

    pub async fn control(&self, label: &str) -> Element {
        self.find(&format!("//label[starts-with(span, '{label}')]/*[2] | //*[@aria-label='{label}']")).await
    }

    pub async fn fill(&self, label: &str, value: &str) {
        let control = self.control(label).await;
        control.clear().await.unwrap();
        control.send_keys(value).await.unwrap();
    }

    /// Waits for the option too, since lists are fetched after their form is shown.
    pub async fn choose(&self, label: &str, value: &str) {
        self.wait_until(&format!("`{label}` offers {value}"), async || {
            self.control(label).await.select_by_value(value).await.ok()
        })
        .await;
    }

    /// Opens a dialog, fills it in, submits it and waits for it to close.
    pub async fn submit(&self, opener: &str, fields: &[(&str, &str)], choices: &[(&str, &str)]) {
        self.press(opener).await;
        for (label, value) in fields {
            self.fill(label, value).await;
        }
        for (label, value) in choices {
            self.choose(label, value).await;
        }
        self.confirm().await;
    }

    /// Submits the open dialog and waits for it to close.
    pub async fn confirm(&self) {
        self.click("//dialog//button[@type='submit']").await;
        self.find("//main[not(.//dialog)]").await;
    }

    /// The error that stands beside the field with this label.
    pub async fn error_at(&self, label: &str) -> String {
        self.find(&format!("//label[span='{label}']/*[@role='alert']")).await.text().await.unwrap()
    }

    /// Types wherever the focus is.
    pub async fn keys(&self, keys: &str) {
        self.client.active_element().await.unwrap().send_keys(keys).await.unwrap();
    }

    /// Waits until the element with the focus has this in its label or text.
    pub async fn is_on(&self, words: &str) {
        let focused = "const it = document.activeElement; return it.getAttribute('aria-label') ?? (it.children.length ? '' : it.textContent)";
        self.wait_until(&format!("the focus is on `{words}`"), async || {
            text(&self.script(focused).await).contains(words).then_some(())
        })
        .await;
    }

    pub async fn has_loaded(&self) {
        let is_done =
            "return !!document.querySelector('h1')?.textContent && !document.querySelector('.loading')";
        self.wait_until("the page has loaded", async || (self.script(is_done).await == true).then_some(()))
            .await;
    }

    /// Follows a link within the dashboard, which is much quicker than loading it again.
    pub async fn go(&self, path: &str) {
        let follow = "const link = document.createElement('a'); link.href = arguments[0]; document.body.append(link); link.click(); link.remove()";
        self.client.execute(follow, vec![json!(path)]).await.unwrap();
    }

    async fn devtools(&self, command: &str, params: Value) {
        let session = self.client.session_id().await.unwrap().unwrap();
        self.driver
            .post(&format!("/session/{session}/goog/cdp/execute"), json!({"cmd": command, "params": params}))
            .await
            .is(200);
    }

    pub async fn prefer(&self, scheme: &str) {
        self.devtools(
            "Emulation.setEmulatedMedia",
            json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]}),
        )
        .await;
    }

    pub async fn resize(&self, width: u32, height: u32) {
        self.devtools(
            "Emulation.setDeviceMetricsOverride",
            json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false}),
        )
        .await;
    }

    /// Keeps a picture of the page, if `SCREENSHOTS` names a folder.
    pub async fn picture(&self, name: &str) {
        if let Ok(folder) = std::env::var("SCREENSHOTS") {
            std::fs::write(format!("{folder}/{name}.png"), self.client.screenshot().await.unwrap()).unwrap();
        }
    }

    pub async fn close(self) {
        let faults = self.faults().await;
        assert!(faults.is_empty(), "the console has errors: {faults:#?}");
        self.client.close().await.unwrap();
    }

    /// Panics, script errors and breaches of the content policy. Refused requests are not faults:
    /// the browser logs each, and the tests cause them on purpose.
    async fn faults(&self) -> Vec<Value> {
        let session = self.client.session_id().await.unwrap().unwrap();
        let log =
            self.driver.post(&format!("/session/{session}/se/log"), json!({"type": "browser"})).await.is(200);
        let is_expected = |entry: &&Value| {
            entry["source"] == "network" && !text(&entry["message"]).contains("status of 404")
        };
        log["value"].as_array().unwrap().iter().filter(|entry| !is_expected(entry)).cloned().collect()
    }
}
