//! Adaptive Cards for a Teams workflow that a webhook triggers.

use std::time::Duration;

use reqwest::{Client, Url};
use serde_json::{Value, json};

use super::{
    http,
    secret::{SecretError, SecretKeys},
};
use crate::{
    delivery::{SendError, Sent},
    message::Message,
};

const SERVICE: &str = "Teams";
/// A workflow may post 25 cards in five minutes. It accepts more, but then fails without telling the sender.
const PAUSE: Duration = Duration::from_secs(12);

pub(super) struct Teams {
    url: Url,
}

impl Teams {
    pub(super) fn new(keys: &SecretKeys) -> Result<Self, SecretError> {
        Ok(Self { url: keys.url(None)? })
    }

    pub(super) async fn send(&self, client: &Client, message: &Message) -> Result<Sent, SendError> {
        let reply =
            http::send(http::with_json(client.post(self.url.clone()), &body(message)), SERVICE).await?;
        // Every card has the same shape, so a 400 points to the workflow and not to this message.
        if reply.status == 400 {
            return Err(SendError::unavailable(
                "Teams answered 400 Bad Request; check that the workflow is turned on",
            ));
        }
        reply.error_for_status(SERVICE)?;
        Ok(Sent { thread: None, pause: PAUSE })
    }
}

/// A TextRun is not parsed as Markdown. Zero-width spaces disable what it does parse: mentions and date functions.
fn paragraph(text: &str, mut style: Value) -> Value {
    style["type"] = "TextRun".into();
    style["text"] = text.replace('<', "<\u{200b}").replace('{', "{\u{200b}").into();
    json!({ "type": "RichTextBlock", "inlines": [style] })
}

fn body(message: &Message) -> Value {
    let color = if message.needs_attention() { "Attention" } else { "Default" };
    let card = json!({
        "type": "AdaptiveCard",
        "version": "1.4",
        "msteams": { "width": "Full" },
        "body": [
            paragraph(&message.title, json!({ "weight": "Bolder", "size": "Medium", "color": color })),
            paragraph(&message.text, json!({})),
            paragraph(&message.command, json!({ "fontType": "Monospace" })),
        ],
        "actions": [{ "type": "Action.OpenUrl", "title": "Open the dashboard", "url": message.link.as_str() }],
    });
    let attachment = json!({ "contentType": "application/vnd.microsoft.card.adaptive", "contentUrl": null, "content": card });
    json!({ "type": "message", "attachments": [attachment] })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::receivers::hostile_message;

    #[test]
    fn a_clusters_text_can_neither_mention_nor_format() {
        let body = body(&hostile_message());
        let blocks = body["attachments"][0]["content"]["body"].as_array().unwrap();
        assert!(blocks.iter().all(|block| block["inlines"][0]["type"] == "TextRun"));
        let text = blocks[1]["inlines"][0]["text"].as_str().unwrap();
        assert!(text.contains("kim") && !text.contains("<at>") && !text.contains("{{"), "{text}");
    }
}
