//! Stores what was last acted on, in one ConfigMap for each subject.
//!
//! It is not on the workloads, where a sync tool could remove it and `kubectl rollout undo` would turn it back.

use std::fmt::Debug;

use fairlead_api::stakater;
use fairlead_runtime::{Context, Error, QueueKey, View, names};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, ResourceExt, api::PostParams, core::Expression};
use serde::{Serialize, de::DeserializeOwned};

use crate::{COMPONENT, annotations};

pub(crate) const LABEL: &str = "fairlead.dev/reload-ledger";
const SUBJECT: &str = "subject";
const RECORD: &str = "v1";

#[derive(Clone)]
pub(crate) struct Ledger {
    namespace: String,
    /// Tells it from the other ledgers of the namespace.
    title: String,
}

/// One subject's record, as it is stored.
pub(crate) struct Page<T> {
    subject: String,
    stored: Option<ConfigMap>,
    pub(crate) record: T,
}

impl Ledger {
    pub(crate) fn new(namespace: &str, title: &str) -> Self {
        Self { namespace: namespace.to_owned(), title: names::label_value(title) }
    }

    pub(crate) fn namespace(&self) -> &str {
        &self.namespace
    }

    pub(crate) fn view(&self) -> View<ConfigMap> {
        View::all()
            .in_namespace(&self.namespace)
            .with_labels(Expression::Equal(LABEL.into(), self.title.clone()))
    }

    pub(crate) fn subject(page: &ConfigMap) -> Option<&str> {
        page.data.as_ref()?.get(SUBJECT).map(String::as_str)
    }

    fn name(&self, subject: &str) -> String {
        let plain = |c: char| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '-' };
        let readable: String = subject.chars().map(plain).take(100).collect();
        format!("reload-{readable}-{}", names::fingerprint(&[&self.title, subject]))
    }

    /// The pass is run again when the page changes. One that is missing or unreadable has the default record.
    pub(crate) async fn read<T: Default + DeserializeOwned>(
        &self,
        subject: String,
        context: &Context<impl QueueKey>,
    ) -> Result<Page<T>, Error> {
        let stored = context.follow(&self.view(), Some(&self.namespace), &self.name(&subject)).await?;
        let text = stored.as_ref().and_then(|page| page.data.as_ref()?.get(RECORD));
        let record = text.map_or(Ok(T::default()), |text| serde_json::from_str(text)).unwrap_or_else(|_| {
            tracing::warn!(
                subject,
                "its record in the ledger is damaged, so the present contents count as acted on"
            );
            T::default()
        });
        Ok(Page { subject, stored, record })
    }

    /// Stores a record, unless that is there already. The default record takes no page.
    pub(crate) async fn write<T>(
        &self,
        page: &mut Page<T>,
        record: &T,
        context: &Context<impl QueueKey>,
    ) -> Result<(), Error>
    where
        T: Clone + Default + PartialEq + Serialize,
    {
        let pages = Api::<ConfigMap>::namespaced(context.cluster().client(), &self.namespace);
        let is_blank = *record == T::default();
        let (name, stored) = (self.name(&page.subject), page.stored.clone());
        let has_content = stored.as_ref().is_some_and(|stored| stored.data.is_some());
        if page.record == *record && has_content != is_blank {
            return Ok(());
        }
        let mut wanted = self.marked(stored.unwrap_or_default(), &name);
        let text = serde_json::to_string(record).map_err(|error| Error::Invalid(error.to_string()))?;
        wanted.data =
            (!is_blank).then(|| [(SUBJECT.into(), page.subject.clone()), (RECORD.into(), text)].into());
        // Sveltos's role for its agent may create and update ConfigMaps, but neither patch nor delete them.
        let params = PostParams { field_manager: Some(COMPONENT.into()), dry_run: false };
        page.stored = match wanted.resource_version() {
            None => Some(self.create(&wanted, &pages, &params, context).await?),
            Some(_) if is_blank && delete(&wanted, context).await? => None,
            Some(_) => Some(pages.replace(&name, &params, &wanted).await?),
        };
        page.record = record.clone();
        Ok(())
    }

    fn marked(&self, mut page: ConfigMap, name: &str) -> ConfigMap {
        page.metadata.name = Some(name.to_owned());
        page.labels_mut().insert(LABEL.into(), self.title.clone());
        // For another reloader that runs beside this one.
        page.annotations_mut().insert(annotations::name(stakater::IGNORE).into(), "true".into());
        page
    }

    async fn create(
        &self,
        page: &ConfigMap,
        pages: &Api<ConfigMap>,
        params: &PostParams,
        context: &Context<impl QueueKey>,
    ) -> Result<ConfigMap, Error> {
        match create_with_namespace(pages, &self.namespace, page, context).await {
            // If it has lost its label, the next pass must find it.
            Err(error) if error.is_already_exists() => {
                let name = page.name_any();
                pages.replace(&name, params, &self.marked(pages.get(&name).await?, &name)).await?;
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
    let params = PostParams { field_manager: Some(COMPONENT.into()), dry_run: false };
    match objects.create(&params, object).await.map_err(Error::from) {
        Err(error) if error.is_not_found() => {
            context.ensure_namespace(namespace).await?;
            Ok(objects.create(&params, object).await?)
        }
        created => created,
    }
}

/// False if that is not allowed.
async fn delete(page: &ConfigMap, context: &Context<impl QueueKey>) -> Result<bool, Error> {
    match context.delete(page).await {
        Err(error) if error.is_forbidden() => Ok(false),
        deleted => deleted.map(|()| true),
    }
}
