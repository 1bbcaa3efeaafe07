//! Turns the claims of an ID token into a user of Kubernetes. No I/O.

use serde_json::Value;

const RESERVED_PREFIX: &str = "system:";
/// The longest user name that a request on a rollout can store.
const MAX_NAME_BYTES: usize = 256;

/// Which claims name the user, like the API server's `--oidc-*` flags.
#[derive(Clone, Debug)]
pub struct ClaimMapping {
    /// The claim with the user's name.
    pub username_claim: String,
    /// The prefix for the user's name.
    pub username_prefix: String,
    /// The claim with the user's groups.
    pub groups_claim: String,
    /// The prefix for each group.
    pub groups_prefix: String,
    /// The only groups that count, with their prefix. Empty means all.
    pub groups: Vec<String>,
}

#[derive(Debug, PartialEq)]
pub(super) struct User {
    pub(super) name: String,
    pub(super) groups: Vec<String>,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum ClaimError {
    #[error(
        "the ID token has no claim {0:?}; add a scope that has it, or choose another with --oidc-username-claim"
    )]
    NoName(String),
    #[error("the provider has not verified your email address")]
    Unverified,
    #[error("the claim {0:?} must be a name or a list of names")]
    Malformed(String),
    #[error("the provider names you {0:?}, and names that begin with system: belong to Kubernetes itself")]
    Reserved(String),
    #[error("the name {0:?} is empty or too long, or has spaces around it or a control character")]
    Unusable(String),
}

impl ClaimMapping {
    pub(super) fn user(&self, claims: &Value) -> Result<User, ClaimError> {
        let name = claims[&self.username_claim]
            .as_str()
            .ok_or_else(|| ClaimError::NoName(self.username_claim.clone()))?;
        let verified = &claims["email_verified"];
        if self.username_claim == "email" && !(verified.is_null() || *verified == true || verified == "true")
        {
            return Err(ClaimError::Unverified);
        }
        let claimed = match &claims[&self.groups_claim] {
            Value::Null => &[],
            Value::Array(all) => all.as_slice(),
            one => std::slice::from_ref(one),
        };
        let mut groups = Vec::new();
        for group in claimed {
            let group = group.as_str().ok_or_else(|| ClaimError::Malformed(self.groups_claim.clone()))?;
            if self.groups.is_empty() || self.groups.contains(&format!("{}{group}", self.groups_prefix)) {
                groups.push(prefixed(&self.groups_prefix, group)?);
            }
        }
        Ok(User { name: prefixed(&self.username_prefix, name)?, groups })
    }
}

fn prefixed(prefix: &str, claimed: &str) -> Result<String, ClaimError> {
    let name = format!("{prefix}{claimed}");
    if name.trim().starts_with(RESERVED_PREFIX) {
        return Err(ClaimError::Reserved(name));
    }
    let is_usable = !claimed.is_empty()
        && name.trim() == name
        && name.len() <= MAX_NAME_BYTES
        && !name.contains(char::is_control);
    if is_usable { Ok(name) } else { Err(ClaimError::Unusable(name)) }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn mapping() -> ClaimMapping {
        ClaimMapping {
            username_claim: "email".into(),
            username_prefix: String::new(),
            groups_claim: "groups".into(),
            groups_prefix: String::new(),
            groups: Vec::new(),
        }
    }

    #[test]
    fn prefixes_are_added_and_only_the_listed_groups_count() {
        let mapping = ClaimMapping {
            username_prefix: "sso:".into(),
            groups_prefix: "sso:".into(),
            groups: vec!["sso:sre".into()],
            ..mapping()
        };
        let expected = Ok(User { name: "sso:kim@shop.example".into(), groups: vec!["sso:sre".into()] });
        assert_eq!(
            mapping.user(&json!({ "email": "kim@shop.example", "groups": ["admins ", "sre"] })),
            expected
        );
        assert_eq!(
            mapping.user(&json!({ "email": "kim@shop.example", "email_verified": "true", "groups": "sre" })),
            expected
        );
    }

    #[test]
    fn no_claim_can_name_a_user_or_group_of_kubernetes_itself() {
        for (claims, cause) in [
            (json!({ "email": "system:kube-controller-manager" }), "belong to Kubernetes"),
            (json!({ "email": "a@b", "groups": ["sre", "system:masters"] }), "belong to Kubernetes"),
            (json!({ "email": "a@b", "groups": [" system:masters"] }), "belong to Kubernetes"),
            (json!({ "email": "admin " }), "spaces around"),
            (json!({ "email": "" }), "empty"),
            (json!({ "email": "a@b", "email_verified": false }), "not verified"),
            (json!({ "email": "a@b", "groups": [1] }), "list of names"),
            (json!({ "sub": "1" }), "no claim"),
        ] {
            let error = mapping().user(&claims).unwrap_err().to_string();
            assert!(error.contains(cause), "{claims}: {error}");
        }
    }
}
