//! Structured CloudEvents, signed as Standard Webhooks says.

use base64::{Engine, prelude::BASE64_STANDARD};
use fairlead_api::{
    fleet::{FleetRollout, Notifier, SubjectKind, WorkloadType},
    kuberik::Rollout,
};
use jiff::Timestamp;
use kube::core::{ApiResource, GroupVersionKind};
use reqwest::{Client, Url, header::CONTENT_TYPE};
use ring::hmac;
use serde_json::{Value, json};

use super::{
    http,
    secret::{SecretError, SecretKeys},
};
use crate::{
    delivery::{SendError, Sent},
    message::{Message, Subject},
};

const SERVICE: &str = "the webhook";

pub(super) struct Webhook {
    url: Url,
    key: Option<hmac::Key>,
}

impl Webhook {
    pub(super) fn new(keys: &SecretKeys) -> Result<Self, SecretError> {
        let bytes = |text: String| match text.strip_prefix("whsec_") {
            Some(encoded) => BASE64_STANDARD
                .decode(encoded)
                .map_err(|_| keys.invalid("key", "what follows whsec_ is not base64")),
            None => Ok(text.into_bytes()),
        };
        let key = keys.text("key")?.map(bytes).transpose()?;
        Ok(Self { url: keys.url(None)?, key: key.map(|key| hmac::Key::new(hmac::HMAC_SHA256, &key)) })
    }

    pub(super) async fn send(&self, client: &Client, message: &Message) -> Result<Sent, SendError> {
        let body = cloud_event(message).to_string();
        let mut request =
            client.post(self.url.clone()).header(CONTENT_TYPE, "application/cloudevents+json; charset=utf-8");
        if let Some(key) = &self.key {
            // The attempt's time, so that a receiver can refuse a replay.
            let now = Timestamp::now().as_second();
            request = request
                .header("webhook-id", &message.id)
                .header("webhook-timestamp", now)
                .header("webhook-signature", signature(key, &message.id, now, &body));
        }
        http::send(request.body(body), SERVICE).await?.error_for_status(SERVICE)?;
        Ok(Sent::default())
    }
}

fn signature(key: &hmac::Key, id: &str, timestamp: i64, body: &str) -> String {
    format!("v1,{}", BASE64_STANDARD.encode(hmac::sign(key, format!("{id}.{timestamp}.{body}").as_bytes())))
}

fn cloud_event(message: &Message) -> Value {
    let Message { id, at, namespace, title, text, link, command, subject } = message;
    let mut data = json!({ "namespace": namespace, "title": title, "message": text, "link": link.as_str(), "command": command });
    let (type_, resource, name) = match subject {
        Subject::Test(notifier) => ("test", ApiResource::erase::<Notifier>(&()), notifier),
        Subject::Event(notification) => {
            data["kind"] = json!(notification.kind);
            data["run"] = json!(notification.run);
            data["version"] = json!(notification.version);
            data["wave"] = json!(notification.wave);
            data["gate"] = json!(notification.gate);
            data["catchUp"] = json!(notification.catch_up);
            data["reason"] = json!(notification.reason);
            let resource = match &notification.workload {
                Some(WorkloadType { api_version, kind }) => {
                    data["kind"] = json!(kind);
                    let (group, version) = api_version.split_once('/').unwrap_or_default();
                    ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind))
                }
                None if notification.kind == SubjectKind::Rollout => ApiResource::erase::<Rollout>(&()),
                None => ApiResource::erase::<FleetRollout>(&()),
            };
            (notification.event.as_str(), resource, &notification.name)
        }
    };
    data["name"] = json!(name);
    json!({
        "specversion": "1.0",
        "id": id,
        "type": format!("dev.fairlead.{type_}"),
        "source": format!("/apis/{}/namespaces/{namespace}/{}/{name}", resource.api_version, resource.plural),
        "time": at,
        "datacontenttype": "application/json",
        "data": data,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The expected value is from `openssl dgst -sha256 -hmac`.
    #[test]
    fn a_key_signs_alike_as_text_and_in_base64() {
        for key in [&b"a shared secret\n"[..], b"whsec_YSBzaGFyZWQgc2VjcmV0"] {
            let webhook =
                Webhook::new(&SecretKeys::from_pairs(&[("url", b"https://hook.example"), ("key", key)]))
                    .unwrap();
            let signed = signature(&webhook.key.unwrap(), "0123", 1_800_000_000, "{}");
            assert_eq!(signed, "v1,o/4xOV/m/YlsT5Cvwb5+cuThdxTK55op7SD56CI9unM=");
        }
    }
}
