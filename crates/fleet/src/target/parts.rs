//! The kinds that a canary is made of or depends on, and the writes to their objects. No I/O.

use fairlead_api::fleet::Traffic;
use kube::core::{ApiResource, GroupVersionKind};
use serde_json::Value;

use crate::kinds::text;

const GATEWAY_GROUP: &str = "gateway.networking.k8s.io";

/// A kind that a canary is made of, or depends on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Part {
    Deployment,
    Service,
    EndpointSlice,
    HttpRoute,
    GrpcRoute,
    BackendTlsPolicy,
}

/// One write.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Change {
    Create(Part, Value),
    /// A merge patch that carries the resourceVersion.
    Patch {
        part: Part,
        name: String,
        patch: Value,
    },
    Delete {
        part: Part,
        name: String,
        uid: String,
    },
}

impl Part {
    pub(super) fn route(traffic: &Traffic) -> Self {
        if traffic.grpc_route.is_some() { Self::GrpcRoute } else { Self::HttpRoute }
    }

    pub(super) fn resource(self) -> ApiResource {
        let (group, kind, plural) = match self {
            Self::Deployment => ("apps", "Deployment", "deployments"),
            Self::Service => ("", "Service", "services"),
            Self::EndpointSlice => ("discovery.k8s.io", "EndpointSlice", "endpointslices"),
            Self::HttpRoute => (GATEWAY_GROUP, "HTTPRoute", "httproutes"),
            Self::GrpcRoute => (GATEWAY_GROUP, "GRPCRoute", "grpcroutes"),
            Self::BackendTlsPolicy => (GATEWAY_GROUP, "BackendTLSPolicy", "backendtlspolicies"),
        };
        ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(group, "v1", kind), plural)
    }
}

impl Change {
    pub(super) fn patch(part: Part, object: &Value, mut patch: Value) -> Self {
        patch["metadata"]["resourceVersion"] = object["metadata"]["resourceVersion"].clone();
        Self::Patch { part, name: name_of(object).to_owned(), patch }
    }

    pub(super) fn delete(part: Part, object: &Value) -> Self {
        let uid = text(&object["metadata"]["uid"]).to_owned();
        Self::Delete { part, name: name_of(object).to_owned(), uid }
    }
}

pub(super) fn name_of(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}
