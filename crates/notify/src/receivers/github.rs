//! GitHub's deployments: one for each run, on the commit of its release.

use std::time::Duration;

use fairlead_api::fleet::{self as api, EventType, Notification, Reason, Thread};
use fairlead_oci::{DigestResolver, reply::LONGEST_RETRY_AFTER};
use fairlead_runtime::{Context, names::fingerprint, text::truncate};
use jiff::Timestamp;
use reqwest::{
    Client, RequestBuilder, Url,
    header::{ACCEPT, AUTHORIZATION, HeaderValue},
};
use serde_json::{Value, json};

use super::{
    http::{self, Reply},
    revision::find_commit,
    secret::{SecretError, SecretKeys},
};
use crate::{
    delivery::{SendError, Sent},
    message::Message,
};

const SERVICE: &str = "GitHub";
/// Distinguishes Fairlead's deployments from those of other tools.
const TASK: &str = "deploy:fairlead";
const MAX_DESCRIPTION: usize = 140;
const MAX_ENVIRONMENT: usize = 255;
/// GitHub asks for a second between writes, and for a minute after a rate limit that names no time.
const PAUSE: Duration = Duration::from_secs(1);
const RATE_LIMIT_PAUSE: Duration = Duration::from_secs(60);

pub(super) struct GitHub<'a> {
    spec: &'a api::GitHub,
    deployments: Url,
    token: HeaderValue,
}

impl<'a> GitHub<'a> {
    pub(super) fn new(spec: &'a api::GitHub, keys: &SecretKeys) -> Result<Self, SecretError> {
        let path = ["repos"].into_iter().chain(spec.repository.split('/')).chain(["deployments"]);
        let deployments = http::join_path(&keys.url(Some("https://api.github.com"))?, path);
        Ok(Self { spec, deployments, token: keys.bearer_token()? })
    }

    /// Posts the event as a deployment status. `thread` is the rollout's last deployment, if that has not ended.
    pub(super) async fn send(
        &self,
        client: &Client,
        message: &Message,
        thread: Option<&Thread>,
        registries: &DigestResolver,
        context: &Context,
    ) -> Result<Sent, SendError> {
        let Some(notification) = message.notification() else {
            // A test has no commit, so it only shows that the token can see the deployments.
            self.call(client.get(self.deployments.clone()).query(&[("per_page", "1")])).await?;
            return Ok(Sent::default());
        };
        let Some(state) = deployment_state(notification) else {
            return Ok(Sent { thread: thread.cloned(), pause: Duration::ZERO });
        };
        let receiver = fingerprint(&[&self.spec.repository]);
        let open = thread.filter(|thread| thread.receiver == receiver);
        let commit = find_commit(notification, self.spec.image.as_deref(), registries, context).await?;
        let id = self.find_or_create_deployment(client, message, notification, &commit).await?;
        if let Some(superseded) = open.filter(|open| open.id != id) {
            let status = json!({ "state": "inactive", "description": "A newer release took its place" });
            // The deployment may have been deleted, and must not hold up this one.
            _ = self.post_status(client, &superseded.id, &status).await;
        }
        // GitHub refuses a description with a character of four bytes, such as an emoji.
        let text = message.text.replace(|c: char| c.len_utf8() > 3, "");
        let description = truncate(&text, MAX_DESCRIPTION);
        let status = json!({ "state": state, "description": description, "log_url": message.link.as_str() });
        self.post_status(client, &id, &status).await?;
        let is_open = matches!(state, "in_progress" | "pending");
        Ok(Sent { thread: is_open.then_some(Thread { receiver, run: notification.run, id }), pause: PAUSE })
    }

    /// Returns the ID of the run's deployment.
    /// It may already exist, from an earlier event or an attempt before a crash.
    async fn find_or_create_deployment(
        &self,
        client: &Client,
        message: &Message,
        notification: &Notification,
        commit: &str,
    ) -> Result<String, SendError> {
        let rollout = format!("{}/{}", message.namespace, notification.name);
        let environment =
            self.spec.environment.as_deref().map_or_else(|| truncate(&rollout, MAX_ENVIRONMENT), Into::into);
        let query = [("ref", commit), ("task", TASK), ("environment", &environment), ("per_page", "20")];
        let listed = self.call(client.get(self.deployments.clone()).query(&query)).await?.json();
        // A rollback after a run has its own run number, but belongs to the earlier run's deployment.
        let is_own = |deployment: &&Value| {
            let payload = &deployment["payload"];
            payload["rollout"] == rollout
                && (payload["run"] == notification.run || notification.event == EventType::RolledBack)
        };
        let own_deployments = listed.as_array().into_iter().flatten().filter(is_own);
        let deployment = match own_deployments.max_by_key(|own| own["id"].as_u64()) {
            Some(known) => known.clone(),
            None => {
                let body = json!({
                    "ref": commit,
                    "task": TASK,
                    "environment": environment,
                    "description": truncate(&format!("{} of {rollout}", notification.version), MAX_DESCRIPTION),
                    "payload": { "rollout": rollout, "run": notification.run },
                    // By default GitHub would merge the default branch, and refuse a commit whose checks have not passed.
                    "auto_merge": false,
                    "required_contexts": [],
                });
                self.call(http::with_json(client.post(self.deployments.clone()), &body)).await?.json()
            }
        };
        let id = deployment["id"].as_u64().map(|id| id.to_string());
        id.ok_or_else(|| SendError::unavailable("GitHub answered with no deployment; check the Secret's url"))
    }

