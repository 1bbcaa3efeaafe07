//! The Pod template of a Job. No I/O.

use fairlead_api::fleet::JobCheck;
use fairlead_health::split_image;
use serde_json::{Value, json};

use crate::{
    step::{ClusterTask, digest_for},
    tags::split_digest,
};

/// `given` is the user's own template, from the spec or from a CronJob.
pub(super) fn build(spec: &JobCheck, given: Option<Value>, task: &ClusterTask) -> Value {
    let release = Release {
        tag: split_digest(&task.value).0,
        pins: task.pins.for_release(&task.value),
        cluster: &task.member.name,
        account: &task.account,
    };
    release.template(spec, given)
}

struct Release<'a> {
    tag: &'a str,
    pins: &'a [String],
    cluster: &'a str,
    account: &'a str,
}

impl Release<'_> {
    fn template(&self, spec: &JobCheck, given: Option<Value>) -> Value {
        let mut template = given.unwrap_or_else(|| default_template(spec));
        // A malformed template is left for the API server to refuse.
        if !template["spec"]["containers"][0].is_object() {
            return template;
        }
        let pod = &mut template["spec"];
        pod["restartPolicy"] = "Never".into();
        // The rollout's account can change every workload of the namespace. So only the check itself, and not a
        // template, can ask for that account's token.
        let has_own_account =
            pod["serviceAccountName"].as_str().is_some_and(|name| !name.is_empty() && name != self.account);
        let has_token = spec.automount_service_account_token
            || (has_own_account && pod["automountServiceAccountToken"] == true);
        if !has_own_account {
            pod["serviceAccountName"] = self.account.into();
        }
        pod["automountServiceAccountToken"] = has_token.into();
        append(pod, "imagePullSecrets", json!(spec.image_pull_secrets));
        add_to_main(&mut pod["containers"][0], spec);
        for list in ["containers", "initContainers"] {
            for container in pod.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten() {
                self.fill_container(container);
            }
        }
        template
    }

    fn fill_container(&self, container: &mut Value) {
        for field in ["image", "command", "args", "env"] {
            container.get_mut(field).into_iter().for_each(|value| self.fill(value));
        }
        let Some(Value::String(image)) = container.get_mut("image") else { return };
        // The release's own image gets the digest that the targets get. A repository whose path only ends alike may be
        // another image.
        let (repository, tag) = split_image(image);
        let others = Vec::from_iter(self.pins.iter().filter_map(|pin| Some(pin.split_once('@')?.0)));
        if let Some(digest) =
            digest_for(self.pins, repository, &others).filter(|_| tag == self.tag && !image.contains('@'))
        {
            *image = format!("{image}@{digest}");
        }
    }

    fn fill(&self, value: &mut Value) {
        match value {
            Value::String(text) => {
                *text = text.replace("$(VERSION)", self.tag).replace("$(CLUSTER)", self.cluster)
            }
            Value::Array(items) => items.iter_mut().for_each(|item| self.fill(item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.fill(field)),
            _ => {}
        }
    }
}

fn default_template(spec: &JobCheck) -> Value {
    let security = json!({
        "allowPrivilegeEscalation": false, "capabilities": { "drop": ["ALL"] }, "seccompProfile": { "type": "RuntimeDefault" },
    });
    json!({ "spec": { "containers": [{ "name": "check", "image": spec.image, "securityContext": security }] } })
}

fn add_to_main(container: &mut Value, spec: &JobCheck) {
    for (field, words) in [("command", &spec.command), ("args", &spec.args)] {
        if !words.is_empty() {
            container[field] = json!(words);
        }
    }
    if let Some(variables) = container.get_mut("env").and_then(Value::as_array_mut) {
        variables.retain(|variable| !spec.env.keys().any(|name| variable["name"] == *name));
    }
    append(
        container,
        "env",
        spec.env.iter().map(|(name, value)| json!({ "name": name, "value": value })).collect(),
    );
    append(container, "envFrom", json!(spec.env_from));
    container["terminationMessagePolicy"] = "FallbackToLogsOnError".into();
    if let Some(user) = spec.run_as_user {
        set_default(container, "securityContext", json!({}));
        if let Some(security) = container["securityContext"].as_object_mut() {
            security.extend([("runAsUser".into(), user.into()), ("runAsNonRoot".into(), true.into())]);
        }
    }
}

