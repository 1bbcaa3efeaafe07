//! Slack's chat.postMessage, with a thread for each run.

use std::time::Duration;

use fairlead_api::fleet::{self as api, Thread};
use fairlead_runtime::names::fingerprint;
use reqwest::{
    Client, Url,
    header::{AUTHORIZATION, HeaderValue},
};
use serde_json::{Value, json};

use super::{
    http,
    secret::{SecretError, SecretKeys},
};
use crate::{
    delivery::{SendError, Sent},
    message::Message,
};

const SERVICE: &str = "Slack";
/// Slack takes one message a second in a channel.
const PAUSE: Duration = Duration::from_secs(1);
const MAX_IDENTIFIER_BYTES: usize = 64;
const LOST_THREAD: [&str; 5] = [
    "cannot_reply_to_message",
    "invalid_thread_ts",
    "restricted_action_non_threadable_channel",
    "restricted_action_thread_locked",
    "thread_not_found",
];
const BAD_MESSAGE: [&str; 5] =
    ["invalid_blocks", "invalid_blocks_format", "msg_blocks_too_long", "msg_too_long", "no_text"];

pub(super) struct Slack {
    api: Url,
    token: HeaderValue,
    channel: String,
}

impl Slack {
    pub(super) fn new(spec: &api::Slack, keys: &SecretKeys) -> Result<Self, SecretError> {
        let api = keys.url(Some("https://slack.com/api"))?;
        if api.host_str() == Some("hooks.slack.com") {
            return Err(keys.invalid(
                "url",
                "an incoming webhook cannot keep threads; put a bot token in the key token instead",
            ));
        }
        Ok(Self { api, token: keys.bearer_token()?, channel: spec.channel.clone() })
    }

    pub(super) async fn send(
        &self,
        client: &Client,
        message: &Message,
        thread: Option<&Thread>,
    ) -> Result<Sent, SendError> {
        let receiver = fingerprint(&[&self.channel]);
        let run = message.notification().map_or(0, |notification| notification.run);
        let mut parent = thread.filter(|thread| thread.receiver == receiver && thread.run == run);
        loop {
            let body = body(&self.channel, message, parent.map(|thread| &*thread.id));
            let request = client
                .post(http::join_path(&self.api, ["chat.postMessage"]))
                .header(AUTHORIZATION, &self.token);
            let reply =
                http::send(http::with_json(request, &body), SERVICE).await?.error_for_status(SERVICE)?;
            let answer = reply.json();
            if answer["ok"] == true {
                let new_thread =
                    as_identifier(&answer["ts"]).map(|id| Thread { receiver, run, id: id.to_owned() });
                return Ok(Sent { thread: parent.cloned().or(new_thread), pause: PAUSE });
            }
            let code = as_identifier(&answer["error"]).unwrap_or("something other than a reply of its API");
            if LOST_THREAD.contains(&code) && parent.take().is_some() {
                continue;
            }
            let why = format!("Slack answered {code}{}", remedy(code));
            return Err(match BAD_MESSAGE.contains(&code) {
                true => SendError::Rejected(why),
                false => SendError::Unavailable { why, retry_after: reply.retry_after() },
            });
        }
    }
}

/// Accepts only text that looks like an error code or a message's timestamp, so that no other reply is stored.
fn as_identifier(value: &Value) -> Option<&str> {
    let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "_.".contains(c);
    value.as_str().filter(|text| text.len() <= MAX_IDENTIFIER_BYTES && text.chars().all(is_allowed))
}

fn remedy(code: &str) -> &'static str {
    match code {
        "channel_not_found" | "is_archived" => "; correct spec.slack.channel, and invite the app to it",
        "not_in_channel" => "; invite the app to the channel",
        "missing_scope" => "; give the app the scope chat:write",
        "account_inactive" | "invalid_auth" | "not_authed" | "token_expired" | "token_revoked" => {
            "; check the Secret's token"
        }
        _ => "",
    }
}

/// Escapes the three characters from which Slack builds every mention and link.
fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

fn body(channel: &str, message: &Message, parent: Option<&str>) -> Value {
    // In rich text, a text element is never parsed.
    let section = json!([
        { "type": "text", "text": message.title, "style": { "bold": true } },
        { "type": "text", "text": format!("\n{}\n", message.text) },
        { "type": "link", "url": message.link.as_str(), "text": "Open the dashboard" },
    ]);
    let elements = json!([
        { "type": "rich_text_section", "elements": section },
        { "type": "rich_text_preformatted", "elements": [{ "type": "text", "text": message.command }] },
    ]);
    let mut body = json!({
        "channel": channel,
        // Shown in notifications, where blocks are not.
        "text": escaped(&message.title),
        "blocks": [{ "type": "rich_text", "elements": elements }],
        "mrkdwn": false,
        "parse": "none",
        "unfurl_links": false,
        "unfurl_media": false,
    });
    if let Some(parent) = parent {
        body["thread_ts"] = parent.into();
        body["reply_broadcast"] = message.needs_attention().into();
    }
    body
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::receivers::hostile_message;

    #[test]
    fn a_clusters_text_is_escaped_or_stands_in_elements_that_are_not_parsed() {
        let message = hostile_message();
        let mut body = body("#shop", &message, Some("1.2"));
        assert_eq!(body["text"], "shop/web: &lt;!here&gt; has failed");
        let section = body["blocks"][0]["elements"][0]["elements"].take();
        assert_eq!([&section[0]["type"], &section[1]["type"]], ["text"; 2]);
        assert!(section[1]["text"].as_str().unwrap().contains(&message.text));
        assert!(!body.to_string().contains(['<', '@']), "{body}");
        assert_eq!(body["reply_broadcast"], true);
    }
}
