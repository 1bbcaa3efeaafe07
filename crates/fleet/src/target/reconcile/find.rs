//! Reads the objects that a task's targets name.

use fairlead_api::fleet::Target;
use fairlead_runtime::Error;

use super::Reconciler;
use crate::{
    step::{ClusterTask, Goal, Outcome},
    target::{
        field::{self, Object},
        member_api::MemberApi,
    },
};

/// The objects of a task's targets.
#[derive(Default)]
pub(super) struct Found {
    pub(super) objects: Vec<Object>,
    /// The targets that were not read, with the position of the object that follows each.
    pub(super) unread: Vec<(usize, Target)>,
    /// What kept the first required object from being read.
    pub(super) obstacle: Option<Result<Outcome, Error>>,
}

impl<A: MemberApi> Reconciler<'_, A> {
    /// The task's targets. A revert also has the fields that were written and are no longer targets.
    fn targets(&self) -> Vec<Target> {
        let ClusterTask { goal, targets, previous_contents, .. } = self.task;
        let dropped =
            previous_contents.iter().filter(|old| *goal == Goal::Revert && !targets.has(&old.field));
        targets
            .iter()
            .cloned()
            .chain(dropped.map(|old| Target { optional: true, ..Target::clone(&old.field) }))
            .collect()
    }

    fn may_be_missing(&self, target: &Target) -> bool {
        target.optional
            || (matches!(self.task.goal, Goal::Revert | Goal::Watch) && !self.task.required.has(target))
    }

    /// Reads every object, also after one has failed.
    pub(super) async fn find(&mut self) -> Found {
        let mut found = Found::default();
        let mut missing = None;
        let targets = self.targets();
        for group in field::by_object(&targets) {
            let Some(first) = group.first().copied() else { continue };
            let description = field::describe(first, &self.task.member.name, self.api.namespace());
            let obstacle = match self.api.get(first).await {
                Ok(Some(json)) => match Object::new(&group, description, json, self.task.is_unresolved) {
                    Ok(object) => {
                        found.objects.extend(Some(object).filter(|object| !object.fields.is_empty()));
                        continue;
                    }
                    Err(why) => Some(Ok(Outcome::refused(why))),
                },
                Ok(None) if group.iter().all(|target| self.may_be_missing(target)) => {
                    missing.get_or_insert(description);
                    None
                }
                Ok(None) => Some(Ok(Outcome::Missing(format!(
                    "{description} does not exist{}",
                    self.hint(first).await
                )))),
                Err(error) => Some(Err(error)),
            };
            found.unread.extend(group.into_iter().map(|target| (found.objects.len(), target.clone())));
            found.obstacle = found.obstacle.or(obstacle);
        }
        if found.objects.is_empty() {
            let others = if targets.len() > 1 { ", nor does any other target" } else { "" };
            let what = missing.unwrap_or("the container".into());
            found.obstacle.get_or_insert(Ok(Outcome::Missing(format!("{what} does not exist{others}"))));
        }
        found
    }

    /// A suggestion of another name for a target that does not exist, to follow a sentence.
    async fn hint(&mut self, target: &Target) -> String {
        if self.task.goal == Goal::Preflight && !self.state.similar_names.contains_key(&target.name) {
            self.state.similar_names.insert(target.name.clone(), self.api.similar_names(target).await);
        }
        let hint = self.state.similar_names.get(&target.name).filter(|hint| !hint.is_empty());
        hint.map(|hint| format!(".{hint}")).unwrap_or_default()
    }
}
