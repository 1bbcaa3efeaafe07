//! The annotation that leads from a check to its Kustomization.

use fairlead_api::kuberik::keys;
use fairlead_evaluate::labels::Labels;

/// The namespace and name of a check's Kustomization.
pub(super) fn kustomization<'a>(
    annotations: &'a Labels,
    namespace: &'a str,
) -> Result<(&'a str, &'a str), String> {
    if annotations.is_empty() {
        return Err("no annotations found on HealthCheck".to_owned());
    }
    let value = annotations
        .get(keys::KUSTOMIZATION)
        .ok_or(format!("annotation {} not found", keys::KUSTOMIZATION))?;
    let (namespace, name) = value.split_once('/').unwrap_or((namespace, value));
    let is_name = |part: &str| {
        part.starts_with(char::is_alphanumeric)
            && part.chars().all(|c| c.is_ascii_alphanumeric() || "-.".contains(c))
    };
    if is_name(namespace) && is_name(name) {
        Ok((namespace, name))
    } else {
        Err(format!("invalid kustomization reference format: {value}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reference_is_a_name_with_an_optional_namespace() {
        let parse = |key: &str, value: &str| {
            kustomization(&Labels::from([(key.into(), value.into())]), "own")
                .map(|(ns, name)| format!("{ns} {name}"))
        };
        assert_eq!(parse(keys::KUSTOMIZATION, "app").unwrap(), "own app");
        assert_eq!(parse(keys::KUSTOMIZATION, "flux/app").unwrap(), "flux app");
        for bad in ["a/b/c", "", "a/", "../x", "a?b"] {
            assert_eq!(
                parse(keys::KUSTOMIZATION, bad),
                Err(format!("invalid kustomization reference format: {bad}"))
            );
        }
        assert_eq!(
            parse("other", "").unwrap_err(),
            "annotation healthcheck.kuberik.com/kustomization not found"
        );
        assert_eq!(kustomization(&Labels::new(), "own").unwrap_err(), "no annotations found on HealthCheck");
    }
}
