//! Renews the tokens of members that have `tokenRequestRenewalOption`.
//!
//! A new token does not revoke the one before it, and is stored in one write with its times. So a crash at any point
//! leaves a token that works.

pub(crate) mod plan;

use std::{collections::HashMap, sync::Arc, time::Duration};

use fairlead_api::{
    fleet::ClusterKind,
    sveltos::{Object, SveltosClusterSpec, default_kubeconfig_name},
};
use fairlead_runtime::{
    Backoff, Cluster, Context, Controller, Error, Event, Failure, Health, Next, View, kubeconfig,
    provider::Candidate,
};
use jiff::Timestamp;
use k8s_openapi::{
    ByteString,
    api::{
        authentication::v1::TokenRequest,
        core::v1::{Secret, ServiceAccount},
    },
};
use kube::{Api, ResourceExt, api::PostParams};
use parking_lot::Mutex;
use serde_json::{Value, json};

use self::plan::{Issued, Policy};
use super::{
    Id,
    provider::{kubeconfig_in, secrets},
};
use crate::{COMPONENT, Role};

/// The annotation of a kubeconfig's Secret that says when its token was renewed.
pub const RENEWED_TOKEN: &str = "fairlead.dev/token";
const MAX_TOKEN_BYTES: usize = 16 << 10;

type Member = Object<SveltosClusterSpec>;

/// What is known of each member's token.
#[derive(Default)]
pub(crate) struct Tokens(Mutex<HashMap<Id, TokenStatus>>);

#[derive(Clone, Default, PartialEq)]
pub(crate) struct TokenStatus {
    pub(crate) renewed_at: Option<Timestamp>,
    expires_at: Option<Timestamp>,
    /// Why the last renewal failed.
    failure: Option<String>,
}

impl Tokens {
    pub(crate) fn status(&self, id: &Id) -> TokenStatus {
        self.0.lock().get(id).cloned().unwrap_or_default()
    }
}

impl TokenStatus {
    /// A message with the remedy, if the token has expired.
    pub(crate) fn expired_message(&self, Id { namespace, name, .. }: &Id) -> Option<String> {
        let expired = self.expires_at.filter(|time| *time <= Timestamp::now())?;
        Some(format!(
            "its token expired at {expired:.0}; run `fairlead cluster add {name} -n {namespace} --service-account --from-context CONTEXT`"
        ))
    }

    /// Why a token that still works is not being renewed.
    pub(crate) fn warning(&self) -> Option<String> {
        let expiry = self.expires_at.map(|time| format!(", and expires at {time:.0}")).unwrap_or_default();
        self.failure.as_ref().map(|why| format!("its token cannot be renewed{expiry}: {why}"))
    }
}

pub(crate) fn controller(role: &Arc<Role>) -> Controller {
    let role = role.clone();
    let forgetting = role.clone();
    Controller::of("fleet-token", View::<Member>::all())
        .on_every_replica()
        .component(COMPONENT)
        .workers(32)
        .backoff(Backoff::doubling(Duration::from_secs(1), Duration::from_secs(60)))
        .on_deleted(move |context| {
            forgetting.tokens.0.lock().remove(&id_of(&context));
            async { Ok(()) }
        })
        .reconcile(move |member, context| reconcile(role.clone(), member, context))
}

fn id_of(context: &Context) -> Id {
    let key = context.key();
    let namespace = key.namespace().unwrap_or_default().to_owned();
    Id { kind: ClusterKind::SveltosCluster, namespace, name: key.name().to_owned() }
}

async fn reconcile(role: Arc<Role>, member: Member, context: Context) -> Result<Next, Failure> {
    let id = id_of(&context);
    if member.spec.token_request_renewal_option.is_some() {
        context.wake_on_member(&id.fleet_name());
    }
    if !role.fleet.replicas().works_in(&id.fleet_name()) {
        role.tokens.0.lock().remove(&id);
        return Ok(Next::on_change());
    }
    let before = role.tokens.status(&id);
    let mut status = TokenStatus::default();
    let outcome = match &member.spec.token_request_renewal_option {
        Some(option) => renew(&role, &member, &option.0, &mut status, &context).await,
        None => Ok(Next::on_change()),
    };
    status.failure = outcome.as_ref().err().map(ToString::to_string);
    if let Some(warning) = status.warning().filter(|_| before.failure.is_none()) {
        context.record(&member, &Event::warning("TokenNotRenewed", warning)).await;
    }
    if let Some(left) =
        status.expires_at.and_then(|time| time.duration_since(Timestamp::now()).try_into().ok())
    {
        context.wake_after(left);
    }
    // The member's status also changes when the token expires.
    if status != before || status.expired_message(&id).is_some() {
        role.tokens.0.lock().insert(id.clone(), status);
        role.probes.members.enqueue(id);
    }
    outcome
}

