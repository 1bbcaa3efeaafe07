//! Stores what was last acted on, in one ConfigMap for each subject. A subject is a workload or, for
//! ReloaderReports, a namespace.
//!
//! The record is not kept on the workload, where a sync tool could remove it and `kubectl rollout undo` would revert
//! it.

use std::fmt::Debug;

use fairlead_api::stakater;
use fairlead_runtime::{Context, Error, QueueKey, View, names};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, ResourceExt, api::PostParams, core::Expression};
use serde::{Serialize, de::DeserializeOwned};

use crate::{COMPONENT, annotations};

pub(crate) const LABEL: &str = "fairlead.dev/reload-ledger";
const SUBJECT_KEY: &str = "subject";
const RECORD_KEY: &str = "v1";

#[derive(Clone)]
pub(crate) struct Ledger {
    namespace: String,
    /// The label value that distinguishes this ledger from others in the namespace.
    id: String,
}

/// One subject's record, as it is stored.
pub(crate) struct Entry<T> {
    subject: String,
    stored: Option<ConfigMap>,
    pub(crate) record: T,
}

impl Ledger {
    pub(crate) fn new(namespace: &str, id: &str) -> Self {
        Self { namespace: namespace.to_owned(), id: names::label_value(id) }
    }

    pub(crate) fn namespace(&self) -> &str {
        &self.namespace
    }

    pub(crate) fn view(&self) -> View<ConfigMap> {
        View::all()
            .in_namespace(&self.namespace)
            .with_labels(Expression::Equal(LABEL.into(), self.id.clone()))
    }

    pub(crate) fn subject(entry: &ConfigMap) -> Option<&str> {
        entry.data.as_ref()?.get(SUBJECT_KEY).map(String::as_str)
    }

    fn name(&self, subject: &str) -> String {
        let plain = |c: char| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '-' };
        let readable: String = subject.chars().map(plain).take(100).collect();
        format!("reload-{readable}-{}", names::fingerprint(&[&self.id, subject]))
    }

    /// Reads a subject's entry. A missing or unreadable entry has the default record. The reconcile runs again when the
    /// entry changes.
    pub(crate) async fn read<T: Default + DeserializeOwned>(
        &self,
        subject: String,
        context: &Context<impl QueueKey>,
    ) -> Result<Entry<T>, Error> {
        let stored = context.follow(&self.view(), Some(&self.namespace), &self.name(&subject)).await?;
        let text = stored.as_ref().and_then(|entry| entry.data.as_ref()?.get(RECORD_KEY));
        let record = text.map_or(Ok(T::default()), |text| serde_json::from_str(text)).unwrap_or_else(|_| {
            tracing::warn!(
                subject,
                "its record in the ledger is damaged, so the present contents count as acted on"
            );
            T::default()
        });
        Ok(Entry { subject, stored, record })
    }

    /// Stores a record, unless it is stored already. For the default record the entry is deleted or emptied.
    pub(crate) async fn write<T>(
        &self,
        entry: &mut Entry<T>,
        record: &T,
        context: &Context<impl QueueKey>,
    ) -> Result<(), Error>
    where
        T: Clone + Default + PartialEq + Serialize,
    {
        let config_maps = Api::<ConfigMap>::namespaced(context.cluster().client(), &self.namespace);
        let is_blank = *record == T::default();
        let name = self.name(&entry.subject);
        let stored = entry.stored.clone();
        let has_content = stored.as_ref().is_some_and(|stored| stored.data.is_some());
        if entry.record == *record && has_content != is_blank {
            return Ok(());
        }
        let mut wanted = self.with_metadata(stored.unwrap_or_default(), &name);
        let text = serde_json::to_string(record).map_err(|error| Error::Invalid(error.to_string()))?;
        wanted.data = (!is_blank)
            .then(|| [(SUBJECT_KEY.into(), entry.subject.clone()), (RECORD_KEY.into(), text)].into());
        // Sveltos's role for its agent may create and update ConfigMaps, but neither patch nor delete them.
        entry.stored = match wanted.resource_version() {
            None => Some(self.create(&wanted, &config_maps, context).await?),
            Some(_) if is_blank && try_delete(&wanted, context).await? => None,
            Some(_) => Some(config_maps.replace(&name, &post_params(), &wanted).await?),
        };
        entry.record = record.clone();
        Ok(())
    }

    fn with_metadata(&self, mut entry: ConfigMap, name: &str) -> ConfigMap {
        entry.metadata.name = Some(name.to_owned());
        entry.labels_mut().insert(LABEL.into(), self.id.clone());
        // Makes another reloader in the cluster ignore the entry.
        entry.annotations_mut().insert(annotations::name(stakater::IGNORE).into(), "true".into());
        entry
    }

    async fn create(
        &self,
        entry: &ConfigMap,
        config_maps: &Api<ConfigMap>,
        context: &Context<impl QueueKey>,
    ) -> Result<ConfigMap, Error> {
        match create_with_namespace(config_maps, &self.namespace, entry, context).await {
            // The entry may have lost its label. Restore it, so that the next reconcile finds the entry.
            Err(error) if error.is_already_exists() => {
                let name = entry.name_any();
                let restored = self.with_metadata(config_maps.get(&name).await?, &name);
                config_maps.replace(&name, &post_params(), &restored).await?;
                Err(Error::Behind(format!("ConfigMap {name}")))
            }
            created => created,
        }
    }
}

/// Creates one of the role's own objects, and first their namespace if that is missing.
pub(crate) async fn create_with_namespace<K: Clone + Debug + Serialize + DeserializeOwned>(
    objects: &Api<K>,
    namespace: &str,
    object: &K,
    context: &Context<impl QueueKey>,
) -> Result<K, Error> {
    let params = post_params();
    match objects.create(&params, object).await.map_err(Error::from) {
        Err(error) if error.is_not_found() => {
            context.ensure_namespace(namespace).await?;
            Ok(objects.create(&params, object).await?)
        }
        created => created,
    }
}

fn post_params() -> PostParams {
    PostParams { field_manager: Some(COMPONENT.into()), dry_run: false }
}

/// Returns `false` if deleting is forbidden.
async fn try_delete(entry: &ConfigMap, context: &Context<impl QueueKey>) -> Result<bool, Error> {
    match context.delete(entry).await {
        Err(error) if error.is_forbidden() => Ok(false),
        deleted => deleted.map(|()| true),
    }
}
