//! Reads and writes one rollout's FleetRecord and its pages.
//!
//! The record is kept in memory, since the caches of its two kinds can lag by different amounts. It is read from the
//! API server again after a write whose outcome is unknown, and when someone else has changed it.

use std::collections::BTreeMap;

use fairlead_api::fleet::{FleetRecord, FleetRecordPage, FleetRecordPageSpec, FleetRollout, ROLLOUT_LABEL};
use fairlead_runtime::{Context, Error, Index, View, merge_patch, names::label_value};
use kube::{
    Api, Resource, ResourceExt,
    api::{ListParams, PostParams},
    core::{NamespaceResourceScope, PartialObjectMeta},
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::json;

use super::runs::Runs;
use crate::{
    COMPONENT,
    record::{self, Record, Write, encode_page, number_in, numbered_name},
};

static BY_ROLLOUT: Index<PartialObjectMeta<FleetRecordPage>> = Index::new(|page| {
    let rollout = page.labels().get(ROLLOUT_LABEL);
    Vec::from_iter(rollout.map(|rollout| format!("{}/{rollout}", page.namespace().unwrap_or_default())))
});

#[derive(Default)]
pub(super) struct Store {
    record: Record,
    versions: Versions,
    /// Whether `record` is what the API server had at those versions.
    is_current: bool,
}

/// The resourceVersions of the FleetRecord, and of its pages by number.
#[derive(Default, PartialEq)]
struct Versions {
    head: Option<String>,
    pages: BTreeMap<u32, String>,
}

impl Versions {
    fn new<'a, Page: Resource + 'a>(
        rollout: &str,
        head: Option<String>,
        pages: impl IntoIterator<Item = &'a Page>,
    ) -> Self {
        let version = |page: &Page| Some((number_in(rollout, &page.name_any())?, page.resource_version()?));
        Self { head, pages: pages.into_iter().filter_map(version).collect() }
    }
}

/// The pages of the pass's rollout, from the API server.
pub(super) async fn list_pages(context: &Context) -> Result<Vec<FleetRecordPage>, Error> {
    let params =
        ListParams::default().labels(&format!("{ROLLOUT_LABEL}={}", label_value(context.key().name())));
    Ok(api(context).list(&params).await?.items)
}

impl Store {
    pub(super) fn record(&self) -> &Record {
        &self.record
    }

    pub(super) async fn refresh(
        &mut self,
        rollout: &FleetRollout,
        runs: &Runs<'_>,
        context: &Context,
    ) -> Result<(), Error> {
        if self.is_current && cached_versions(context).await? == self.versions {
            return Ok(());
        }
        let name = context.key().name();
        let head = api::<FleetRecord>(context).get_opt(name).await?;
        let pages = list_pages(context).await?;
        let versions = Versions::new(name, head.as_ref().and_then(ResourceExt::resource_version), &pages);
        let found = Record::decode(head.map(|head| head.spec).unwrap_or_default(), &pages)
            .map_err(|error| Error::Invalid(error.to_string()))?;

        // A part of the record that someone has deleted is restored from memory, or else imported from the FleetRuns.
        let mut wanted = found.clone();
        for (number, page) in &self.record.clusters.pages {
            wanted.clusters.pages.entry(*number).or_insert_with(|| page.clone());
        }
        if versions.head.is_none() && self.record.head.run.is_some() {
            wanted.head = self.record.head.clone();
        } else if versions.head.is_none() {
            let status = rollout.status.clone().unwrap_or_default();
            wanted = record::import(&status, runs.number_in_status(), &runs.all()?, wanted.clusters);
            record::add_spec(&mut wanted, rollout);
        }
        let mut store = Self { record: found, versions, is_current: true };
        for (number, page) in wanted.clusters.pages {
            if store.record.clusters.pages.get(&number) != Some(&page) {
                store.write(Write::Page(number, page), context).await?;
            }
        }
        // The head comes last, so an import that is cut short is made again.
        if store.record.head != wanted.head {
            store.write(Write::Head(Box::new(wanted.head)), context).await?;
        }
        *self = store;
        Ok(())
    }

    /// Reads the record without restoring deleted parts. If it is gone, the copy in memory stays.
    pub(super) async fn read_last(&mut self, context: &Context) -> Result<(), Error> {
        let head = api::<FleetRecord>(context).get_opt(context.key().name()).await?;
        let found =
            Record::decode(head.map(|head| head.spec).unwrap_or_default(), &list_pages(context).await?)
                .map_err(|error| Error::Invalid(error.to_string()))?;
        self.is_current = false;
        self.record.clusters.pages.extend(found.clusters.pages);
        if found.head.run.is_some() {
            self.record.head = found.head;
        }
        Ok(())
    }

    /// Fails if the object is not at the version that was read.
    pub(super) async fn write(&mut self, write: Write, context: &Context) -> Result<(), Error> {
        let rollout = context.key().name();
        self.is_current = false;
        match &write {
            Write::Head(head) => {
                let patch = merge_patch(&json!(self.record.head), &json!(head)).unwrap_or(json!({}));
                let object = FleetRecord::new(rollout, (**head).clone());
                self.versions.head = Some(put(object, self.versions.head.as_ref(), patch, context).await?);
            }
            Write::Page(number, clusters) => {
                let clusters = encode_page(clusters).map_err(|error| Error::Invalid(error.to_string()))?;
                let spec = FleetRecordPageSpec { rollout: rollout.to_owned(), clusters };
                let patch = json!(spec);
                let object = FleetRecordPage::new(&numbered_name(rollout, *number), spec);
                let version = put(object, self.versions.pages.get(number), patch, context).await?;
                self.versions.pages.insert(*number, version);
            }
        }
        self.record.apply(write);
        self.is_current = true;
        Ok(())
    }
}

async fn cached_versions(context: &Context) -> Result<Versions, Error> {
    let key = context.key();
    let heads = context.read(&View::<PartialObjectMeta<FleetRecord>>::all()).await?;
    let pages = context.read(&View::<PartialObjectMeta<FleetRecordPage>>::all()).await?;
    let filed_under = format!("{}/{}", key.namespace().unwrap_or_default(), label_value(key.name()));
    let pages = pages.lookup(&BY_ROLLOUT, &filed_under).items;
    Ok(Versions::new(key.name(), heads.resource_version(key.namespace(), key.name()), &pages))
}

fn api<K: Resource<DynamicType = (), Scope = NamespaceResourceScope>>(context: &Context) -> Api<K> {
    Api::namespaced(context.cluster().client(), context.key().namespace().unwrap_or_default())
}

/// Creates the object, or patches the spec of the one at `version`. Returns the new version.
async fn put<K>(
    mut object: K,
    version: Option<&String>,
    spec_patch: serde_json::Value,
    context: &Context,
) -> Result<String, Error>
where
    K: Resource<DynamicType = (), Scope = NamespaceResourceScope>,
    K: fairlead_runtime::Cached + Serialize + DeserializeOwned + std::fmt::Debug,
{
    object.meta_mut().namespace = context.key().namespace().map(str::to_owned);
    object.meta_mut().resource_version = version.cloned();
    object.labels_mut().insert(ROLLOUT_LABEL.into(), label_value(context.key().name()));
    let written = match version {
        Some(_) => context.patch(&object, json!({ "spec": spec_patch })).await,
        None => {
            let params = PostParams { field_manager: Some(COMPONENT.into()), dry_run: false };
            api::<K>(context).create(&params, &object).await.map_err(Error::from)
        }
    };
    match written {
        Ok(written) => Ok(written.resource_version().unwrap_or_default()),
        Err(error) if error.is_already_exists() || (version.is_some() && error.is_not_found()) => {
            Err(Error::Behind(K::kind(&()).into_owned()))
        }
        Err(error) => Err(error),
    }
}
