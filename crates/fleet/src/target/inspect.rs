//! Previews what a run would find in one cluster. It only reads.

use fairlead_api::fleet::{FleetRolloutSpec, Target, Targets};
use fairlead_runtime::{Cluster, Error, View};

use super::{
    connection::resource,
    field::{self, Object},
    refusals, review, rights, user,
};
use crate::tags::split_digest;

/// What was found in one cluster.
#[derive(Debug, Default)]
pub struct Inspection {
    /// Each field with its present and its next value, such as `Deployment shop/api, container app: 1.0 → 1.1`.
    pub changes: Vec<String>,
    /// Each thing that is wrong, as a clause.
    pub problems: Vec<String>,
}

/// `cluster` is the member called `member`, as the hub reaches it. `namespace` is the FleetRollout's.
///
/// Rights on what Flux or Argo CD applies, and for scripted checks, are not looked at. Nor is a registry asked.
///
/// # Errors
///
/// If the cluster or the hub does not answer.
pub async fn inspect(
    (cluster, member): (&Cluster, &str),
    hub: &Cluster,
    namespace: &str,
    spec: &FleetRolloutSpec,
    version: &str,
) -> Result<Inspection, Error> {
    let account = &spec.service_account_name;
    let user = user(namespace, account);
    let targets = spec.all_targets(namespace);
    let mut inspection = Inspection::default();
    let inspect_targets = async {
        let as_account = cluster.impersonating(&user)?;
        let in_member = Vec::from_iter(targets.iter().filter(|target| !target.is_on_hub()));
        let mut needed = review::for_targets(&as_account, &in_member, member, namespace).await?;
        needed.extend(rights::for_checks(spec.all_checks(), &spec.before, namespace));
        if let Some(first) = targets.first().filter(|_| spec.has_steps()) {
            needed.extend(rights::for_steps(spec.traffic.as_ref(), &first.namespace_in(member, namespace)));
        }
        let missing = review::missing(&as_account, needed).await?;
        if !missing.is_empty() {
            inspection.problems.push(rights::explain(&user, &missing, account));
            return Ok(());
        }
        let taken_over: Targets = targets.iter().filter(|target| target.take_over).cloned().collect();
        let jobs = spec.before.iter().map(|job| {
            format!("first the Job {}{}", job.name, if job.once { ", in one cluster only" } else { "" })
        });
        inspection.changes.extend(jobs);
        let mut objects = Vec::new();
        for group in field::by_object(&targets) {
            let Some(first) = group.first() else { continue };
            // A person is seldom allowed to act as an account on the hub.
            let place = if first.is_on_hub() { hub } else { &as_account };
            match read(place, first, &group, member, namespace).await? {
                Found::Object(object) => {
                    inspection.add(&object, spec, version, &taken_over);
                    objects.push(*object);
                }
                Found::LeftOut(why) => inspection.changes.push(why),
                Found::Problem(why) => inspection.problems.push(why),
            }
        }
        if objects.is_empty() && inspection.problems.is_empty() {
            inspection.problems.push("none of the targets exists".into());
        } else if inspection.problems.is_empty() {
            inspection.problems.extend(refusals::for_size(&objects));
            inspection.problems.extend(refusals::for_digest(version, spec.release.pin_digest, &objects));
        }
        Ok::<_, Error>(())
    };
    match inspect_targets.await {
        Err(error) if error.is_forbidden() => {
            inspection.problems.push(rights::explain_refusal(&error, account))
        }
        outcome => outcome?,
    }
    Ok(inspection)
}

enum Found {
    Object(Box<Object>),
    /// An optional target does not exist.
    LeftOut(String),
    Problem(String),
}

/// `first` is the first of `targets`, which all name one object.
async fn read(
    cluster: &Cluster,
    first: &Target,
    targets: &[&Target],
    member: &str,
    namespace: &str,
) -> Result<Found, Error> {
    let description = field::describe(first, member, namespace);
    let name = first.name_in(member);
    let namespace = first.namespace_in(member, namespace);
    let json = match resource(cluster, first).await? {
        Some(resource) => cluster.fetch(&View::of(resource), Some(&namespace), &name).await?,
        None => None,
    };
    if let Some(json) = json {
        let object = Object::new(targets, description, json, true);
        return Ok(object.map_or_else(Found::Problem, |object| Found::Object(Box::new(object))));
    }
    let hint = review::similar_names(cluster, first, &namespace, &name).await;
    Ok(match targets.iter().all(|target| target.optional) {
        true => Found::LeftOut(format!("{description} does not exist, and is left out.{hint}")),
        false => Found::Problem(format!("{description} does not exist.{hint}")),
    })
}

impl Inspection {
    fn add(&mut self, object: &Object, spec: &FleetRolloutSpec, version: &str, taken_over: &Targets) {
        let what = &object.description;
        let paused = object.kind().paused_reason(&object.json).map(str::to_owned);
        let obstacles = paused.into_iter().chain(object.kind().unsafe_write_reason(&object.json));
        self.problems.extend(obstacles.map(|why| format!("{what} {why}")));
        let managed =
            object.fields.iter().find_map(|field| refusals::for_managers(object, field, taken_over));
        self.problems.extend(managed.map(|hold| hold.message));
        for field in &object.fields {
            let next = match (split_digest(version), &field.image) {
                ((tag, _), None) => tag.to_owned(),
                ((tag, None), Some(_)) if field.has_digest() || spec.release.pin_digest => {
                    format!("{tag}@DIGEST")
                }
                _ => version.to_owned(),
            };
            let present = if field.content.is_empty() { "not set" } else { &field.content };
            self.changes.push(format!(
                "{what}{}: {present} → {}",
                field::name(&field.target),
                field.render(&next)
            ));
        }
    }
}