    async fn post_status(
        &self,
        client: &Client,
        deployment: &str,
        status: &Value,
    ) -> Result<Reply, SendError> {
        let url = http::join_path(&self.deployments, [deployment, "statuses"]);
        self.call(http::with_json(client.post(url), status)).await
    }

    async fn call(&self, request: RequestBuilder) -> Result<Reply, SendError> {
        let request = request
            .header(AUTHORIZATION, &self.token)
            .header(ACCEPT, "application/vnd.github+json")
            .header("x-github-api-version", "2022-11-28");
        let reply = http::send(request, SERVICE).await?;
        if let Some(retry_after) = rate_limit(&reply, Timestamp::now()) {
            return Err(SendError::Unavailable {
                why: "the token has reached GitHub's rate limit".into(),
                retry_after,
            });
        }
        let repository = &self.spec.repository;
        match reply.status.as_u16() {
            301 | 307 => {
                Err(SendError::unavailable(format!("{repository} has moved; correct spec.github.repository")))
            }
            403 | 404 => Err(SendError::unavailable(format!(
                "GitHub answered {}; check that {repository} exists, and that the token may write its deployments",
                reply.status
            ))),
            409 | 422 => Err(SendError::Rejected(format!(
                "GitHub answered {}; check that the release's commit is in {repository}",
                reply.status
            ))),
            _ => reply.error_for_status(SERVICE),
        }
    }
}

/// GitHub's deployment state for an event, or `None` if the event says nothing about the deployment of a commit.
pub(super) fn deployment_state(notification: &Notification) -> Option<&'static str> {
    match notification.event {
        _ if notification.catch_up => None,
        EventType::Started | EventType::WavePassed => Some("in_progress"),
        EventType::ApprovalNeeded => Some("pending"),
        EventType::Succeeded => Some("success"),
        // This rollback restored the fleet's current release, so that release has not failed.
        EventType::RolledBack if notification.reason == Reason::RolledBack => None,
        EventType::Failed | EventType::RolledBack => Some("failure"),
        // These events can also come after the run has ended, when its deployment must stay as it is.
        EventType::Stalled | EventType::Drifted | EventType::Unhealthy | EventType::Restarted => None,
    }
}

/// How long to wait, if the reply is about a rate limit. GitHub answers 403 both for that and for a missing right.
fn rate_limit(reply: &Reply, now: Timestamp) -> Option<Duration> {
    let number = |name: &str| reply.headers.get(name)?.to_str().ok()?.parse::<i64>().ok();
    let mentions_limit =
        reply.json()["message"].as_str().is_some_and(|message| message.contains("rate limit"));
    let reset = number("x-ratelimit-reset").filter(|_| number("x-ratelimit-remaining") == Some(0));
    let until_reset =
        reset.map(|reset| Duration::from_secs(reset.saturating_sub(now.as_second()).try_into().unwrap_or(0)));
    let wait = Some(reply.retry_after()).filter(|pause| !pause.is_zero()).or(until_reset);
    let is_limited = reply.status == 429 || (reply.status == 403 && (wait.is_some() || mentions_limit));
    is_limited.then(|| wait.unwrap_or(RATE_LIMIT_PAUSE).min(LONGEST_RETRY_AFTER))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rate_limit_is_distinguished_from_a_missing_right_and_waited_out() {
        let pause = |status: u16, headers: &[(&str, &str)], message: &str| {
            let headers =
                headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
            let reply = Reply {
                status: status.try_into().unwrap(),
                headers,
                body: json!({ "message": message }).to_string().into(),
            };
            rate_limit(&reply, Timestamp::from_second(1000).unwrap()).map(|pause| pause.as_secs())
        };
        let used_up = [("x-ratelimit-remaining", "0"), ("x-ratelimit-reset", "1900")];
        assert_eq!([pause(403, &used_up, ""), pause(201, &used_up, "")], [Some(900), None]);
        assert_eq!(pause(403, &[("retry-after", "30")], ""), Some(30));
        assert_eq!([pause(403, &[], "a secondary rate limit"), pause(429, &[], "")], [Some(60); 2]);
        assert_eq!(
            pause(403, &[("x-ratelimit-remaining", "9"), ("x-ratelimit-reset", "1900")], "no access"),
            None
        );
    }
}
