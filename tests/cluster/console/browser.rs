//! Drives headless Chromium, through chromedriver.

use std::net::SocketAddr;

use serde_json::{Value, json};
use tokio::net::TcpStream;

use super::visitor::exchange;
use crate::harness::*;

pub(super) const ENTER: &str = "\u{e007}";
pub(super) const ESCAPE: &str = "\u{e00c}";

/// The sandbox ends its processes.
pub(crate) struct Browser {
    address: SocketAddr,
    session: String,
    _driver: Process,
}

impl Browser {
    pub(crate) async fn start(sandbox: &Sandbox) -> Self {
        let address = Site::Loopback.listen_address(0);
        let mut command = sandbox.command("setpriv");
        if rustix::process::geteuid().is_root() {
            // Chromium would raise its threads' priority, and starve the servers of this test and others.
            command.arg("--bounding-set=-sys_nice");
        }
        command.arg("chromedriver");
        command
            .arg(format!("--port={}", address.port()))
            .env("TMPDIR", sandbox.path(""));
        let driver = Process::spawn(sandbox, Site::Loopback, "chromedriver", command);
        until("chromedriver listens", async || {
            TcpStream::connect(address).await.is_ok()
        })
        .await;
        let mut browser = Self {
            address,
            session: String::new(),
            _driver: driver,
        };
        let flags = [
            "--headless",
            // Chromium has no sandbox for root.
            "--no-sandbox",
            "--disable-gpu",
            "--disable-dev-shm-usage",
            "--window-size=1400,1000",
            "--host-resolver-rules=MAP *.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        ];
        let wanted = json!({
            "acceptInsecureCerts": true,
            "goog:chromeOptions": {"args": flags},
            "goog:loggingPrefs": {"browser": "ALL"},
        });
        let session = browser
            .command("", json!({"capabilities": {"alwaysMatch": wanted}}))
            .await
            .unwrap();
        browser.session = format!("/{}", session["sessionId"].as_str().unwrap());
        browser
    }

    async fn command(&self, path: &str, body: Value) -> Result<Value, String> {
        let stream = TcpStream::connect(self.address).await.unwrap();
        let start = format!("POST /session{}{path}", self.session);
        let answer = exchange(stream, &start, "", &body.to_string()).await;
        let value = serde_json::from_str::<Value>(&answer.body).unwrap()["value"].take();
        if answer.code == 200 {
            Ok(value)
        } else {
            Err(value["message"].to_string())
        }
    }

    pub(crate) async fn open(&self, url: &str) {
        self.command("/url", json!({"url": url})).await.unwrap();
    }

    /// Null while a page is loading.
    pub(crate) async fn evaluate(&self, expression: &str) -> Value {
        let script = json!({"script": format!("return {expression}"), "args": []});
        self.command("/execute/sync", script).await.unwrap_or_default()
    }

    pub(crate) async fn holds(&self, expression: &str) {
        let shown = std::cell::RefCell::new(Value::Null);
        until(expression, async || {
            let holds = self
                .evaluate(&format!("document.readyState === 'complete' && ({expression})"))
                .await
                == true;
            // For the report of a failure.
            let text = if holds {
                Value::Null
            } else {
                self.evaluate("document.body.innerText").await
            };
            if shown.replace(text.clone()) != text && !holds {
                println!("the page shows {text}");
            }
            holds
        })
        .await;
    }

    /// Waits until a visible match has this text.
    pub(crate) async fn shows(&self, selector: &str, text: &str) {
        let selector = json!(selector);
        let text = json!(text);
        let test = format!("it => it.checkVisibility() && it.innerText.includes({text})");
        self.holds(&format!("[...document.querySelectorAll({selector})].some({test})"))
            .await;
    }

    pub(super) async fn count(&self, selector: &str) -> Value {
        self.evaluate(&format!("document.querySelectorAll({}).length", json!(selector)))
            .await
    }

    pub(crate) async fn click(&self, selector: &str) {
        self.shows(selector, "").await;
        let found = self
            .command("/element", json!({"using": "css selector", "value": selector}))
            .await
            .unwrap();
        let id = found.as_object().unwrap().values().next().unwrap().as_str().unwrap();
        self.command(&format!("/element/{id}/click"), json!({})).await.unwrap();
    }

    /// Opens the dialog of the button whose id starts so, and agrees.
    pub(crate) async fn confirm(&self, id: &str) {
        self.click(&format!("[id^=ask-{id}]")).await;
        self.click(":popover-open .primary").await;
    }

    /// Pastes over what the field holds.
    pub(super) async fn fill(&self, selector: &str, text: &str) {
        self.click(selector).await;
        self.evaluate("document.activeElement.select()").await;
        self.order("Input.insertText", json!({"text": text})).await;
    }

    /// Types into whatever has the focus.
    pub(super) async fn press(&self, keys: &str) {
        let strokes = keys
            .chars()
            .flat_map(|key| ["keyDown", "keyUp"].map(|it| json!({"type": it, "value": key})));
        let keyboard = json!({"type": "key", "id": "keyboard", "actions": Vec::from_iter(strokes)});
        self.command("/actions", json!({"actions": [keyboard]})).await.unwrap();
    }

    pub(super) async fn prefer(&self, scheme: &str) {
        let params = json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]});
        self.order("Emulation.setEmulatedMedia", params).await;
    }

    /// A command of Chromium's own protocol, for what WebDriver lacks.
    async fn order(&self, name: &str, params: Value) {
        self.command("/goog/cdp/execute", json!({"cmd": name, "params": params}))
            .await
            .unwrap();
    }

    /// Scripts' errors and breaches of the content security policy, since the last call.
    pub(crate) async fn complaints(&self) -> Vec<Value> {
        let Ok(Value::Array(mut entries)) = self.command("/se/log", json!({"type": "browser"})).await else {
            panic!("the browser has no log")
        };
        entries.retain(|entry| entry["level"] == "SEVERE" && entry["source"] != "network");
        entries
    }
}
