use std::{collections::BTreeMap, sync::Arc};

use k8s_openapi::api::core::v1::{ObjectReference, Secret};
use kube::{
    Resource, ResourceExt,
    core::{Expression, Selector},
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    CREDENTIAL_PLUGIN, Candidate, CredentialPlugins, Provider, candidate::Access, plugins::EXEC_EXTENSION,
};
use crate::{Context, Failure, Right, View, kubeconfig};

const SECRET_TYPE: &str = "argocd.argoproj.io/secret-type";
/// The address by which Argo CD means the cluster that it runs in.
const IN_CLUSTER: &str = "https://kubernetes.default.svc";

/// Provides one member for each of Argo CD's cluster Secrets, with that Secret's labels. The provider needs the rights
/// to list and watch Secrets in Argo CD's namespace.
///
/// A member is named by the key `name` of its Secret, or else by the Secret's own name. The Secret of
/// `https://kubernetes.default.svc` stands for the manager's own cluster, with the manager's credentials.
///
/// A command in a Secret is never run. The Secret's annotation `fairlead.dev/credential-plugin` chooses a
/// [plugin](Self::with_plugins). Without that annotation, `awsAuthConfig` chooses the plugin `aws`, and
/// `execProviderConfig` chooses the plugin that is named like its `command`.
#[derive(Clone, Debug)]
#[must_use]
pub struct ArgoCd {
    namespace: String,
    projects: Vec<String>,
    plugins: CredentialPlugins,
}

/// Only the fields of a Secret that matter, so that Argo CD's own annotations trigger no reconcile.
#[derive(PartialEq)]
struct ClusterSecret {
    reference: ObjectReference,
    labels: BTreeMap<String, String>,
    plugin: Option<String>,
    name: String,
    server: String,
    project: String,
    config: String,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Config {
    username: Option<String>,
    password: Option<String>,
    bearer_token: Option<String>,
    tls_client_config: Option<Tls>,
    aws_auth_config: Option<Value>,
    exec_provider_config: Option<ExecProvider>,
    proxy_url: Option<String>,
}

/// The certificates and the key are in base64, as in a kubeconfig.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Tls {
    insecure: Option<bool>,
    server_name: Option<String>,
    cert_data: Option<String>,
    key_data: Option<String>,
    ca_data: Option<String>,
}

#[derive(Deserialize)]
struct ExecProvider {
    #[serde(default)]
    command: String,
    config: Option<Value>,
}

impl ArgoCd {
    /// Looks in Argo CD's namespace.
    pub fn in_namespace(namespace: &str) -> Self {
        Self { namespace: namespace.to_owned(), projects: Vec::new(), plugins: CredentialPlugins::default() }
    }

    /// Also takes the clusters that are scoped to these projects. Such clusters are left out by default, since a
    /// project's own users may have added them.
    pub fn with_projects(mut self, projects: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.projects = projects.into_iter().map(Into::into).collect();
        self
    }

    /// Lets the Secrets choose among these plugins.
    pub fn with_plugins(mut self, plugins: CredentialPlugins) -> Self {
        self.plugins = plugins;
        self
    }

    fn candidate(&self, secret: &ClusterSecret) -> Candidate {
        let name = &secret.name;
        if secret.server == IN_CLUSTER {
            return Candidate::with_access(name.clone(), Ok(Access::Local));
        }
        let config = if secret.config.is_empty() {
            Ok(Config::default())
        } else {
            serde_json::from_str(&secret.config)
        };
        let config = match config {
            Ok(config) => config,
            // The parser's message may quote the token.
            Err(error) => {
                let place = format!("line {}, column {}", error.line(), error.column());
                return Candidate::broken(
                    name,
                    format!("the config in Argo CD's Secret is not valid at {place}"),
                );
            }
        };
        let command = config.exec_provider_config.as_ref().map(|exec| &*exec.command);
        let plugin = secret.plugin.as_deref().or(config.aws_auth_config.as_ref().map(|_| "aws")).or(command);
        let candidate = Candidate::new(name, config.kubeconfig(&secret.server));
        match plugin {
            Some(plugin) => candidate.with_plugin(&self.plugins, plugin),
            None => candidate,
        }
    }
}