/// `object` must be a JSON object.
fn set_default(object: &mut Value, field: &str, value: Value) {
    if object[field].is_null() {
        object[field] = value;
    }
}

fn append(object: &mut Value, field: &str, more: Value) {
    set_default(object, field, json!([]));
    if let (Value::Array(items), Value::Array(more)) = (&mut object[field], more) {
        items.extend(more);
    }
}

#[cfg(test)]
mod tests {
    use fairlead_strategies::{check_parser, edited_json};

    use super::*;

    fn template(spec: Value) -> Value {
        let spec: JobCheck = serde_json::from_value(spec).unwrap();
        let pins = ["shop/web@sha256:a".to_owned()];
        Release { tag: "2", pins: &pins, cluster: "oslo", account: "release" }
            .template(&spec, spec.template.clone())
    }

    #[test]
    fn a_template_keeps_its_fields_and_gets_the_release_and_no_token() {
        let main = json!({
            "name": "test", "image": "shop/web:$(VERSION)", "args": ["old"], "resources": { "limits": { "cpu": 1 } },
            "env": [{ "name": "WHERE", "value": "$(CLUSTER)" }, { "name": "MODE", "value": "slow" }],
        });
        let pod = json!({ "containers": [main], "initContainers": [{ "image": "wait:$(VERSION)" }], "restartPolicy": "OnFailure" });
        let given = json!({ "metadata": { "labels": { "team": "shop" } }, "spec": pod });
        let made = template(json!({ "template": given, "args": ["new"], "env": { "MODE": "quick" } }));
        let pod = &made["spec"];
        let main = &pod["containers"][0];
        assert_eq!(made["metadata"], given["metadata"]);
        assert_eq!([&main["image"], &pod["initContainers"][0]["image"]], ["shop/web:2@sha256:a", "wait:2"]);
        assert_eq!(
            main["env"],
            json!([{ "name": "WHERE", "value": "oslo" }, { "name": "MODE", "value": "quick" }])
        );
        assert_eq!([&main["args"], &main["resources"]["limits"]["cpu"]], [&json!(["new"]), &json!(1)]);
        assert_eq!([&pod["restartPolicy"], &pod["serviceAccountName"]], ["Never", "release"]);
        assert_eq!(pod["automountServiceAccountToken"], false);
    }

    #[test]
    fn a_template_may_ask_for_the_token_of_its_own_account_and_not_for_the_rollouts() {
        let pod = json!({ "containers": [{}], "automountServiceAccountToken": true });
        assert_eq!(
            template(json!({ "template": { "spec": pod } }))["spec"]["automountServiceAccountToken"],
            false
        );
        let pod = json!({ "containers": [{}], "serviceAccountName": "tester", "automountServiceAccountToken": true });
        let made = template(json!({ "template": { "spec": pod } }));
        assert!(
            made["spec"]["serviceAccountName"] == "tester"
                && made["spec"]["automountServiceAccountToken"] == true
        );
    }

    #[test]
    fn a_template_of_any_shape_is_passed_on() {
        let container =
            json!({ "image": "a", "env": [{ "name": "A" }], "envFrom": [], "securityContext": {} });
        let given =
            json!({ "spec": { "containers": [container], "initContainers": [{}], "imagePullSecrets": [] } });
        check_parser(edited_json(&[given]), |given| {
            let made = template(json!({ "template": given, "runAsUser": 1, "env": { "A": "b" } }));
            made["spec"]["restartPolicy"] == "Never"
        });
    }
}
