//! The `http` check. No message quotes a body, which may hold secrets.

use fairlead_api::{
    fleet::{HttpCheck, ServiceRef},
    sveltos::CelRule,
};
use fairlead_evaluate::script::{Answer, Filter};
use serde_json::{Value, json};

use super::{
    Subject,
    proxy::{CheckError, Reply},
};
use crate::{prometheus::reply::Sample, tags::split_digest, target::Connection};

const VARIABLES: [&str; 4] = ["body", "json", "version", "cluster"];

fn filter(rule: String) -> Filter {
    Filter { rules: vec![CelRule { name: "condition".into(), rule }], script: String::new() }
}

impl Connection<'_> {
    pub(super) async fn problem_with_condition(&self, check: &HttpCheck) -> Option<String> {
        let faults = self.role.sandbox.check(&filter(check.condition.clone()?)).await;
        let fault = faults.map_or_else(Some, |faults| faults.into_iter().flatten().next())?;
        Some(format!("its condition is not valid CEL: {}", fault.message))
    }

    /// The Service to ask. `None` during a step, unless the check's is the one whose traffic is split.
    pub(super) fn service_of(&self, check: &HttpCheck, subject: &Subject) -> Option<ServiceRef> {
        let Some(step) = &subject.step else { return Some(check.service.clone()) };
        let namespace = check.service.namespace.as_deref().unwrap_or(self.namespace);
        let split = step
            .service
            .as_ref()
            .filter(|split| split.namespace == namespace && split.name == check.service.name)?;
        Some(ServiceRef { name: split.canary.clone(), ..check.service.clone() })
    }

    pub(super) async fn sample_http(
        &self,
        check: &HttpCheck,
        subject: &Subject,
    ) -> Result<Sample, CheckError> {
        let (version, _) = split_digest(&self.task.value);
        let cluster = &self.task.member.name;
        let path = check.path.replace("$(VERSION)", version).replace("$(CLUSTER)", cluster);
        let path = if path.is_empty() { "/" } else { &path };
        let service = self.service_of(check, subject).ok_or("it waits until after the steps".to_owned())?;
        let Reply { status, body } = match self.request_service(self.context.cluster(), &service, path).await
        {
            Err(CheckError::ConnectionFailed(why)) => return Ok(Sample::Bad(why)),
            reply => reply?,
        };
        let expected = check.status.unwrap_or(200);
        if status != expected {
            return Ok(Sample::Bad(format!("the Service answered {}, and not {expected}", status.as_u16())));
        }
        let Some(condition) = &check.condition else { return Ok(Sample::Good) };
        let body = body.ok_or("the body is over 1 MiB; ask for a smaller one".to_owned())?;
        let reply = json!({
            "body": String::from_utf8_lossy(&body), "json": serde_json::from_slice::<Value>(&body).ok(),
            "version": version, "cluster": cluster,
        });
        // A rule that cannot be evaluated is not true, and neither is its negation.
        if self.is_true(&format!("({condition}\n)"), &reply).await? {
            Ok(Sample::Good)
        } else if self.is_true(&format!("!({condition}\n)"), &reply).await? {
            Ok(Sample::Bad("its condition is not true of the answer".into()))
        } else {
            let known = VARIABLES.join(", ");
            Err(format!("its condition reads a field that the answer lacks, or a name other than {known}")
                .into())
        }
    }

    async fn is_true(&self, expression: &str, reply: &Value) -> Result<bool, CheckError> {
        // A rule has only the variable `resource`, so `all` gives each of its fields a name.
        let bind = |inner, name| format!("[resource.{name}].all({name}, {inner})");
        let rule = VARIABLES.into_iter().fold(expression.to_owned(), bind);
        let calls = self.role.sandbox.filter(&filter(rule), &[reply.to_string().into_bytes().into()]).await;
        match calls.into_iter().next().map(|call| call.answer) {
            Some(Err(error)) => Err(format!("its condition cannot be evaluated: {}", error.message).into()),
            answer => Ok(matches!(answer, Some(Ok(Answer::Matches(true))))),
        }
    }
}