impl Config {
    fn kubeconfig(&self, server: &str) -> Vec<u8> {
        let non_empty = |text: &Option<String>| text.clone().filter(|text| !text.is_empty());
        let no_tls = Tls::default();
        let tls = self.tls_client_config.as_ref().unwrap_or(&no_tls);
        let exec_config = self.exec_provider_config.as_ref().and_then(|exec| exec.config.as_ref());
        let extension = self.aws_auth_config.as_ref().or(exec_config);
        let cluster = json!({
            "server": server,
            "insecure-skip-tls-verify": tls.insecure,
            "tls-server-name": non_empty(&tls.server_name),
            "certificate-authority-data": non_empty(&tls.ca_data),
            "proxy-url": non_empty(&self.proxy_url),
            "extensions": extension.map(|extension| [json!({ "name": EXEC_EXTENSION, "extension": extension })]),
        });
        let user = json!({
            "username": non_empty(&self.username),
            "password": non_empty(&self.password),
            "token": non_empty(&self.bearer_token),
            "client-certificate-data": non_empty(&tls.cert_data),
            "client-key-data": non_empty(&tls.key_data),
        });
        kubeconfig::for_cluster_and_user(&cluster, &user)
    }
}

impl ClusterSecret {
    fn new(secret: Secret) -> Arc<Self> {
        let text = |key: &str| {
            let value = secret.data.as_ref().and_then(|data| data.get(key));
            value.map(|value| String::from_utf8_lossy(&value.0).trim().to_owned()).unwrap_or_default()
        };
        let mut labels = secret.labels().clone();
        labels.remove(SECRET_TYPE);
        Arc::new(Self {
            reference: ObjectReference { resource_version: None, ..secret.object_ref(&()) },
            labels,
            plugin: secret.annotations().get(CREDENTIAL_PLUGIN).cloned(),
            name: Some(text("name")).filter(|name| !name.is_empty()).unwrap_or_else(|| secret.name_any()),
            server: text("server").trim_end_matches('/').to_owned(),
            project: text("project"),
            config: text("config"),
        })
    }
}

impl Provider for ArgoCd {
    fn rights(&self) -> Vec<Right> {
        vec![Right::to_watch(&View::<Secret>::all().in_namespace(&self.namespace))]
    }

    async fn list(&mut self, found: &mut Vec<Candidate>, context: &Context<()>) -> Result<(), Failure> {
        let clusters = Selector::from(Expression::Equal(SECRET_TYPE.into(), "cluster".into()));
        let view = View::<Secret>::all()
            .in_namespace(&self.namespace)
            .with_labels(clusters)
            .project(ClusterSecret::new);
        let secrets = context.follow_all(&view).await?.list(None);
        let is_selected = |secret: &&Arc<ClusterSecret>| {
            secret.project.is_empty() || self.projects.contains(&secret.project)
        };
        for secret in secrets.items.iter().filter(is_selected) {
            found.push(
                self.candidate(secret).with_labels(secret.labels.clone()).events_on(secret.reference.clone()),
            );
        }
        secrets.undecodable.into_iter().next().map_or(Ok(()), |secret| Err(secret.into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn candidate(config: &str) -> Candidate {
        let data = json!({ "server": "https://127.0.0.1:1/\n", "config": config });
        let data = data.as_object().unwrap().iter();
        let data =
            data.map(|(key, text)| (key.clone(), k8s_openapi::ByteString(text.as_str().unwrap().into())));
        let secret = Secret { data: Some(data.collect()), ..Secret::default() };
        ArgoCd::in_namespace("argocd").candidate(&ClusterSecret::new(secret))
    }

    #[test]
    fn the_empty_fields_that_go_writes_count_as_unset() {
        let config = r#"{"username": "", "password": "", "bearerToken": "t", "awsAuthConfig": null,
            "tlsClientConfig": {"insecure": false, "caData": "", "serverName": ""}}"#;
        let Ok(Access::Kubeconfig(text)) = candidate(config).access else { panic!("it has no kubeconfig") };
        let config = kube::Config::try_from(kubeconfig::parse(&text).unwrap()).unwrap();
        assert_eq!(config.cluster_url, "https://127.0.0.1:1");
        assert!(config.auth_info.token.is_some() && config.auth_info.username.is_none());
        assert!(config.root_cert.is_none() && config.tls_server_name.is_none());
    }

    #[test]
    fn a_secrets_command_is_only_the_name_of_a_plugin_and_no_error_quotes_its_token() {
        for (config, problem) in [
            (
                r#"{"execProviderConfig": {"command": "sh", "args": ["marker"]}}"#,
                r#"the credential plugin "sh""#,
            ),
            (r#"{"awsAuthConfig": {"clusterName": "marker"}}"#, r#"the credential plugin "aws""#),
            (r#"{"tlsClientConfig": "marker"}"#, "not valid at line 1"),
        ] {
            let found = candidate(config).access.err().unwrap();
            assert!(found.contains(problem) && !found.contains("marker"), "{found}");
        }
    }
}
