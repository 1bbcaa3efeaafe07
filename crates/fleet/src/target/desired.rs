//! Works out what each field is to hold for a task, and the one value that stands for all fields. No I/O.

use std::sync::Arc;

use fairlead_api::fleet::FieldContent;
use fairlead_runtime::text::truncate;

use super::field::{Field, Object};
use crate::{
    step::{ClusterTask, FoundField, Goal, MAX_VALUE_BYTES, Mark, Restores, digest_for},
    tags::{is_valid_release, split_digest},
};

pub(super) struct Desired<'a> {
    task: &'a ClusterTask,
    /// The pins that this cluster has resolved, and that the run does not have yet.
    resolved: &'a [String],
    /// The repositories of all the cluster's fields.
    repositories: Vec<String>,
}

impl<'a> Desired<'a> {
    pub(super) fn new(task: &'a ClusterTask, objects: &[Object], resolved: &'a [String]) -> Self {
        let mut desired = Self { task, resolved, repositories: Vec::new() };
        let named =
            fields(objects).filter_map(|field| desired.repository(field)).map(str::to_owned).collect();
        desired.repositories = named;
        desired
    }

    pub(super) fn repository<'b>(&'b self, field: &'b Field) -> Option<&'b str> {
        field.image.as_ref()?.repository.as_deref().or(self.task.pins.default_repository.as_deref())
    }

    /// Whether the field is written with a digest although the release names none.
    pub(super) fn needs_pin(&self, field: &Field) -> bool {
        field.has_digest() || (self.task.pins.pins_all && field.image.is_some())
    }

