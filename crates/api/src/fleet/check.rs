//! Checks, and the Jobs that run ahead of a release.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use schemars::{Schema, SchemaGenerator, json_schema};
use serde_json::Value;

use super::{NAME, OBJECT_NAME, Span};
use crate::{is_default, kuberik::LocalReference};

crate::schema_structs! {
    /// A Job that runs before the targets are written, such as a database migration.
    pub struct Before {
        /// The name that messages use for this Job.
        #[schemars(length(max = 63), regex(pattern = NAME))]
        pub name: String,
        /// The Job to run.
        pub job: JobCheck,
        /// Runs the Job only in the run's first cluster, such as for a database that all clusters share.
        #[serde(default, skip_serializing_if = "is_default")]
        pub once: bool,
    }

    /// A source of environment variables. Set exactly one of its fields.
    #[schemars(extend("x-kubernetes-validations" = [
        { "rule": "has(self.secretRef) != has(self.configMapRef)", "message": "set exactly one of secretRef and configMapRef" }
    ]))]
    pub struct EnvFrom {
        /// A Secret whose keys become environment variables.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub secret_ref: Option<LocalReference>,
        /// A ConfigMap whose keys become environment variables.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub config_map_ref: Option<LocalReference>,
    }

    /// A test that each cluster must pass. Set exactly one of job, prometheus, compare, http and healthCheck.
    #[schemars(extend("x-kubernetes-validations" = [
        { "rule": "[has(self.job), has(self.prometheus), has(self.compare), has(self.http), has(self.healthCheck)].exists_one(set, set)", "message": "set exactly one of job, prometheus, compare, http and healthCheck" }
    ]))]
    pub struct Check {
        /// The name that messages use for this check.
        #[schemars(length(max = 63), regex(pattern = NAME))]
        pub name: String,
        /// Runs a Job in the member. The Job must succeed.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub job: Option<JobCheck>,
        /// Queries Prometheus. Every series in the result must stay between min and max.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub prometheus: Option<PrometheusCheck>,
        /// Compares the release's rate of bad events, such as failed requests, with a baseline's.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub compare: Option<CompareCheck>,
        /// Sends a GET request to a Service in the member. The response must be as expected.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub http: Option<HttpCheck>,
        /// The name of a lib.projectsveltos.io HealthCheck on the hub, which is evaluated against the member.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schemars(length(max = 253), regex(pattern = OBJECT_NAME))]
        pub health_check: Option<String>,
    }

    /// A Job in a member. $(VERSION) and $(CLUSTER) are replaced in images, commands, arguments and variables.
    #[schemars(extend("x-kubernetes-validations" = [
        { "rule": "[has(self.image), has(self.template), has(self.from)].exists_one(set, set)", "message": "set exactly one of image, template and from" }
    ]))]
    pub struct JobCheck {
        /// Runs a Pod with one container of this image. Set exactly one of image, template and from.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schemars(length(min = 1, max = 512))]
        pub image: Option<String>,
        /// Runs this Pod template. The exit code of its first container decides the result.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        #[schemars(schema_with = "template_schema")]
        pub template: Option<Value>,
        /// Runs the Pod template of this CronJob in the member. Suspend the CronJob, or it also runs on its schedule.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schemars(length(max = 52), regex(pattern = OBJECT_NAME))]
        pub from: Option<String>,
        /// Replaces the entrypoint of the Pod's first container.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        #[schemars(length(max = 32))]
        pub command: Vec<String>,
        /// Replaces the arguments of the Pod's first container.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        #[schemars(length(max = 32))]
        pub args: Vec<String>,
        /// Environment variables to add to the Pod's first container.
        #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
        pub env: BTreeMap<String, String>,
        /// Secrets and ConfigMaps in the member whose keys become environment variables of the first container.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        #[schemars(length(max = 10))]
        pub env_from: Vec<EnvFrom>,
        /// Secrets in the member for pulling the Job's image.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        #[schemars(length(max = 10))]
        pub image_pull_secrets: Vec<LocalReference>,
        /// The UID to run as. Set it if the namespace enforces the restricted Pod Security Standard.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schemars(range(min = 1))]
        pub run_as_user: Option<i64>,
        /// Mounts a ServiceAccount token in the Pod.
        /// With the release account's token, the Job can change the namespace's workloads.
        #[serde(default, skip_serializing_if = "crate::is_default")]
        pub automount_service_account_token: bool,
        /// How long the Job's container may run. The default is 5m for a check, and 1h for a Job in spec.before.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub timeout: Option<Span>,
    }

    /// An instant query. Every series in its result must be between min and max.
    #[schemars(extend("x-kubernetes-validations" = [
        { "rule": "has(self.min) || has(self.max)", "message": "set min, max or both" },
        { "rule": "has(self.source) != has(self.service)", "message": "set exactly one of source and service" }
    ]))]
    pub struct PrometheusCheck {
        /// The Prometheus server to query.
        #[serde(flatten)]
        pub server: PrometheusRef,
        /// The query, in PromQL. $(VERSION), $(CLUSTER) and $(PODS) are replaced, and must be inside quotes.
        #[schemars(length(min = 1, max = 4096))]
        pub query: String,
        /// The lowest value that passes.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub min: Option<f64>,
        /// The highest value that passes.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub max: Option<f64>,
        /// How often the query runs. The default is 30s.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub interval: Option<Span>,
        /// How many bad results in a row fail the cluster. The default is 3.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schemars(range(min = 1, max = 1000))]
        pub failures: Option<u16>,
    }

    /// Compares the release's rate of bad events with a baseline's. Each query counts events of $(PODS) in $(WINDOW).
    #[schemars(extend("x-kubernetes-validations" = [
        { "rule": "has(self.source) != has(self.service)", "message": "set exactly one of source and service" },
        { "rule": "has(self.bad) != has(self.good)", "message": "set exactly one of bad and good" }
    ]))]
    pub struct CompareCheck {
        /// The Prometheus server to query.
        #[serde(flatten)]
        pub server: PrometheusRef,
        /// A query that counts the bad events of $(PODS) in $(WINDOW). An empty result counts as zero.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schemars(length(min = 1, max = 4096))]
        pub bad: Option<String>,
        /// Instead of bad, a query that counts the good events, such as the requests in a histogram's bucket.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schemars(length(min = 1, max = 4096))]
        pub good: Option<String>,
        /// A query that counts all events of $(PODS) in $(WINDOW).
        #[schemars(length(min = 1, max = 4096))]
        pub total: String,
        /// The highest acceptable rate of bad events, as a multiple of the baseline's rate. The default is 1.5.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schemars(range(min = 1, max = 100))]
        pub tolerance: Option<f64>,
        /// The chance that a release within the tolerance fails anywhere in a run. The default is 0.01.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schemars(range(min = 0.000001, max = 0.5))]
        pub false_alarm_rate: Option<f64>,
        /// A rate of bad events below this is too low to matter. The lower you set it, the more events a pass needs.
        /// The default is 0.005.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schemars(range(min = 0.000001, max = 0.5))]
        pub min_detectable_rate: Option<f64>,
        /// How often the queries run, and the length of $(WINDOW). It must cover at least two scrapes.
        /// The default is 1m.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub interval: Option<Span>,
    }

    /// A Prometheus server.
    pub struct PrometheusRef {
        /// The NAME of a Prometheus server in the operator's flag --prometheus NAME=URL. Set either source or service.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schemars(length(min = 1, max = 63))]
        pub source: Option<String>,
        /// A Prometheus Service in the member. Fairlead queries it through the API server, as the release account.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub service: Option<ServiceRef>,
    }

    /// A port of a Service in the member.
    pub struct ServiceRef {
        /// The Service's name.
        #[schemars(length(max = 63), regex(pattern = NAME))]
        pub name: String,
        /// The Service's namespace. The default is the FleetRollout's.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schemars(length(max = 63), regex(pattern = NAME))]
        pub namespace: Option<String>,
        /// The port's number or name.
        #[schemars(schema_with = "port_schema")]
        pub port: IntOrString,
        /// Uses HTTPS to reach the Service. The API server does not verify the Service's certificate.
        #[serde(default, skip_serializing_if = "is_default")]
        pub https: bool,
        /// A prefix for the path of each request, such as /prometheus.
        #[serde(default, skip_serializing_if = "String::is_empty")]
        #[schemars(length(max = 256))]
        pub path_prefix: String,
    }

    /// A GET request to a Service in the member. It goes through the API server, as the release account.
    pub struct HttpCheck {
        /// The Service in the member. Fairlead reaches it through the API server, as the release account.
        pub service: ServiceRef,
        /// The path to request, with any query string. $(VERSION) and $(CLUSTER) are replaced. The default is /.
        #[serde(default, skip_serializing_if = "String::is_empty")]
        #[schemars(length(max = 1024))]
        pub path: String,
        /// The expected HTTP status. The default is 200.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schemars(range(min = 200, max = 599))]
        pub status: Option<u16>,
        /// A CEL expression that must be true.
        /// It can use `body` (the response as text), `json` (the parsed body), `version` and `cluster`.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schemars(length(min = 1, max = 2048))]
        pub condition: Option<String>,
        /// How often the request is sent. The default is 10s.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub interval: Option<Span>,
        /// How many wrong responses in a row fail the cluster. The default is 3.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schemars(range(min = 1, max = 1000))]
        pub failures: Option<u16>,
    }
}

impl Check {
    /// The Prometheus server that the check queries, if any.
    pub fn server(&self) -> Option<&PrometheusRef> {
        let of_compare = self.compare.as_ref().map(|compare| &compare.server);
        self.prometheus.as_ref().map(|query| &query.server).or(of_compare)
    }

    /// The Service in the member that the check calls, if any.
    pub fn service(&self) -> Option<&ServiceRef> {
        self.http.as_ref().map(|http| &http.service).or_else(|| self.server()?.service.as_ref())
    }
}

/// Leaves validation of a Pod template to the member, whose Kubernetes may know more fields than the hub's.
fn template_schema(_: &mut SchemaGenerator) -> Schema {
    json_schema!({ "type": "object", "x-kubernetes-preserve-unknown-fields": true })
}

fn port_schema(_: &mut SchemaGenerator) -> Schema {
    json_schema!({ "x-kubernetes-int-or-string": true, "pattern": NAME, "maxLength": 63, "minimum": 1, "maximum": 65535 })
}
