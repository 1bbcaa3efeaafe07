//! Reads kubeconfigs that may be broken or untrusted. No error quotes their contents.

use kube::config::{AuthInfo, Kubeconfig, NamedAuthInfo};
use serde_json::{Value, json};

use crate::Error;

pub(crate) fn parse(bytes: &[u8]) -> Result<Kubeconfig, Error> {
    Ok(Kubeconfig::from_yaml(&crate::text::decode(bytes).ok_or_else(|| Error::kubeconfig("is not text"))?)?)
}

/// Only the named context, with its cluster and user. Without a name, the current or the only context is used.
pub(crate) fn narrow(whole: &Kubeconfig, context: Option<&str>) -> Result<Kubeconfig, Error> {
    let name = context.or(whole.current_context.as_deref()).filter(|name| !name.is_empty());
    let named = match (name, &whole.contexts[..]) {
        (_, []) => Err("has no context"),
        (Some(name), all) => {
            all.iter().find(|named| named.name == name).ok_or("lacks the context that current-context names")
        }
        (None, [only]) => Ok(only),
        (None, _) => Err("has several contexts; choose one with current-context"),
    };
    let named = named.map_err(Error::kubeconfig)?;
    let context = named.context.clone().unwrap_or_default();
    let cluster = whole.clusters.iter().find(|cluster| cluster.name == context.cluster);
    let user = whole.auth_infos.iter().find(|user| Some(&user.name) == context.user.as_ref());
    if user.is_none() && context.user.is_some_and(|user| !user.is_empty()) {
        return Err(Error::kubeconfig("lacks the user that its context names"));
    }
    let mut narrowed = Kubeconfig {
        current_context: Some(named.name.clone()),
        contexts: vec![named.clone()],
        clusters: cluster.into_iter().cloned().collect(),
        auth_infos: user.into_iter().cloned().collect(),
        ..Kubeconfig::default()
    };
    // Go's tools write an unset path as an empty one.
    for (_, path, _) in paths(&mut narrowed) {
        path.take_if(|path| path.is_empty());
    }
    Ok(narrowed)
}

/// Refuses a kubeconfig that would run a program or read a file on this machine.
pub(crate) fn reject_local_access(mut kubeconfig: Kubeconfig) -> Result<Kubeconfig, Error> {
    let refuse = |field, effect, remedy| {
        Err(Error::kubeconfig(&format!(
            "is refused because its field {field} would {effect}; {remedy} instead"
        )))
    };
    for user in kubeconfig.auth_infos.iter().filter_map(|named| named.auth_info.as_ref()) {
        for (field, set) in [("exec", user.exec.is_some()), ("auth-provider", user.auth_provider.is_some())] {
            if set {
                return refuse(field, "run a program", "give it a token or a client certificate");
            }
        }
    }
    if let Some((field, _, remedy)) = paths(&mut kubeconfig).find(|(_, path, _)| path.is_some()) {
        return refuse(field, "read a local file", remedy);
    }
    Ok(kubeconfig)
}

/// The text of a kubeconfig with this one cluster and user.
pub fn for_cluster_and_user(cluster: &Value, user: &Value) -> Vec<u8> {
    let whole = json!({
        "apiVersion": "v1", "kind": "Config", "current-context": "member",
        "contexts": [{ "name": "member", "context": { "cluster": "member", "user": "member" } }],
        "clusters": [{ "name": "member", "cluster": cluster }],
        "users": [{ "name": "member", "user": user }],
    });
    whole.to_string().into_bytes()
}

/// Replaces the user of a kubeconfig that has been [narrowed](narrow).
pub(crate) fn set_user(kubeconfig: &mut Kubeconfig, user: AuthInfo) {
    let mut name = "member".to_owned();
    for context in kubeconfig.contexts.iter_mut().filter_map(|named| named.context.as_mut()) {
        context.user.take_if(|user| user.is_empty());
        name = context.user.get_or_insert(name).clone();
    }
    kubeconfig.auth_infos = vec![NamedAuthInfo { name, auth_info: Some(user), ..NamedAuthInfo::default() }];
}

/// The token of the current context's user.
pub fn token(bytes: &[u8]) -> Option<String> {
    let user = narrow(&parse(bytes).ok()?, None).ok()?.auth_infos.pop()?.auth_info;
    json!(user)["token"].as_str().map(str::to_owned)
}

/// A kubeconfig with only the current context, and with this token as its user's only credential.
///
/// # Errors
///
/// If `bytes` is not a valid kubeconfig.
pub fn with_token(bytes: &[u8], token: String) -> Result<Vec<u8>, Error> {
    let mut kubeconfig = narrow(&parse(bytes)?, None)?;
    set_user(&mut kubeconfig, AuthInfo { token: Some(token.into()), ..AuthInfo::default() });
    let mut whole = json!(kubeconfig);
    whole["apiVersion"] = "v1".into();
    whole["kind"] = "Config".into();
    Ok(whole.to_string().into_bytes())
}

