//! The objects that one resource selector has picked.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use fairlead_api::sveltos::ResourceSelector;
use fairlead_evaluate::{
    script::{Answer, Filter, Returned},
    selector::Scope,
};
use fairlead_runtime::{Event, Key};
use k8s_openapi::api::core::v1::ObjectReference;
use serde::{Deserialize, de::IgnoredAny};
use tokio::time::Instant;

use super::{
    Environment, Problem,
    reader::{Item, ObjectReader, Options},
};

pub(super) struct Selection {
    /// The position of its selector.
    pub(super) index: usize,
    /// The selector's field path, for error messages.
    place: String,
    filter: Filter,
    options: Options,
    reader: ObjectReader,
    is_compiled: bool,
    /// The selected objects by namespace and name, each with its JSON if bodies are kept.
    selected: BTreeMap<(String, String), Option<Arc<[u8]>>>,
    /// The size of the JSON in `selected`.
    kept_bytes: usize,
    /// The objects whose verdict depends on the current time.
    time_dependent: BTreeSet<Key>,
}

impl Selection {
    /// The selections for one selector. A selector without a namespace gets an extra one for each watched namespace,
    /// and its first selection then picks only cluster-scoped objects.
    pub(super) fn for_selector(
        index: usize,
        selector: &ResourceSelector,
        options: &Options,
    ) -> Result<Vec<Self>, Problem> {
        let namespaces = options.namespaces.iter().filter(|_| selector.namespace.is_empty());
        let narrowed =
            namespaces.map(|namespace| ResourceSelector { namespace: namespace.clone(), ..selector.clone() });
        [selector.clone()]
            .into_iter()
            .chain(narrowed)
            .map(|selector| Self::new(index, &selector, options))
            .collect()
    }

    fn new(index: usize, selector: &ResourceSelector, options: &Options) -> Result<Self, Problem> {
        let place = format!("resourceSelectors[{index}]");
        let scope = Scope::new(selector).map_err(|error| Problem::Source(format!("{place}: {error}")))?;
        let filter = Filter { rules: selector.evaluate_cel.clone(), script: selector.evaluate.clone() };
        Ok(Self {
            index,
            reader: ObjectReader::new(scope, !filter.is_empty(), options),
            is_compiled: filter.is_empty(),
            options: options.clone(),
            place,
            filter,
            selected: BTreeMap::new(),
            kept_bytes: 0,
            time_dependent: BTreeSet::new(),
        })
    }

    pub(super) fn has_any(&self) -> bool {
        !self.selected.is_empty()
    }

    pub(super) fn bodies(&self) -> impl Iterator<Item = &Arc<[u8]>> {
        self.selected.values().flatten()
    }

    /// The kind and namespace that the selector looks in.
    pub(super) fn reference(&self) -> ObjectReference {
        let scope = self.reader.scope();
        let api_version = Some(scope.kind.api_version());
        let kind = Some(scope.kind.kind.clone());
        ObjectReference {
            api_version,
            kind,
            namespace: scope.namespace.clone(),
            ..ObjectReference::default()
        }
    }

    pub(super) fn objects(&self, with_bodies: bool) -> impl Iterator<Item = Returned> {
        self.selected.iter().map(move |((namespace, name), body)| {
            let namespace = Some(namespace.clone()).filter(|namespace| !namespace.is_empty());
            let json =
                body.as_ref().filter(|_| with_bodies).map(|body| String::from_utf8_lossy(body).into_owned());
            Returned {
                reference: ObjectReference { namespace, name: Some(name.clone()), ..self.reference() },
                json,
            }
        })
    }

    pub(super) fn resync(&mut self) {
        self.reader.resync(&self.time_dependent);
    }

    /// Drops the watch and the selected objects.
    pub(super) fn reset(&mut self) {
        self.reader.reset();
        self.selected.clear();
        self.kept_bytes = 0;
        self.time_dependent.clear();
    }

