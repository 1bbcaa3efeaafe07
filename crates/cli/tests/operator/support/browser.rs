use std::{
    io::{BufRead, BufReader, Write},
    process::{Child, ChildStdout, Command, Stdio},
};

use fairlead_testkit::{Scratch, eventually};
use serde_json::{Value, json};

/// One tab of headless Chromium, driven over a pipe, with whose end the browser exits.
pub struct Browser {
    child: Child,
    replies: BufReader<ChildStdout>,
    session: Option<Value>,
    calls: u64,
    _profile: Scratch,
}

impl Browser {
    /// `None`, after saying so, on a machine that has none.
    pub fn open(url: &str) -> Option<Self> {
        let path = std::env::var_os("PATH").unwrap();
        let mut programs = ["chromium", "google-chrome"]
            .into_iter()
            .flat_map(|name| std::env::split_paths(&path).map(move |directory| directory.join(name)));
        let Some(program) = programs.find(|program| program.exists()) else {
            assert!(std::env::var_os("CI").is_none(), "chromium is not on PATH");
            let _ = writeln!(std::io::stderr(), "SKIPPED the dashboard's test: chromium is not on PATH");
            return None;
        };
        let (profile, mut command) = (Scratch::new().unwrap(), Command::new("sh"));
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
        let tab = browser.call("Target.createTarget", json!({ "url": url }));
        let attached =
            browser.call("Target.attachToTarget", json!({ "targetId": tab["targetId"], "flatten": true }));
        browser.session = Some(attached["sessionId"].clone());
        Some(browser)
    }

    fn call(&mut self, method: &str, params: Value) -> Value {
        self.calls += 1;
        let mut call = json!({ "id": self.calls, "method": method, "params": params });
        self.session.iter().for_each(|session| call["sessionId"] = session.clone());
        write!(self.child.stdin.as_mut().unwrap(), "{call}\0").unwrap();
        let mut replies = (&mut self.replies)
            .split(0)
            .map(|reply| serde_json::from_slice::<Value>(&reply.unwrap()).unwrap());
        replies.find(|reply| reply["id"] == self.calls).unwrap()["result"].take()
    }

    pub fn evaluate(&mut self, script: &str) -> Value {
        self.call("Runtime.evaluate", json!({ "expression": script, "returnByValue": true }))["result"]["value"].take()
    }

    /// Waits until the page shows `text`.
    pub async fn shows(&mut self, text: &str) {
        eventually(text, async || {
            let page = self.evaluate("document.body.innerText");
            page.as_str().is_some_and(|page| page.contains(text)).then_some(()).ok_or(page)
        })
        .await;
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = self.child.wait();
    }
}
