use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use fairlead_runtime::{
    Clusters, Controller, Election, Fleet, Manager, ManagerError, Next, provider::KubeconfigSecrets,
};
use fairlead_testkit::Fault;
use k8s_openapi::api::coordination::v1::Lease;
use kube::{ResourceExt, api::ListParams};
use parking_lot::Mutex;

use crate::support::*;

const MEMBERS: usize = 24;
const LEASE_MILLIS: u64 = 9000;

/// Which replicas have a running pass in each cluster, and a log of each pass's start.
#[derive(Clone, Default)]
struct Work {
    present: Arc<Mutex<BTreeMap<String, Vec<&'static str>>>>,
    log: Log,
}

/// A pass that never ends, until it is cancelled.
struct Pass(Work, String, &'static str);

impl Drop for Pass {
    fn drop(&mut self) {
        let Self(work, cluster, replica) = self;
        work.present.lock().entry(cluster.clone()).or_default().retain(|other| other != replica);
    }
}

impl Work {
    fn controller(&self, fixture: &Fixture, replica: &'static str) -> Controller {
        let work = self.clone();
        Controller::of("endless", fixture.widgets()).in_clusters(Clusters::All).reconcile(
            move |_, context| {
                let pass = Pass(work.clone(), context.key().cluster().to_owned(), replica);
                let mut present = work.present.lock();
                let replicas = present.entry(pass.1.clone()).or_default();
                replicas.push(replica);
                work.log.push(format!("{} in {:?}", replicas.join(" overlaps "), pass.1));
                async move {
                    context.stopping().await;
                    drop(pass);
                    Ok(Next::on_change())
                }
            },
        )
    }

    /// Waits until these replicas share all clusters, and returns the replica of each.
    async fn until_shared_by(&self, replicas: &[&str]) -> BTreeMap<String, &'static str> {
        let read = async || {
            let present = self.present.lock();
            BTreeMap::from_iter(
                present.iter().filter_map(|(cluster, all)| Some((cluster.clone(), *all.first()?))),
            )
        };
        let is_shared = |shares: &BTreeMap<String, &str>| {
            shares.len() == MEMBERS + 1
                && BTreeSet::from_iter(shares.values()) == BTreeSet::from_iter(replicas)
        };
        let shares = until("the replicas' shares", read, is_shared).await;
        assert_eq!(self.log.mentioning("overlaps"), [""; 0]);
        shares
    }
}

/// Each member is the local cluster under another name, and has the one Widget.
async fn fleet() -> Fixture {
    let fixture = Fixture::new().await;
    fixture.put_widget("a", 1).await;
    for number in 0..MEMBERS {
        fixture.register(&format!("edge-{number}"), &fixture).await;
    }
    fixture
}

struct Replica {
    operator: Operator,
    fleet: Fleet,
    connection: Fixture,
}

fn election(fixture: &Fixture, lease_millis: u64) -> Election {
    Election::new(&fixture.namespace, "leader").lease_duration(millis(lease_millis))
}

async fn start(fixture: &Fixture, build: impl FnOnce(Manager) -> Manager) -> Replica {
    let connection = Fixture::new().await;
    let manager = Manager::new(connection.cluster.clone())
        .provider(KubeconfigSecrets::in_namespace(&fixture.namespace));
    Replica { fleet: manager.fleet(), operator: Operator::start(build(manager)), connection }
}

async fn replica(fixture: &Fixture, work: &Work, name: &'static str) -> Replica {
    start(fixture, |manager| {
        manager.sharding(election(fixture, LEASE_MILLIS)).controller(work.controller(fixture, name))
    })
    .await
}

fn connected(fleet: &Fleet) -> BTreeSet<String> {
    let members = fleet.members().into_iter().filter(|member| member.cluster().is_ok());
    members.map(|member| member.name().to_owned()).collect()
}

/// Waits until each replica knows all the others, and no member is moving.
async fn until_settled(replicas: &[&Replica]) {
    let read = async || {
        let views = replicas
            .iter()
            .map(|replica| (replica.fleet.replicas().others().count(), connected(&replica.fleet).len()));
        Vec::from_iter(views)
    };
    let is_settled = |views: &Vec<(usize, usize)>| {
        views.iter().all(|(others, _)| others + 1 == views.len())
            && views.iter().map(|(_, members)| members).sum::<usize>() == MEMBERS
    };
    until("the replicas to agree", read, is_settled).await;
}

#[tokio::test]
async fn a_replica_that_comes_or_goes_moves_only_its_share_and_never_works_beside_another() {
    let fixture = fleet().await;
    let work = Work::default();
    let first = replica(&fixture, &work, "first").await;
    work.until_shared_by(&["first"]).await;
    let second = replica(&fixture, &work, "second").await;
    until_settled(&[&first, &second]).await;
    let of_two = work.until_shared_by(&["first", "second"]).await;
    let begun = work.log.lines().len();

    let third = replica(&fixture, &work, "third").await;
    until_settled(&[&first, &second, &third]).await;
    let of_three = work.until_shared_by(&["first", "second", "third"]).await;
    assert!(work.log.lines()[begun..].iter().all(|line| line.starts_with("third")), "{:?}", work.log.lines());
    assert_eq!(of_three[""], "first");
    let own = of_three.iter().filter(|(_, replica)| **replica == "third").map(|(member, _)| member.clone());
    assert_eq!(connected(&third.fleet), own.collect());

    third.operator.shut_down().await.unwrap();
    assert_eq!(work.until_shared_by(&["first", "second"]).await, of_two);
    first.operator.shut_down().await.unwrap();
    work.until_shared_by(&["second"]).await;
    let leases = async || fixture.api::<Lease>().list(&ListParams::default()).await.unwrap().items.len();
    until("the released Leases to be deleted", leases, |leases| *leases == 2).await;
}