    /// The digest with which the field would get this release.
    pub(super) fn digest<'b>(&'b self, field: &'b Field, release: &'b str) -> Option<&'b str> {
        field.image.as_ref()?;
        let pinned = || {
            let repository = self.repository(field).filter(|_| self.needs_pin(field))?;
            let own = Vec::from_iter(self.repositories.iter().map(String::as_str));
            let resolved = if release == self.task.value { self.resolved } else { &[] };
            let mut lists = [self.task.pins.for_release(release), resolved].into_iter();
            lists.find_map(|pins| digest_for(pins, repository, &own))
        };
        split_digest(release).1.or_else(pinned)
    }

    fn reference(&self, field: &Field, release: &str) -> String {
        let (tag, _) = split_digest(release);
        self.digest(field, release).map_or(tag.to_owned(), |digest| format!("{tag}@{digest}"))
    }

    /// If the release's digest is not known, the field may have any digest.
    fn field_has_release(&self, field: &Field, release: &str) -> bool {
        let Some((tag, digest)) = field.reference().map(split_digest) else { return false };
        let has_digest = self
            .digest(field, release)
            .map_or(!tag.is_empty() || digest.is_none(), |wanted| Some(wanted) == digest);
        tag == split_digest(release).0 && has_digest
    }

    fn unwanted_releases(&self) -> impl Iterator<Item = &String> + Clone {
        self.task.rejected.iter().chain(Some(&self.task.release).filter(|_| self.task.goal == Goal::Revert))
    }

    fn previous(&self, field: &Field) -> Option<&FieldContent> {
        self.task.previous_contents.iter().find(|previous| previous.field.is_same_field(&field.target))
    }

    /// What must be written to the field. `None` if it is as it should be, or nothing is expected of it.
    pub(super) fn change(&self, field: &Field) -> Option<String> {
        let expected = self.task.expected.as_ref()?;
        let is_unwanted = || self.unwanted_releases().any(|release| self.field_has_release(field, release));
        match (self.task.restores, self.previous(field)) {
            (Restores::All | Restores::Written, Some(FieldContent { content: None, value, .. })) => {
                self.change_to(field, value)
            }
            (Restores::All | Restores::Written, Some(FieldContent { content: Some(content), .. })) => {
                // A webhook may add a digest to what is written.
                let has_gained_digest = split_digest(&field.content).0 == content && !is_unwanted();
                (field.content != *content && !has_gained_digest).then(|| content.clone())
            }
            (Restores::Written, None) if !self.task.previous_contents.is_empty() && !is_unwanted() => None,
            _ => self.change_to(field, expected),
        }
    }

    fn change_to(&self, field: &Field, release: &str) -> Option<String> {
        (!self.field_has_release(field, release)).then(|| field.render(&self.reference(field, release)))
    }

    /// Whether any field is not as it should be, or holds a release that is rejected or being reverted.
    pub(super) fn has_unwanted(&self, objects: &[Object]) -> bool {
        let is_unwanted =
            |field| self.unwanted_releases().any(|release| self.field_has_release(field, release));
        fields(objects).any(|field| self.change(field).is_some() || is_unwanted(field))
    }

    /// What the field's mark is to say, once it has this content.
    pub(super) fn mark(&self, field: &Field, content: &str) -> Mark {
        let ClusterTask { goal, value, release, previous, .. } = self.task;
        let own = self.previous(field).and_then(|previous| field.reference_in(previous.content.as_ref()?));
        let is_kept =
            |previous: &&str| *goal == Goal::Release && (previous.is_empty() || is_valid_release(previous));
        Mark {
            value: field.reference_in(content).unwrap_or(value).to_owned(),
            previous: own.or(previous.as_deref()).filter(is_kept).map(str::to_owned),
            rolled_back: (*goal == Goal::Revert && release != value).then(|| release.clone()),
        }
    }

    /// The release that the field holds, or else its tag.
    pub(super) fn value_of(&self, field: &Field) -> String {
        let task = self.task;
        let pinned = task.pins.releases.iter().map(|(release, _)| release);
        let known = task.expected.iter().chain([&task.release]).chain(task.rejected.iter()).chain(pinned);
        if let Some(release) = known.clone().find(|release| self.field_has_release(field, release)) {
            return release.clone();
        }
        let reference = field.reference().unwrap_or(&field.content);
        let (tag, digest) = split_digest(reference);
        // A field that has a release's tag, and does not hold that release, must not be taken for it.
        let is_ambiguous = tag.is_empty() || known.clone().any(|release| split_digest(release).0 == tag);
        let value = match digest {
            Some(_) if is_ambiguous => reference.to_owned(),
            None if is_ambiguous && !tag.is_empty() => format!("{tag}@unpinned"),
            _ => tag.to_owned(),
        };
        // A value that is too long stays over the limit when it is truncated, so it is never written back.
        truncate(&value, MAX_VALUE_BYTES + 16).into_owned()
    }

    /// The value of all fields together, and the field that it comes from. A rejected release is never hidden by
    /// another value.
    pub(super) fn value_of_all<'b>(&self, objects: &'b [Object]) -> (String, Option<&'b Field>) {
        let differs = |field: &&Field| self.task.expected.is_none() || self.change(field).is_some();
        let values = fields(objects).filter(differs).map(|field| (self.value_of(field), Some(field)));
        let worst = values.min_by_key(|(value, _)| !self.unwanted_releases().any(|release| release == value));
        match worst {
            Some((value, field)) if Some(&value) == self.task.expected.as_ref() => {
                // The field has the value that is expected of all fields together, but was to get a content of its own.
                let reference = field.and_then(Field::reference).unwrap_or_default();
                let is_revert = self.task.goal == Goal::Revert;
                (if is_revert { format!("{reference} (not restored)") } else { value }, field)
            }
            Some(worst) => worst,
            None => (self.task.expected.clone().unwrap_or_default(), fields(objects).next()),
        }
    }

    pub(super) fn found(&self, field: &Field) -> FoundField {
        let content = |content: String, value: String| FieldContent {
            field: Arc::new(field.target.clone()),
            content: Some(content),
            value,
        };
        let marked =
            field.mark.as_ref().filter(|_| field.is_as_marked()).and_then(|mark| mark.previous.as_ref());
        FoundField {
            present: content(field.content.clone(), self.value_of(field)),
            marked_previous: marked
                .map(|previous| content(field.render(previous), split_digest(previous).0.to_owned())),
        }
    }

    /// The digests that the task's release is written with.
    pub(super) fn pins(&self, objects: &[Object]) -> Vec<String> {
        let pin =
            |field| Some(format!("{}@{}", self.repository(field)?, self.digest(field, &self.task.value)?));
        let mut pins: Vec<String> = fields(objects).filter_map(pin).collect();
        pins.sort();
        pins.dedup();
        pins
    }
}

pub(super) fn fields(objects: &[Object]) -> impl Iterator<Item = &Field> + Clone {
    objects.iter().flat_map(|object| &object.fields)
}