/// Every field that holds a path, with its name and what to do without it.
fn paths(
    kubeconfig: &mut Kubeconfig,
) -> impl Iterator<Item = (&'static str, &mut Option<String>, &'static str)> {
    let clusters = kubeconfig.clusters.iter_mut().filter_map(|named| named.cluster.as_mut()).map(|cluster| {
        ("certificate-authority", &mut cluster.certificate_authority, "use certificate-authority-data")
    });
    let users = kubeconfig.auth_infos.iter_mut().filter_map(|named| named.auth_info.as_mut());
    clusters.chain(users.flat_map(|user| {
        [
            ("tokenFile", &mut user.token_file, "use token"),
            ("client-certificate", &mut user.client_certificate, "use client-certificate-data"),
            ("client-key", &mut user.client_key, "use client-key-data"),
        ]
    }))
}

#[cfg(test)]
mod tests {
    use fairlead_strategies::{check_parser, edited_text};
    use kube::Config;
    use proptest::prelude::*;

    use super::*;

    fn text(cluster: &str, user: &str) -> String {
        format!(
            "contexts: [{{name: c, context: {{cluster: k, user: u}}}}]\n\
             clusters: [{{name: k, cluster: {{server: 'https://127.0.0.1:1', {cluster}}}}}]\n\
             users:\n- {{name: u, user: {{{user}}}}}\n- {{name: unused, user: {{exec: {{command: canary}}}}}}\n"
        )
    }

    fn load(bytes: &[u8]) -> Result<Config, String> {
        let load = || Ok::<_, Error>(Config::try_from(reject_local_access(narrow(&parse(bytes)?, None)?)?)?);
        load().map_err(|error| error.to_string())
    }

    #[test]
    fn every_field_that_runs_a_program_or_reads_a_file_is_refused_by_name() {
        for (field, cluster, user) in [
            ("exec", "", "token: canary, exec: {command: canary}"),
            ("auth-provider", "", "auth-provider: {name: gcp, config: {cmd-path: canary}}"),
            ("tokenFile", "", "tokenFile: /canary"),
            ("client-certificate", "", "client-certificate: /canary"),
            ("client-key", "", "client-key: /canary"),
            ("certificate-authority", "certificate-authority: /canary", "token: canary"),
        ] {
            let error = load(text(cluster, user).as_bytes()).unwrap_err();
            assert!(
                error.contains(&format!("its field {field} would")) && !error.contains("canary"),
                "{error}"
            );
        }
    }

    #[test]
    fn it_is_read_as_editors_and_shells_save_it() {
        let plain = text("certificate-authority: ''", "token: t, tokenFile: '', exec: null");
        let marked = format!("\u{feff}# saved on Windows\n{plain}").replace('\n', "\r\n");
        let utf16 = |unit: fn(u16) -> [u8; 2]| marked.encode_utf16().flat_map(unit).collect::<Vec<_>>();
        for bytes in
            [plain.clone().into(), marked.clone().into(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)]
        {
            assert!(load(&bytes).unwrap().auth_info.token.is_some());
        }
    }

    #[test]
    fn an_error_says_what_is_wrong_and_quotes_nothing() {
        for (kubeconfig, problem) in [
            (String::new(), "has no context"),
            ("users: canary".into(), "is not valid at line 1"),
            (text("", "") + "current-context: canary", "lacks the context"),
            (text("", "").replace("cluster: k", "cluster: canary"), "lacks the cluster"),
            (text("", "").replace("user: u", "user: canary"), "lacks the user"),
            (text("", "").replace("contexts: [", "contexts: [{name: canary}, "), "several contexts"),
            (text("certificate-authority-data: canary!", ""), "not PEM in base64"),
            (text("", "").replace("https://", "canary canary"), "no valid server address"),
        ] {
            let error = load(kubeconfig.as_bytes()).unwrap_err();
            assert!(error.contains(problem) && !error.contains("canary"), "{error}");
        }
    }

    #[test]
    fn no_damage_makes_an_error_quote_the_token_or_lets_a_plugin_through() {
        let inputs = edited_text(&[
            "contexts: [{name: a, context: {cluster: a, user: a}}]\nusers:\n- name: a\n  user:\n    token: marker\n    exec: {command: x}\n",
            "contexts: [{name: a, context: {cluster: a, user: a}}]\nusers:\n- name: a\n  user:\n    token: marker\n",
        ]);
        check_parser(inputs, |text| {
            match parse(text.as_bytes()).and_then(|whole| narrow(&whole, None)).and_then(reject_local_access)
            {
                Ok(vetted) => assert!(
                    vetted
                        .auth_infos
                        .iter()
                        .flat_map(|named| &named.auth_info)
                        .all(|user| user.exec.is_none())
                ),
                Err(error) => {
                    assert!(!error.to_string().contains("marker"), "{error}");
                    return false;
                }
            }
            true
        });
    }

    proptest! {
        #![proptest_config(fairlead_strategies::seeded())]

        #[test]
        fn a_new_token_is_read_back_and_replaces_the_old_one(new_token in "ey[A-Za-z0-9._-]{1,40}") {
            let before = text("", "token: old!token");
            let after = with_token(before.as_bytes(), new_token.clone()).unwrap();
            prop_assert_eq!(token(&after), Some(new_token));
            prop_assert!(!String::from_utf8_lossy(&after).contains("old!token"));
        }
    }
}
