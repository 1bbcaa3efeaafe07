use std::{
    io::{BufRead, BufReader, Write},
    process::{Child, ChildStdout, Command, Stdio},
};

use fairlead_testkit::{Scratch, eventually_within};
use serde_json::{Value, json};

/// Headless Chromium, driven over a pipe. It exits when the pipe closes. The methods work on the newest tab.
pub struct Browser {
    child: Child,
    replies: BufReader<ChildStdout>,
    session: Option<Value>,
    calls: u64,
    _profile: Scratch,
}

impl Browser {
    /// Skips the test and returns `None` if Chromium is not installed.
    pub fn open(url: &str) -> Option<Self> {
        let path = std::env::var_os("PATH").unwrap();
        let mut programs = ["chromium", "google-chrome"]
            .into_iter()
            .flat_map(|name| std::env::split_paths(&path).map(move |directory| directory.join(name)));
        let Some(program) = programs.find(|program| program.exists()) else {
            return super::skip("chromium is not on PATH");
        };
        let profile = Scratch::new().unwrap();
        let mut command = Command::new("sh");
        command.args(["-c", r#"exec "$@" 3<&0 4>&1 >/dev/null 2>&1"#, "sh"]).arg(program);
        command.args([
            "--headless",
            "--remote-debugging-pipe",
            "--disable-gpu",
            "--disable-quic",
            "--no-first-run",
            "--no-proxy-server",
        ]);
        command.args([
            "--disable-background-networking",
            "--disable-component-update",
            "--disable-sync",
            "--window-size=1280,900",
        ]);
        command.arg("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1");
        command.arg(format!("--user-data-dir={}", profile.path("profile").display()));
        command.args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let replies = BufReader::new(child.stdout.take().unwrap());
        let mut browser = Self { child, replies, session: None, calls: 0, _profile: profile };
        browser.open_tab(url);
        Some(browser)
    }

    pub fn open_tab(&mut self, url: &str) {
        self.session = None;
        let tab = self.call("Target.createTarget", json!({ "url": url }));
        let attached =
            self.call("Target.attachToTarget", json!({ "targetId": tab["targetId"], "flatten": true }));
        self.session = Some(attached["sessionId"].clone());
    }

    pub fn call(&mut self, method: &str, params: Value) -> Value {
        self.calls += 1;
        let mut call = json!({ "id": self.calls, "method": method, "params": params });
        if let Some(session) = &self.session {
            call["sessionId"] = session.clone();
        }
        write!(self.child.stdin.as_mut().unwrap(), "{call}\0").unwrap();
        let mut replies = (&mut self.replies)
            .split(0)
            .map(|reply| serde_json::from_slice::<Value>(&reply.unwrap()).unwrap());
        replies.find(|reply| reply["id"] == self.calls).unwrap()["result"].take()
    }

    /// The script's value, or null if it throws.
    pub fn evaluate(&mut self, script: &str) -> Value {
        let params = json!({ "expression": script, "returnByValue": true, "awaitPromise": true });
        let mut reply = self.call("Runtime.evaluate", params);
        if reply["exceptionDetails"].is_null() { reply["result"]["value"].take() } else { Value::Null }
    }

    pub fn text(&mut self) -> String {
        self.evaluate("document.body.innerText").as_str().unwrap_or_default().to_owned()
    }

    /// Waits until the script gives `true`.
    pub async fn wait_until(&mut self, script: &str) {
        let check = async || if self.evaluate(script) == true { Ok(()) } else { Err(self.text()) };
        eventually_within(super::WAIT_LIMIT, script, check).await;
    }

    /// Waits until the page shows `text`.
    pub async fn wait_for_text(&mut self, text: &str) {
        self.wait_until(&format!("document.body.innerText.includes({})", json!(text))).await;
    }

    /// Waits for a link or a button whose text starts with `text`, and clicks it.
    pub async fn click(&mut self, text: &str) {
        let controls =
            "[...(document.querySelector('dialog[open]') ?? document).querySelectorAll('a, button:enabled')]";
        self.wait_until(&format!(
            "({controls}.find(one => one.textContent.startsWith({})).click(), true)",
            json!(text)
        ))
        .await;
    }

    /// Replaces the text of a field, as a person would.
    pub async fn fill(&mut self, selector: &str, text: &str) {
        let field = format!("document.querySelector({})", json!(selector));
        self.wait_until(&format!("({field}.focus(), {field}.select(), true)")).await;
        self.call("Input.insertText", json!({ "text": text }));
    }

    /// Presses Tab, Enter or Escape.
    pub fn press(&mut self, key: &str) {
        let (code, text) = match key {
            "Tab" => (9, ""),
            "Enter" => (13, "\r"),
            _ => (27, ""),
        };
        for type_ in ["keyDown", "keyUp"] {
            self.call(
                "Input.dispatchKeyEvent",
                json!({ "type": type_, "key": key, "windowsVirtualKeyCode": code, "text": text }),
            );
        }
    }

    pub fn set_width(&mut self, width: u32) {
        let metrics = json!({ "width": width, "height": 844, "deviceScaleFactor": 1, "mobile": false });
        self.call("Emulation.setDeviceMetricsOverride", metrics);
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = self.child.wait();
    }
}
