use fairlead_runtime::{Error, Index, View};
use fairlead_testkit::{Fault, eventually};
use futures::{StreamExt, stream};
use k8s_openapi::{
    api::core::v1::ConfigMap, apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use kube::{
    Api, CustomResourceExt, ResourceExt,
    api::{DeleteParams, Patch, PatchParams, PostParams},
    core::{ApiResource, GroupVersionKind, PartialObjectMeta, Selector},
};
use serde_json::{Value, json};

use crate::support::*;

#[tokio::test]
async fn views_of_one_kind_share_a_watch_that_ends_with_the_last() {
    let fixture = Fixture::new().await;
    fixture.put_widget("a", 3).await;
    let whole = fixture.cluster.store(&fixture.widgets());
    let sizes = fixture.cluster.store(&fixture.widgets().project(|widget| widget.spec.size));
    let namespace = Some(fixture.namespace.as_str());
    let widget = whole.fresh().await.unwrap().get(namespace, "a").unwrap().unwrap();
    assert_eq!((widget.spec.size, widget.metadata.managed_fields), (3, None));
    assert_eq!(sizes.fresh().await.unwrap().get(namespace, "a").unwrap(), Some(3));
    assert_eq!((fixture.read_count("widgets"), fixture.proxy.open_watches()), (1, 1));

    let late = fixture.cluster.store(&fixture.widgets().project(|widget| widget.name_any()));
    assert_eq!(late.fresh().await.unwrap().list(None).items, ["a"]);
    drop((whole, sizes));
    fixture.put_widget("b", 1).await;
    until("the second widget", async || late.peek().list(None).items, |names| names == &["a", "b"]).await;
    drop(late);
    until("the watch to end", async || fixture.proxy.open_watches(), |open| *open == 0).await;
}

#[tokio::test]
async fn a_list_of_several_pages_arrives_whole_and_typed() {
    let fixture = Fixture::new().await;
    let maps = fixture.api::<ConfigMap>();
    let create = async |number| {
        let map = json!({ "metadata": { "name": format!("map-{number:04}") }, "data": { "text": "}]\"" } });
        maps.create(&PostParams::default(), &serde_json::from_value(map).unwrap()).await.unwrap();
    };
    stream::iter(0..510).for_each_concurrent(8, create).await;

    let view = View::<Value>::of(ApiResource::erase::<ConfigMap>(&())).in_namespace(&fixture.namespace);
    let listed = fixture.cluster.store(&view).fresh().await.unwrap().list(None).items;
    assert_eq!((listed.len(), fixture.read_count("configmaps")), (510, 2));
    assert_eq!([&listed[509]["kind"], &listed[509]["metadata"]["name"]], ["ConfigMap", "map-0509"]);

    let metadata = View::<PartialObjectMeta<ConfigMap>>::all().in_namespace(&fixture.namespace);
    assert_eq!(fixture.cluster.store(&metadata).fresh().await.unwrap().list(None).items.len(), 510);
}

#[tokio::test]
async fn an_index_follows_edits_and_deletions() {
    static BY_SIZE: Index<Widget> = Index::new(|widget| vec![widget.spec.size.to_string()]);
    let fixture = Fixture::new().await;
    fixture.put_widget("a", 1).await;
    fixture.put_widget("b", 1).await;
    let reader = fixture.cluster.store(&fixture.widgets()).fresh().await.unwrap();
    let sized = |size| reader.lookup(&BY_SIZE, size).items.iter().map(Widget::name_any).collect::<Vec<_>>();
    assert_eq!(sized("1"), ["a", "b"]);

    fixture.put_widget("a", 2).await;
    fixture.delete_widget("b").await;
    until("the index to follow", async || sized("1"), Vec::is_empty).await;
    assert_eq!(sized("2"), ["a"]);
}

#[tokio::test]
async fn a_read_shows_this_processs_writes_however_late_the_watch_is() {
    let fixture = Fixture::new().await;
    fixture.proxy.intercept(|request| request.is_watch().then_some(Fault::Delay(millis(300))));
    let chosen = fixture.widgets().with_labels(Selector::from_iter([("chosen", "yes")]));
    let stores = [fixture.cluster.store(&fixture.widgets()), fixture.cluster.store(&chosen)];
    let counts = async || {
        let count = async |index: usize| stores[index].fresh().await.unwrap().list(None).items.len();
        (count(0).await, count(1).await)
    };
    assert_eq!(counts().await, (0, 0));

    let api = Api::<Widget>::namespaced(fixture.cluster.client(), &fixture.namespace);
    let label = async |value: &str| {
        let patch = Patch::Merge(json!({ "metadata": { "labels": { "chosen": value } } }));
        api.patch("a", &PatchParams::default(), &patch).await.unwrap();
    };
    api.create(&PostParams::default(), &Widget::new("a", WidgetSpec { size: 1 })).await.unwrap();
    assert_eq!(counts().await, (1, 0));
    label("yes").await;
    assert_eq!(counts().await, (1, 1));
    label("no").await;
    assert_eq!(counts().await, (1, 0));
    api.delete("a", &DeleteParams::default().dry_run()).await.unwrap();
    assert_eq!(counts().await, (1, 0));
    api.delete("a", &DeleteParams::default()).await.unwrap();
    assert_eq!(counts().await, (0, 0));

    // Both writes are answered before the watch reports either.
    api.create(&PostParams::default(), &Widget::new("a", WidgetSpec { size: 1 })).await.unwrap();
    api.delete("a", &DeleteParams::default()).await.unwrap();
    assert_eq!(counts().await, (0, 0));
}

#[tokio::test]
async fn an_object_that_does_not_decode_is_reported_and_spoils_no_other() {
    let fixture = Fixture::new().await;
    fixture.put_widget("a", 3).await;
    fixture.put_widget("b", -1).await;
    let (_running, log) = fixture.run_logger(fixture.widgets());
    log.wait_for("a=3").await;
    fixture.put_widget("a", -2).await;

    let events =
        until("a warning on each", async || fixture.events().await, |events| events.len() == 2).await;
    assert_eq!(
        events.iter().map(|e| e.involved_object.name.as_deref().unwrap()).collect::<Vec<_>>(),
        ["a", "b"]
    );
    let message = events[1].message.as_deref().unwrap();
    assert!(
        message.contains(&format!("Widget {}/b cannot be read: spec.size: expected u32", fixture.namespace))
    );
    let listing = fixture.cluster.store(&fixture.widgets()).fresh().await.unwrap().list(None);
    assert_eq!((listing.items.len(), listing.undecodable.len()), (0, 2));

    fixture.put_widget("b", 4).await;
    log.wait_for("b=4").await;
    assert_eq!(log.lines(), ["a=3", "b=4"], "neither was taken for deleted");
    assert_eq!(fixture.read_count("widgets"), 1);
}

#[tokio::test]
async fn a_kind_comes_and_goes_with_its_definition() {
    // The timeout is so long that only a watch on the definition can find the kind in time.
    let fixture = Fixture::with(|timeouts| timeouts.watch = millis(280_000)).await;
    let definition = serde_json::to_string(&Widget::crd()).unwrap().replace("idget", "hatsit");
    let definition: CustomResourceDefinition = serde_json::from_str(&definition).unwrap();
    let kind = GroupVersionKind::gvk("example.test", "v1", "Whatsit");
    let store = fixture.cluster.store(&View::<Value>::of(ApiResource::from_gvk(&kind)));
    let state = async || store.fresh().await.map(|reader| reader.list(None).items.len());
    assert!(matches!(state().await, Err(Error::NotServed(_))));
    assert!(matches!(fixture.cluster.discover(&kind).await, Err(Error::NotServed(_))));

    for _ in 0..2 {
        fixture.plane.install(std::slice::from_ref(&definition)).await.unwrap();
        let whatsit = "{apiVersion: example.test/v1, kind: Whatsit, metadata: {name: a}, spec: {size: 1}}";
        eventually("the kind to take writes", async || {
            fixture.plane.apply(&fixture.namespace, whatsit).await
        })
        .await;
        until("the object", state, |state| matches!(state, Ok(1))).await.unwrap();

        let definitions = Api::<CustomResourceDefinition>::all(fixture.plane.client().unwrap());
        definitions.delete(&definition.name_any(), &DeleteParams::default()).await.unwrap();
        until("the kind to go", state, |state| matches!(state, Err(Error::NotServed(_)))).await.unwrap_err();
        assert!(store.peek().list(None).items.is_empty());
    }
}

#[tokio::test]
async fn an_impersonated_user_has_no_rights_but_their_own_whatever_the_kubeconfig_acts_as() {
    let fixture = Fixture::new().await;
    let mut config = fixture.plane.config().unwrap();
    config.auth_info.impersonate = Some("root".into());
    config.auth_info.impersonate_groups = Some(vec!["system:masters".into()]);
    let cluster = fairlead_runtime::Cluster::connect(config, Default::default()).await.unwrap();
    let own = cluster.store(&fixture.widgets());
    own.fresh().await.unwrap();
    let theirs = cluster.impersonating("kim").unwrap().store(&fixture.widgets()).fresh().await;
    let refusal = theirs.err().unwrap();
    assert!(refusal.is_forbidden() && refusal.to_string().contains("kim"), "{refusal}");
}
