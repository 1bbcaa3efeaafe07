//! A real gateway for tests of HTTPRoutes and GRPCRoutes.

use std::{fs, process::Command};

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde_json::{Value, json};

use crate::{
    ControlPlane, Error, Process, Scratch, free_port,
    plane::crds_in,
    programs::{Program, gateway_api_crds},
};

/// Traefik on loopback, which serves the Gateway `default/test` to the routes of every namespace.
///
/// It sends requests to the Pods' own addresses, so they are answered only on a [real node](crate::real).
#[derive(Debug)]
pub struct Gateway {
    port: u16,
    _process: Process,
    _scratch: Scratch,
}

impl Gateway {
    /// Gateway API's standard CRDs. The first call downloads them, so call this before
    /// [`isolate`](crate::real::isolate).
    ///
    /// # Errors
    ///
    /// If they cannot be downloaded.
    pub async fn crds() -> Result<Vec<CustomResourceDefinition>, Error> {
        let mut crds = Vec::new();
        for file in gateway_api_crds().await? {
            crds.extend(crds_in(&fs::read_to_string(file)?)?);
        }
        Ok(crds)
    }

    /// Installs the CRDs, and starts the gateway. `plane` must run a controller manager.
    ///
    /// # Errors
    ///
    /// If Traefik cannot be installed or does not start.
    pub async fn start(plane: &ControlPlane) -> Result<Self, Error> {
        plane.install(&Self::crds().await?).await?;
        let port = free_port()?;
        let listener = json!({ "name": "web", "protocol": "HTTP", "port": port, "allowedRoutes": { "namespaces": { "from": "All" } } });
        for (kind, spec) in [
            ("GatewayClass", json!({ "controllerName": "traefik.io/gateway-controller" })),
            ("Gateway", json!({ "gatewayClassName": "test", "listeners": [listener] })),
        ] {
            let object = json!({ "apiVersion": "gateway.networking.k8s.io/v1", "kind": kind, "metadata": { "name": "test" }, "spec": spec });
            plane.apply("default", &object.to_string()).await?;
        }
        let scratch = Scratch::new()?;
        let mut command = Command::new(Program::Traefik.path().await?);
        command.env("KUBECONFIG", plane.kubeconfig()).env("NO_PROXY", "*").env("KUBERNETES_SERVICE_HOST", "");
        command.args(["--providers.kubernetesgateway", "--global.checknewversion=false"]);
        command.arg(format!("--entrypoints.web.address=127.0.0.1:{port}"));
        let mut process = Process::spawn(&command, scratch.path("log"))?;
        process
            .wait_until(async || tokio::net::TcpStream::connect(("127.0.0.1", port)).await.is_ok())
            .await?;
        Ok(Self { port, _process: process, _scratch: scratch })
    }

    /// The `parentRefs` that attach a route to this gateway.
    pub fn parent_refs() -> Value {
        json!([{ "name": "test", "namespace": "default" }])
    }

    /// The gateway's URL, such as `http://127.0.0.1:8080`.
    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }
}