async fn renew(
    role: &Role,
    member: &Member,
    option: &Value,
    status: &mut TokenStatus,
    context: &Context,
) -> Result<Next, Failure> {
    let id = id_of(context);
    let policy = Policy::read(option)?;
    let name = Some(member.spec.kubeconfig_name.clone()).filter(|name| !name.is_empty());
    let name = name.unwrap_or_else(|| default_kubeconfig_name(&id.name));
    // The cache keeps only part of a Secret, so it just triggers the pass, which fetches the whole Secret.
    context.wake_on(&secrets(&id.namespace), Some(&id.namespace), &name);
    let secret = context.cluster().fetch(&View::<Secret>::all(), Some(&id.namespace), &name).await?;
    let Some((secret, data)) = secret.and_then(|mut secret| secret.data.take().map(|data| (secret, data)))
    else {
        return Ok(Next::on_change());
    };
    let Some(in_use) = kubeconfig_in(&data, &member.spec.kubeconfig_key_name) else {
        return Ok(Next::on_change());
    };
    let token = kubeconfig::token(&in_use.0);
    status.expires_at = token.as_deref().and_then(plan::expiry);

    let issued =
        secret.annotations().get(RENEWED_TOKEN).and_then(|json| serde_json::from_str::<Issued>(json).ok());
    let renewed = data.get(&policy.key).and_then(|renewed| kubeconfig::token(&renewed.0));
    if let Some(issued) = issued.as_ref().filter(|issued| issued.is_about(token.as_deref())) {
        status.renewed_at = Some(issued.at);
        status.expires_at = Some(issued.expires_at);
        if (issued.at..policy.due(issued)).contains(&Timestamp::now()) {
            return Ok(Next::at(policy.due(issued)));
        }
    } else if issued
        .as_ref()
        .is_some_and(|issued| issued.is_about(renewed.as_deref()) && issued.replaced(token.as_deref()))
    {
        // The new token is stored under another key than the one in use.
        context.patch(member, json!({ "spec": { "kubeconfigKeyName": policy.key } })).await?;
        return Ok(Next::on_change());
    }

    // A request to a member that is down would only block a worker. The member's return causes another pass.
    let connected = role.fleet.get(&id.fleet_name());
    if connected.is_ok_and(|member| matches!(member.health(), Health::Unhealthy(Error::Unreachable(_)))) {
        return Ok(Next::on_change());
    }
    // Whoever can write a SveltosCluster must not have the operator overwrite Cluster API's kubeconfigs.
    if let Some(type_) = secret.type_.as_deref().filter(|type_| *type_ != "Opaque") {
        return Err(Failure::terminal(format!(
            "the Secret {name} has the type {type_}; copy it to an Opaque one"
        )));
    }
    // `cluster add` takes the option away before it stores credentials that are not to be replaced.
    let latest =
        context.cluster().fetch_by_list(&View::<Member>::all(), Some(&id.namespace), &id.name).await?;
    if latest.is_none_or(|latest| latest.spec != member.spec) {
        return Ok(Next::on_change());
    }
    let (namespace, account) = policy.account(token.as_deref())?;
    // A new connection is used, so that the token comes from the server that this kubeconfig names.
    let candidate = Candidate::new(id.fleet_name(), &in_use.0[..]).trusted(role.settings.trusts_kubeconfigs);
    let began = Timestamp::now();
    let new = request_token(&candidate.connect(context.cluster()).await?, &namespace, &account, policy.life)
        .await?;
    let issued = Issued::new(&new, began, policy.life).replacing(token.as_deref(), issued);
    let patch = json!({
        "metadata": { "annotations": { RENEWED_TOKEN: json!(issued).to_string() } },
        "data": { &policy.key: ByteString(kubeconfig::with_token(&in_use.0, new)?) },
    });
    context.patch(&secret, patch).await?;
    tracing::info!(expires = %issued.expires_at, "renewed the member's token");
    Ok(Next::after(Duration::ZERO))
}

/// A new token of a service account. The API server may give it a shorter life.
///
/// # Errors
///
/// If the request fails.
pub async fn request_token(
    cluster: &Cluster,
    namespace: &str,
    account: &str,
    life: Duration,
) -> Result<String, Error> {
    let request = json!({ "spec": { "expirationSeconds": life.as_secs() } });
    let accounts = Api::<ServiceAccount>::namespaced(cluster.client(), namespace);
    let answer: TokenRequest =
        accounts.create_subresource("token", account, &PostParams::default(), &request).await?;
    let token = json!(answer.status)["token"]
        .as_str()
        .filter(|token| (1..=MAX_TOKEN_BYTES).contains(&token.len()))
        .map(str::to_owned);
    token.ok_or_else(|| Error::Invalid("the API server's answer has no usable token".into()))
}
