//! Gives each Tenant a namespace and then a quota, and deletes the namespace when the Tenant is deleted. The program
//! installs its own CRD.
//!
//! ```sh
//! cargo run --example tenant_lifecycle
//! echo '{apiVersion: example.fairlead.dev/v1, kind: Tenant, metadata: {name: shop}, spec: {pods: 9}}' > shop.yaml
//! kubectl apply -f shop.yaml && kubectl wait tenant/shop --for=condition=Ready && kubectl delete tenant/shop
//! ```

use fairlead_runtime::{
    Cluster, Controller, Failure, Manager, Next, Progress, View,
    lifecycle::{HasConditions, Lifecycle, Pass, Subroutine},
};
use k8s_openapi::{
    api::core::v1::{Namespace, ResourceQuota},
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
    apimachinery::pkg::apis::meta::v1::Condition,
};
use kube::{
    Api, CustomResource, CustomResourceExt, ResourceExt,
    api::{Patch, PatchParams},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

#[derive(CustomResource, Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[kube(group = "example.fairlead.dev", version = "v1", kind = "Tenant", status = "TenantStatus")]
struct TenantSpec {
    pods: i32,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
struct TenantStatus {
    conditions: Vec<Condition>,
}

impl HasConditions for Tenant {
    fn conditions(&mut self) -> &mut Vec<Condition> {
        &mut self.status.get_or_insert_default().conditions
    }
}

/// The name contains the Tenant's UID, so that the namespace can never be someone else's.
fn namespace_name(tenant: &Tenant) -> String {
    format!("tenant-{}", tenant.uid().unwrap_or_default())
}

struct Home;

impl Subroutine<Tenant> for Home {
    fn name(&self) -> &str {
        "Home"
    }

    fn finalizers(&self) -> Vec<String> {
        vec!["example.fairlead.dev/home".into()]
    }

    async fn process(&self, pass: &mut Pass<Tenant>) -> Result<Progress, Failure> {
        let name = namespace_name(&pass.object);
        let namespace = json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": { "name": name } });
        let api = Api::<Namespace>::all(pass.context.cluster().client());
        api.patch(&name, &PatchParams::apply("tenants"), &Patch::Apply(namespace)).await?;
        Ok(Progress::done())
    }

    async fn finalize(&self, pass: &mut Pass<Tenant>) -> Result<Progress, Failure> {
        let name = namespace_name(&pass.object);
        if pass.context.follow(&View::<Namespace>::all(), None, &name).await?.is_none() {
            return Ok(Progress::done());
        }
        Api::<Namespace>::all(pass.context.cluster().client()).delete(&name, &Default::default()).await?;
        Ok(Progress::waiting("the namespace is being emptied").again(Next::on_change()))
    }
}

struct Quota;

impl Subroutine<Tenant> for Quota {
    fn name(&self) -> &str {
        "Quota"
    }

    async fn process(&self, pass: &mut Pass<Tenant>) -> Result<Progress, Failure> {
        let pods = pass.object.spec.pods;
        if pods < 0 {
            return Err(Failure::terminal("spec.pods must not be negative"));
        }
        let quota = json!({
            "apiVersion": "v1",
            "kind": "ResourceQuota",
            "metadata": { "name": "tenant" },
            "spec": { "hard": { "pods": pods.to_string() } },
        });
        let api =
            Api::<ResourceQuota>::namespaced(pass.context.cluster().client(), &namespace_name(&pass.object));
        api.patch("tenant", &PatchParams::apply("tenants").force(), &Patch::Apply(quota)).await?;
        Ok(Progress::done())
    }
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    tracing_subscriber::fmt().with_writer(std::io::stderr).init();
    let cluster = Cluster::infer().await?;
    let definitions = Api::<CustomResourceDefinition>::all(cluster.client());
    definitions
        .patch(Tenant::crd_name(), &PatchParams::apply("tenants"), &Patch::Apply(Tenant::crd()))
        .await?;

    let lifecycle = Lifecycle::new().then(Home).then(Quota).conditions();
    let tenants = Controller::of("tenants", View::<Tenant>::all()).lifecycle(lifecycle);
    Ok(Manager::new(cluster).controller(tenants).run().await?)
}