#[tokio::test]
async fn a_replica_that_is_cut_off_or_whose_lease_is_deleted_stops_before_its_members_move() {
    let fixture = fleet().await;
    let work = Work::default();
    let leader = replica(&fixture, &work, "leader").await;
    work.until_shared_by(&["leader"]).await;
    let cut_off = replica(&fixture, &work, "cut-off").await;
    let deleted = replica(&fixture, &work, "deleted").await;
    until_settled(&[&leader, &cut_off, &deleted]).await;
    work.until_shared_by(&["leader", "cut-off", "deleted"]).await;

    let member = cut_off.fleet.get(connected(&cut_off.fleet).first().unwrap()).unwrap();
    cut_off.connection.proxy.intercept(|request| request.path.contains("leases").then_some(Fault::Hang));
    let renewal = deleted
        .connection
        .proxy
        .requests()
        .into_iter()
        .find(|request| request.is_write() && request.path.contains("leases/leader-"));
    fixture.delete::<Lease>(renewal.unwrap().path.rsplit('/').next().unwrap()).await;
    for stopped in [cut_off.operator, deleted.operator] {
        assert!(matches!(stopped.ended().await, Err(ManagerError::LeadershipLost { .. })));
    }
    let widgets = kube::Api::<Widget>::namespaced(member.client(), &fixture.namespace);
    assert!(widgets.delete("a", &Default::default()).await.is_err());
    work.until_shared_by(&["leader"]).await;
}

#[tokio::test]
async fn replicas_leave_every_member_to_a_leader_without_sharding() {
    let fixture = fleet().await;
    let work = Work::default();
    let unsharded = |manager: Manager| {
        manager.leader_election(election(&fixture, LEASE_MILLIS)).controller(work.controller(&fixture, "old"))
    };
    let old = start(&fixture, unsharded).await;
    work.until_shared_by(&["old"]).await;
    let new = replica(&fixture, &work, "new").await;
    until(
        "the replica to look three times",
        async || new.connection.read_count("leases"),
        |lists| *lists > 2,
    )
    .await;
    assert_eq!(connected(&new.fleet).len(), 0);
    old.operator.shut_down().await.unwrap();
    work.until_shared_by(&["new"]).await;
}

#[tokio::test]
async fn a_local_controller_runs_on_the_leader_and_reaches_another_replicas_member() {
    let fixture = fleet().await;
    let log = Log::default();
    let with_reader = |name: &'static str| {
        let log = log.clone();
        let widgets = fixture.widgets();
        let reader = Controller::of("reader", fixture.maps()).reconcile(move |map, context| {
            let log = log.clone();
            let widgets = widgets.clone();
            async move {
                let member = context.in_cluster(&map.name_any()).await?;
                log.push(format!("{name} read {}", member.read(&widgets).await?.list(None).items.len()));
                Ok(Next::on_change())
            }
        });
        |manager: Manager| manager.sharding(election(&fixture, LEASE_MILLIS)).controller(reader)
    };
    let leader = start(&fixture, with_reader("leader")).await;
    until("a leader", async || leader.fleet.replicas(), |all| all.is_sharded() && all.works_in("")).await;
    let follower = start(&fixture, with_reader("follower")).await;
    until_settled(&[&leader, &follower]).await;

    let theirs = connected(&follower.fleet).pop_first().unwrap();
    fixture.put_map(serde_json::json!({ "name": theirs }), serde_json::json!({})).await;
    log.wait_for("leader read 1").await;
    assert_eq!(&connected(&leader.fleet) & &connected(&follower.fleet), BTreeSet::from([theirs]));
    assert_eq!(log.mentioning("follower"), [""; 0]);
}

#[tokio::test]
async fn a_replica_keeps_its_share_while_a_newcomer_has_yet_to_list_the_others() {
    let fixture = fleet().await;
    let work = Work::default();
    let first = replica(&fixture, &work, "first").await;
    work.until_shared_by(&["first"]).await;
    let lease = serde_json::json!({
        "apiVersion": "coordination.k8s.io/v1",
        "kind": "Lease",
        "metadata": { "name": "newcomer", "labels": { "fairlead.dev/replica-of": "leader" } },
        "spec": { "holderIdentity": "newcomer_sharded", "leaseDurationSeconds": 3600 },
    });
    fixture.apply(lease).await;
    let replicas =
        until("the newcomer", async || first.fleet.replicas(), |seen| seen.others().count() == 1).await;
    for member in (0..MEMBERS).map(|number| format!("edge-{number}")) {
        assert_eq!(replicas.works_in(&member), replicas.other_owner(&member).is_none(), "{member}");
    }
}
