//! Keeps the issued certificates in their Secret, and their authorities in each `caBundle`.
//!
//! Every replica runs this controller. Each write carries the resourceVersion that it read, so no leader is needed.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use k8s_openapi::{
    ByteString, api::core::v1::Secret,
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use kube::{
    Api,
    api::{Patch, PatchParams, PostParams},
    core::{ApiResource, DynamicObject},
};
use serde_json::{Value, json};
use tokio::sync::watch;

use super::{
    Webhooks,
    admission::WebhookType,
    certificates::{Certificates, Policy},
};
use crate::{Backoff, Context, Controller, Error, Failure, Next, View};

const SECRET_KEY: &str = "certificates.v1.json";
/// Caps the wait, because a timer does not count the time for which the machine was suspended.
const MAX_REQUEUE_DELAY: Duration = Duration::from_secs(600);

/// An object with `caBundle` fields.
pub(super) struct Target {
    resource: ApiResource,
    pub(super) name: String,
}

pub(super) struct Injector {
    pub(super) namespace: String,
    pub(super) secret: String,
    pub(super) policy: Policy,
    pub(super) targets: Vec<Target>,
    /// The latest certificates whose bundle is in every `caBundle`. The replica serves these.
    pub(super) trusted: watch::Sender<Option<Certificates>>,
}

pub(super) fn secrets(namespace: &str) -> View<Secret> {
    View::all().in_namespace(namespace)
}

pub(super) fn targets(webhooks: &Webhooks) -> Vec<Target> {
    let is_used = |webhook_type: &WebhookType| {
        webhooks.admissions.iter().any(|webhook| webhook.webhook_type == *webhook_type)
    };
    let configurations = WebhookType::ALL.into_iter().filter(is_used);
    let configurations = configurations
        .map(|webhook_type| Target { resource: webhook_type.configuration(), name: webhooks.name.clone() });
    let definitions = webhooks.conversions.iter().map(|conversion| Target {
        resource: ApiResource::erase::<CustomResourceDefinition>(&()),
        name: conversion.name.clone(),
    });
    configurations.chain(definitions).collect()
}

impl Target {
    pub(super) fn view(&self) -> View<Value> {
        View::of(self.resource.clone()).named(&self.name)
    }

    /// Writes the bundle to the target. A target that does not exist is skipped.
    async fn inject(&self, bundle: &str, context: &Context<()>) -> Result<(), Error> {
        let Some(object) = context.follow(&self.view(), None, &self.name).await? else { return Ok(()) };
        let Some(patch) = bundle_patch(&object, bundle) else { return Ok(()) };
        let api = Api::<DynamicObject>::all_with(context.cluster().client(), &self.resource);
        let params =
            PatchParams { field_manager: Some(context.component().into()), ..PatchParams::default() };
        api.patch(&self.name, &params, &Patch::Merge(patch)).await?;
        Ok(())
    }
}

/// `None` if each of the object's `caBundle` fields already has the bundle.
fn bundle_patch(object: &Value, bundle: &str) -> Option<Value> {
    let bundle = json!(ByteString(bundle.into()));
    let lacks_it = |webhook: &Value| webhook["clientConfig"]["caBundle"] != bundle;
    let mut patch = json!({ "metadata": { "resourceVersion": object["metadata"]["resourceVersion"] } });
    if let Some(webhooks) = object["webhooks"].as_array().filter(|webhooks| webhooks.iter().any(lacks_it)) {
        let mut webhooks = webhooks.clone();
        webhooks.iter_mut().for_each(|webhook| webhook["clientConfig"]["caBundle"] = bundle.clone());
        patch["webhooks"] = webhooks.into();
    } else if object.pointer("/spec/conversion/webhook").is_some_and(lacks_it) {
        patch["spec"]["conversion"]["webhook"]["clientConfig"]["caBundle"] = bundle;
    } else {
        return None;
    }
    Some(patch)
}

impl Injector {
    pub(super) fn into_controller(self) -> Controller {
        let builder = Controller::of_keys("webhook-certificates")
            .backoff(Backoff::doubling(Duration::from_millis(20), Duration::from_secs(10)));
        builder.handle().enqueue(());
        let injector = Arc::new(self);
        builder.reconcile(move |(), context| {
            let injector = injector.clone();
            async move { injector.reconcile(&context).await }
        })
    }

    async fn reconcile(&self, context: &Context<()>) -> Result<Next, Failure> {
        let view = secrets(&self.namespace).named(&self.secret);
        let secret = context.follow(&view, Some(&self.namespace), &self.secret).await?;
        let stored = secret.as_ref().map(|secret| self.read(secret)).transpose()?.flatten();
        // A Secret that was deleted or restored from a backup gets back what the API server trusts.
        let served = self.trusted.borrow().clone();
        let known = served.into_iter().chain(stored.clone()).max_by_key(|known| known.rotated_at);
        let mut injected = Ok(());
        if let Some(known) = known.as_ref().filter(|_| known == stored) {
            for target in &self.targets {
                injected = injected.and(target.inject(&known.bundle(), context).await);
            }
            // A certificate from a new authority must not be served before the API server trusts that authority.
            if injected.is_ok() {
                self.trusted.send_replace(Some(known.clone()));
            }
        }

        let now = Timestamp::now();
        let wanted =
            Certificates::renewed(known.as_ref(), known == stored && injected.is_ok(), &self.policy, now)?;
        if stored.as_ref() != Some(&wanted) {
            self.store(secret, &wanted, context).await?;
            return Ok(Next::after(Duration::ZERO));
        }
        injected?;
        let due_in = now.duration_until(wanted.due_at(&self.policy)).try_into().unwrap_or(Duration::ZERO);
        Ok(Next::after(MAX_REQUEUE_DELAY.min(due_in)))
    }

    /// `None` if the Secret is empty or damaged.
    fn read(&self, secret: &Secret) -> Result<Option<Certificates>, Error> {
        let Some(data) = secret.data.as_ref().filter(|data| !data.is_empty()) else { return Ok(None) };
        let Self { namespace, secret, .. } = self;
        let own = data.get(SECRET_KEY).ok_or_else(|| {
            Error::Invalid(format!(
                "the Secret {namespace}/{secret} holds something else; give the webhooks another"
            ))
        })?;
        Ok(serde_json::from_slice(&own.0).ok())
    }

    async fn store(
        &self,
        stored: Option<Secret>,
        certificates: &Certificates,
        context: &Context<()>,
    ) -> Result<(), Failure> {
        let api = Api::<Secret>::namespaced(context.cluster().client(), &self.namespace);
        let params = PostParams { field_manager: Some(context.component().into()), dry_run: false };
        let exists = stored.is_some();
        let mut secret = stored.unwrap_or_default();
        secret.metadata.name = Some(self.secret.clone());
        secret
            .data
            .get_or_insert_default()
            .insert(SECRET_KEY.into(), ByteString(serde_json::to_vec(certificates)?));
        let written = match exists {
            true => api.replace(&self.secret, &params, &secret).await,
            false => api.create(&params, &secret).await,
        };
        written.map_err(Error::from)?;
        Ok(())
    }
}
