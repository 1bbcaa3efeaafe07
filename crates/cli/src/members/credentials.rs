//! Makes the kubeconfig that the hub is given. No error quotes it.

use anyhow::{Context, bail};
use base64::{Engine, prelude::BASE64_STANDARD};
use fairlead_api::text::suggest;
use serde_json::{Value, json};

use crate::connection::KubeconfigFlags;

/// The cluster and the user of a kubeconfig's context.
pub(super) struct Credentials {
    pub(super) cluster: Value,
    pub(super) user: Value,
}

/// Extracts one context and inlines its files. With `replaces_user` the user is dropped, so it may be an exec plugin.
pub(super) fn flatten(from: &KubeconfigFlags, replaces_user: bool) -> anyhow::Result<Credentials> {
    let kubeconfig = from.files()?.context("there is no kubeconfig to take it from")?;
    let names = || kubeconfig.contexts.iter().map(|context| &*context.name);
    let name = from.context.as_ref().or(kubeconfig.current_context.as_ref());
    let name =
        name.with_context(|| format!("the kubeconfig has no current context.{}", suggest("", names())))?;
    let context = kubeconfig
        .contexts
        .iter()
        .find(|context| context.name == *name)
        .and_then(|named| named.context.clone());
    let context = context
        .with_context(|| format!("the kubeconfig has no context {name:?}.{}", suggest(name, names())))?;
    let cluster = kubeconfig
        .clusters
        .iter()
        .find(|cluster| cluster.name == context.cluster)
        .and_then(|named| named.cluster.as_ref());
    let user = kubeconfig
        .auth_infos
        .iter()
        .find(|user| Some(&user.name) == context.user.as_ref())
        .and_then(|named| named.auth_info.as_ref());
    let mut cluster =
        json!(cluster.with_context(|| format!("the kubeconfig lacks the cluster of the context {name:?}"))?);
    let mut user = user.filter(|_| !replaces_user).map_or(json!({}), |user| json!(user));
    if !user["exec"].is_null() || !user["auth-provider"].is_null() {
        bail!(
            "its kubeconfig gets credentials from a program (an exec plugin), which the hub does not have and will not run. \
             Pass --service-account to use the plugin once, here, and give the hub a narrow account's token. Or name one of \
             the operator's own with --credential-plugin."
        );
    }
    inline(&mut cluster, "certificate-authority", "certificate-authority-data")?;
    for (file, data) in [
        ("client-certificate", "client-certificate-data"),
        ("client-key", "client-key-data"),
        ("tokenFile", "token"),
    ] {
        inline(&mut user, file, data)?;
    }
    Ok(Credentials { cluster, user })
}

fn inline(part: &mut Value, file: &str, data: &str) -> anyhow::Result<()> {
    let path = part.as_object_mut().and_then(|fields| fields.remove(file));
    if let Some(path) =
        path.as_ref().and_then(Value::as_str).filter(|path| !path.is_empty() && part[data].is_null())
    {
        let contents = std::fs::read(path).with_context(|| format!("its {file} {path} cannot be read"))?;
        part[data] = if data == "token" {
            String::from_utf8_lossy(&contents).trim().into()
        } else {
            BASE64_STANDARD.encode(contents).into()
        };
    }
    Ok(())
}
