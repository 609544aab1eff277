//! Headless Chromium, driven through ChromeDriver.

use std::fs;
use std::path::Path;
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{Api, Process, free_port, program, wait_for};

/// The sandbox needs user namespaces, which root and containers lack. Only our own pages are opened.
const FLAGS: &str = "--headless --no-sandbox --disable-gpu --disable-quic --no-first-run --no-proxy-server \
    --disable-background-networking --disable-component-update --disable-sync --disable-dev-shm-usage --hide-scrollbars";

pub struct Browser {
    session: Api,
    _driver: Process,
    _folder: TempDir,
}

impl Browser {
    pub fn start() -> Self {
        let (folder, port) = (TempDir::new().unwrap(), free_port());
        let mut command = Command::new(program("chromedriver"));
        let mut driver = Process::spawn(command.arg(format!("--port={port}")), &folder.path().join("log"));
        let url = format!("http://127.0.0.1:{port}");
        let api = Api::new(&url, "");
        driver.wait_until("ChromeDriver", || api.read("/status").is_ok());

        let profile = format!("--user-data-dir={}", folder.path().join("profile").display());
        let flags: Vec<&str> = FLAGS.split_whitespace().chain([&*profile]).collect();
        let options = json!({
            "goog:chromeOptions": {"binary": program("chromium"), "args": flags},
            "goog:loggingPrefs": {"browser": "ALL"},
        });
        let capabilities = json!({"capabilities": {"alwaysMatch": options}});
        let started = api.call("POST", "/session", "application/json", &capabilities).ok();
        Self {
            session: Api::new(
                &format!("{url}/session/{}", started["value"]["sessionId"].as_str().unwrap()),
                "",
            ),
            _driver: driver,
            _folder: folder,
        }
    }

    #[track_caller]
    fn post(&self, path: &str, body: Value) -> Value {
        self.session.call("POST", path, "application/json", &body).ok()["value"].take()
    }

    /// Sends a command of the DevTools protocol.
    fn devtools(&self, command: &str, parameters: Value) -> Value {
        self.post("/goog/cdp/execute", json!({"cmd": command, "params": parameters}))
    }

    pub fn open(&self, url: &str) {
        self.post("/url", json!({"url": url}));
    }

    /// The value of a JavaScript expression.
    #[track_caller]
    pub fn evaluate(&self, expression: &str) -> Value {
        self.post(
            "/execute/sync",
            json!({"script": format!("return {expression}"), "args": []}),
        )
    }

    /// Waits until the page shows `words`, and returns all that it shows.
    #[track_caller]
    pub fn until_shown(&self, words: &str) -> String {
        wait_for(&format!("the page to show {words:?}"), || {
            let text = self.evaluate("document.body.innerText");
            text.as_str().filter(|text| text.contains(words)).map(String::from)
        })
    }

    /// The cells of the table with the accessible name `name`, row by row.
    pub fn table(&self, name: &str) -> Vec<Vec<String>> {
        let rows = format!("[...document.querySelectorAll('section > [aria-label={name:?}] tbody tr')]");
        serde_json::from_value(self.evaluate(&format!(
            "{rows}.map(row => [...row.cells].map(cell => cell.innerText))"
        )))
        .unwrap()
    }

    /// Presses a key, such as `\u{e004}` for Tab.
    pub fn press(&self, key: char) {
        let strokes = ["keyDown", "keyUp"].map(|stroke| json!({"type": stroke, "value": key}));
        self.post(
            "/actions",
            json!({"actions": [{"type": "key", "id": "keys", "actions": strokes}]}),
        );
    }

    /// `scheme` is `light` or `dark`.
    pub fn set_screen(&self, width: u32, scheme: &str) {
        let screen = json!({"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": false});
        self.devtools("Emulation.setDeviceMetricsOverride", screen);
        let features = json!([{"name": "prefers-color-scheme", "value": scheme}]);
        self.devtools("Emulation.setEmulatedMedia", json!({"features": features}));
    }

    /// Writes a PNG of the whole page.
    pub fn save_picture(&self, path: &Path) {
        let clip =
            self.evaluate("{x: 0, y: 0, scale: 1, width: innerWidth, height: document.documentElement.scrollHeight}");
        let picture = self.devtools(
            "Page.captureScreenshot",
            json!({"captureBeyondViewport": true, "clip": clip}),
        );
        fs::write(path, BASE64_STANDARD.decode(picture["data"].as_str().unwrap()).unwrap()).unwrap();
    }

    /// What the console has got since the last call, such as a breach of the Content-Security-Policy.
    pub fn console(&self) -> Value {
        self.post("/se/log", json!({"type": "browser"}))
    }
}

impl Drop for Browser {
    /// Chromium would outlive a driver that is killed.
    fn drop(&mut self) {
        self.session.call("DELETE", "", "application/json", &json!({}));
    }
}
