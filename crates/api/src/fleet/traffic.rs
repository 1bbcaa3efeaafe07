//! Steps, in which a temporary copy of a Deployment gets a share of its traffic.

use std::time::Duration;

use super::{NAME, OBJECT_NAME, Span};

const DEFAULT_SETTLE: Duration = Duration::from_secs(10);

crate::schema_structs! {
    /// The route in which canary steps shift traffic. It is in the Deployment's namespace.
    #[schemars(extend("x-kubernetes-validations" = [
        { "rule": "has(self.httpRoute) != has(self.grpcRoute)", "message": "set exactly one of httpRoute and grpcRoute" }
    ]))]
    pub struct Traffic {
        /// The name of an HTTPRoute in the Deployment's namespace.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schemars(length(max = 253), regex(pattern = OBJECT_NAME))]
        pub http_route: Option<String>,
        /// The name of a GRPCRoute in the Deployment's namespace.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schemars(length(max = 253), regex(pattern = OBJECT_NAME))]
        pub grpc_route: Option<String>,
        /// The Service whose traffic is split. Set it if several of the route's backends select the Deployment's Pods.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schemars(length(max = 63), regex(pattern = NAME))]
        pub service: Option<String>,
        /// How long the gateway needs to apply a route that it has accepted, and to finish its requests.
        /// The default is 10s.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub settle: Option<Span>,
    }

    /// One canary step, in which the release gets a share of a cluster's traffic.
    pub struct Step {
        /// The percentage of the requests that the canary gets. Without spec.traffic, it is a percentage of the Pods.
        #[schemars(range(min = 1, max = 100))]
        pub weight: u8,
        /// How long the canary must stay healthy at this weight. The default is 0s.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub bake: Option<Span>,
    }

    /// A canary step, as a run stores it.
    #[derive(Copy)]
    pub struct StepRun {
        /// The percentage of the traffic that the canary gets.
        pub weight: u8,
        /// How long the canary must stay healthy at this weight.
        pub bake_seconds: u32,
    }

    /// The temporary copy of a Deployment, with everything that is needed to remove it.
    pub struct Canary {
        /// The Deployment's namespace in the member.
        pub namespace: String,
        /// The Deployment's name in the member.
        pub deployment: String,
        /// The canary's route, with `service` filled in.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub traffic: Option<Traffic>,
    }
}

impl Traffic {
    /// The route's kind and name.
    pub fn route(&self) -> (&'static str, &str) {
        match &self.grpc_route {
            Some(name) => ("GRPCRoute", name),
            None => ("HTTPRoute", self.http_route.as_deref().unwrap_or_default()),
        }
    }

    /// `settle`, or its default.
    pub fn settle_time(&self) -> Duration {
        self.settle.as_ref().and_then(Span::duration).unwrap_or(DEFAULT_SETTLE)
    }
}