    /// Processes the changed objects, and returns whether all were done before the deadline. Sets `changed` if the
    /// selection changed. `resumes` continues the round that the last deadline cut short.
    pub(super) async fn catch_up(
        &mut self,
        env: &mut Environment<'_>,
        changed: &mut bool,
        resumes: bool,
    ) -> Result<bool, Problem> {
        self.compile(env).await?;
        let place = self.place.clone();
        let unreadable = |error| Problem::Cluster(place.clone(), error);
        if !resumes && self.reader.begin(env.origin).await.map_err(unreadable)? {
            *changed |= self.has_any();
            self.selected.clear();
            self.kept_bytes = 0;
            self.time_dependent.clear();
        }
        let mut has_progressed = false;
        while let Some(batch) = self.reader.next().await.map_err(unreadable)? {
            if let Err(error) = env.origin.check_size(self.kept_bytes) {
                self.reset();
                return Err(unreadable(error));
            }
            // At least one batch is processed, however late the run is.
            if has_progressed && env.deadline.is_some_and(|deadline| deadline <= Instant::now()) {
                return Ok(false);
            }
            has_progressed = true;
            let keeps_terminating = self.options.keeps_terminating;
            let (present, absent): (Vec<_>, _) = batch.into_iter().partition(|item| {
                item.json.as_ref().is_some_and(|json| keeps_terminating || !is_terminating(json))
            });
            absent.iter().for_each(|item| *changed |= self.record_verdict(item, false, false));
            if self.filter.is_empty() || present.is_empty() {
                present.iter().for_each(|item| *changed |= self.record_verdict(item, true, false));
                continue;
            }
            let bodies: Vec<_> = present.iter().filter_map(|item| item.json.clone()).collect();
            for (item, call) in present.iter().zip(env.sandbox.filter(&self.filter, &bodies).await) {
                let read_clock = call.read_clock;
                let kind = &self.reader.scope().kind.kind;
                let answer = env.record_call(call, || format!("{place}, on {kind} {}", item.name()))?;
                *changed |= self.record_verdict(item, answer == Answer::Matches(true), read_clock);
            }
        }
        Ok(true)
    }

    async fn compile(&mut self, env: &mut Environment<'_>) -> Result<(), Problem> {
        if self.is_compiled {
            return Ok(());
        }
        let checked = env.sandbox.check(&self.filter).await;
        let errors = checked.map_err(|error| Problem::Script(format!("{}.evaluate", self.place), error))?;
        for (rule, error) in
            self.filter.rules.iter().zip(errors).filter_map(|(rule, error)| Some((rule, error?)))
        {
            env.counters.failures.inc();
            let message = format!(
                "{}: the CEL rule {:?} does not compile, and counts as false: {error}",
                self.place, rule.name
            );
            env.warnings.push(Event::warning("InvalidRule", message));
        }
        self.is_compiled = true;
        Ok(())
    }

    /// Stores the verdict on one object. Returns whether the selection changed.
    fn record_verdict(&mut self, item: &Item, is_selected: bool, read_clock: bool) -> bool {
        self.reader.done(item);
        if read_clock {
            self.time_dependent.insert(item.key.clone());
        } else {
            self.time_dependent.remove(&item.key);
        }
        let name = (item.key.namespace().unwrap_or_default().to_owned(), item.key.name().to_owned());
        let body = is_selected.then(|| item.json.clone().filter(|_| self.options.keeps_bodies));
        let before = match body.clone() {
            Some(body) => self.selected.insert(name, body),
            None => self.selected.remove(&name),
        };
        let size =
            |entry: &Option<Option<Arc<[u8]>>>| entry.iter().flatten().map(|json| json.len()).sum::<usize>();
        self.kept_bytes = self.kept_bytes + size(&body) - size(&before);
        before != body
    }
}

fn is_terminating(json: &[u8]) -> bool {
    #[derive(Deserialize)]
    struct Object {
        metadata: Metadata,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Metadata {
        deletion_timestamp: Option<IgnoredAny>,
    }
    serde_json::from_slice(json).is_ok_and(|object: Object| object.metadata.deletion_timestamp.is_some())
}
