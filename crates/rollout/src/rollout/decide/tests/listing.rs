use fairlead_oci::Manifest;

use super::*;

#[test]
fn releases_are_listed_in_order_of_first_sighting_and_never_moved() {
    let mut world = World::running(json!({}));
    world.close_gate().release("3").release("2");
    world.observed.latest =
        Ok(Some(Latest { tag: "3".into(), digest: Some("other".into()), image: String::new() }));
    let status = world.settle().status();
    assert_eq!(tags(&status.available_releases), ["1", "3", "2"]);
    assert_eq!(status.available_releases[1].digest.as_deref(), Some("sha256:3"));
    assert_eq!(tags(&status.release_candidates), ["2", "3"]);
}

#[test]
fn with_no_release_nothing_is_deployed_and_ready_says_so() {
    let mut world = World::new(json!({}));
    world.settle();
    assert_eq!(world.condition("Ready"), "False RolloutSucceeded: No releases available");
    assert_eq!(
        world.condition("ReleasesUpdated"),
        "True ReleasesUpdated: Available releases were updated successfully from ImagePolicy"
    );
    assert_eq!((world.history().as_str(), world.event_messages("RolloutSucceeded").len()), ("", 1));
    assert_eq!(world.pin(Some("0.9")).history(), "0.9 Succeeded");
}

#[test]
fn a_missing_policy_stops_only_automatic_deployments_and_ready_recovers() {
    let mut world = World::running(json!({ "bakeTime": "20s" }));
    world.release("2").release("3");
    let policy = std::mem::replace(&mut world.observed.latest, Err("no policy".into()));
    assert_eq!(world.wait_until(30).history(), "2 Succeeded, 1 Succeeded");
    assert_eq!(world.condition("Ready"), "False RolloutFailed: no policy");
    assert_eq!(
        world.annotate(&[("force-deploy", "1")]).wait_until(50).history(),
        "1 Succeeded, 2 Succeeded, 1 Succeeded"
    );
    assert_eq!(world.event_messages("RolloutFailed"), ["no policy"]);

    world.observed.latest = policy;
    world.close_gate();
    assert_eq!(
        world.condition("Ready"),
        "True BakeTimePassed: Bake time completed successfully (no errors within bake time)."
    );
}

#[test]
fn metadata_that_comes_late_is_filled_in_everywhere_but_never_replaced() {
    let mut world = World::running(json!({}));
    let answer = |world: &mut World, revision: &str, title: Option<&str>| {
        let manifest =
            Manifest { revision: Some(revision.into()), title: title.map(Into::into), ..Manifest::default() };
        let manifest = Arc::new(manifest);
        world.observed.metadata =
            Metadata { by_tag: [("1".into(), manifest.clone())].into(), latest: Some(manifest) };
        world.settle();
    };
    answer(&mut world, "abc", Some("Web"));
    world.observed.metadata = Metadata::default();
    assert_eq!(world.settle().status().title.as_deref(), Some("Web"), "a failed read leaves it");
    answer(&mut world, "def", None);
    assert_eq!(world.status().title, None);
    assert_eq!(world.entry().version.revision.as_deref(), Some("abc"));
    assert_eq!(world.status().available_releases[0], world.entry().version);
}

#[test]
fn releases_are_pruned_only_with_the_history_and_keep_the_longest_tail() {
    // Releases 1 to 6 are listed and 6 is deployed after `previous`. Those in `old` are 8 days old.
    let kept = |previous: &str, old: &[&str], min_count: u32, limit: u32| {
        let mut world =
            World::running(json!({ "versionHistoryLimit": limit, "availableReleasesMinCount": min_count }));
        world
            .close_gate()
            .release("2")
            .release("3")
            .release("4")
            .release("5")
            .release("6")
            .pin(Some(previous));
        for release in &mut world.observed.rollout.status.as_mut().unwrap().available_releases {
            release.created = old.contains(&release.tag.as_str()).then(|| Time(at(-8 * 86_400)));
        }
        assert_eq!(world.pin(Some("6")).entry().id, Some(3));
        tags(&world.status().available_releases).concat()
    };
    assert_eq!(kept("5", &["5"], 1, 3), "123456", "the history was not cut");
    assert_eq!(kept("3", &["5"], 1, 2), "3456", "from the earliest in the history");
    assert_eq!(kept("5", &["1", "2"], 1, 2), "3456", "after the last old one");
    assert_eq!(kept("5", &["5"], 4, 2), "3456", "the minimum count");
    assert_eq!(kept("5", &[], 1, 2), "123456", "an unknown age is never old");
}

#[test]
fn the_list_is_capped_by_dropping_the_oldest_that_were_never_deployed() {
    let mut world = World::running(json!({}));
    let listed = &mut world.close_gate().observed.rollout.status.as_mut().unwrap().available_releases;
    listed.extend((2..=1000).map(|number| decode(json!({ "tag": number.to_string() }))));
    let listed = tags(&world.release("1001").status().available_releases);
    assert_eq!((listed.len(), &listed[..2], listed[999]), (1000, &["1", "3"][..], "1001"));
}

#[test]
fn unpinning_from_an_unlisted_tag_halts_updates_with_one_warning() {
    let mut world = World::running(json!({}));
    world.pin(Some("hotfix"));
    assert_eq!(
        (world.entry().version.digest.clone(), world.event_messages("CurrentVersionNotListed").len()),
        (None, 0)
    );
    world.pin(None).release("2").release("3");
    assert_eq!(world.history(), "hotfix Succeeded, 1 Succeeded");
    assert_eq!(tags(&world.status().available_releases), ["1", "2", "3"]);
    assert_eq!(world.event_messages("CurrentVersionNotListed").len(), 1);
}
