//! When a member's token is renewed, and for which account. No I/O.

use std::time::Duration;

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use fairlead_api::text::parse_duration;
use fairlead_runtime::names::fingerprint;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The shortest life that an API server gives a token.
pub const SHORTEST_TOKEN: Duration = Duration::from_secs(600);
const LONGEST_TOKEN: Duration = Duration::from_secs(1 << 32);
/// Without `tokenDuration`, a token outlasts the interval by this much, as in Sveltos.
const DEFAULT_RESERVE: Duration = Duration::from_secs(1800);
const SHORTEST_INTERVAL: Duration = Duration::from_secs(1);
const DEFAULT_KEY: &str = "re-kubeconfig";

/// A SveltosCluster's `tokenRequestRenewalOption`, as it is written.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RenewalOption {
    renew_token_request_interval: String,
    token_duration: String,
    sa_name: String,
    sa_namespace: String,
    kubeconfig_key_name: String,
}

#[derive(Debug, PartialEq)]
pub(super) struct Policy {
    interval: Duration,
    pub(super) life: Duration,
    name: String,
    namespace: String,
    /// Where in the Secret the renewed kubeconfig goes.
    pub(super) key: String,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub(super) enum Invalid {
    #[error("the fields of tokenRequestRenewalOption must be text")]
    Shape,
    #[error("tokenRequestRenewalOption.{0} must be a duration such as 12h")]
    Duration(&'static str),
    #[error(
        "its kubeconfig has no token of a service account; set saName and saNamespace in tokenRequestRenewalOption"
    )]
    NoAccount,
    #[error("saName and saNamespace in tokenRequestRenewalOption must be names of objects")]
    Account,
}

/// What a Secret's annotation says of the token that was last stored in it. Both times are by the hub's clock, from which
/// a member's may differ.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Issued {
    /// A fingerprint of the token.
    token: String,
    /// A fingerprint of the last token in use that Fairlead did not issue. A tool may put the member back on that
    /// token.
    replaces: String,
    pub(super) at: Timestamp,
    pub(super) expires_at: Timestamp,
}

/// What a service account's token says of itself.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Claims {
    sub: String,
    iat: Option<i64>,
    exp: Option<i64>,
}

fn claims(token: &str) -> Claims {
    let payload = token.split('.').nth(1).and_then(|payload| BASE64_URL_SAFE_NO_PAD.decode(payload).ok());
    payload.and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_default()
}

/// When the token expires, by the member's clock.
pub(super) fn expiry(token: &str) -> Option<Timestamp> {
    Timestamp::from_second(claims(token).exp?).ok()
}

impl Issued {
    /// The API server may have shortened the life that was `asked` for.
    pub(super) fn new(token: &str, at: Timestamp, asked: Duration) -> Self {
        let Claims { iat, exp, .. } = claims(token);
        let life = exp.zip(iat).and_then(|(exp, iat)| u64::try_from(exp.checked_sub(iat)?).ok());
        let life = life.map_or(asked, Duration::from_secs);
        Self {
            token: fingerprint(&[token]),
            replaces: String::new(),
            at,
            expires_at: at.checked_add(life).unwrap_or(Timestamp::MAX),
        }
    }

    /// `token` is the token in use, and `earlier` is the Secret's annotation until now.
    pub(super) fn replacing(self, token: Option<&str>, earlier: Option<Self>) -> Self {
        let carried = earlier.filter(|earlier| earlier.is_about(token)).map(|earlier| earlier.replaces);
        Self { replaces: carried.unwrap_or_else(|| fingerprint(&[token.unwrap_or_default()])), ..self }
    }

    pub(super) fn replaced(&self, token: Option<&str>) -> bool {
        fingerprint(&[token.unwrap_or_default()]) == self.replaces
    }

    pub(super) fn is_about(&self, token: Option<&str>) -> bool {
        token.is_some_and(|token| fingerprint(&[token]) == self.token)
    }
}

impl Policy {
    pub(super) fn read(option: &Value) -> Result<Self, Invalid> {
        let written = RenewalOption::deserialize(option).map_err(|_| Invalid::Shape)?;
        let interval = parse_duration(&written.renew_token_request_interval);
        let interval = interval.ok_or(Invalid::Duration("renewTokenRequestInterval"))?;
        let life = match &*written.token_duration {
            "" => Duration::ZERO,
            text => parse_duration(text).ok_or(Invalid::Duration("tokenDuration"))?,
        };
        let life = if life.is_zero() { interval.saturating_add(DEFAULT_RESERVE) } else { life };
        Ok(Self {
            interval,
            life: life.clamp(SHORTEST_TOKEN, LONGEST_TOKEN),
            name: written.sa_name,
            namespace: written.sa_namespace,
            key: Some(written.kubeconfig_key_name)
                .filter(|key| !key.is_empty())
                .unwrap_or(DEFAULT_KEY.into()),
        })
    }

    /// When to renew the token. That is at half its life at the latest, whatever the interval.
    pub(super) fn due(&self, issued: &Issued) -> Timestamp {
        let life = issued.expires_at.duration_since(issued.at).unsigned_abs().max(SHORTEST_TOKEN);
        issued.at.checked_add(self.interval.clamp(SHORTEST_INTERVAL, life / 2)).unwrap_or(Timestamp::MAX)
    }

    /// The service account's namespace and name. Each defaults to that of the present token.
    pub(super) fn account(&self, token: Option<&str>) -> Result<(String, String), Invalid> {
        let subject = token.map(claims).unwrap_or_default().sub;
        let own = subject.strip_prefix("system:serviceaccount:").and_then(|account| account.split_once(':'));
        let choose = |given: &str, own: Option<&str>| {
            let name = if given.is_empty() { own.ok_or(Invalid::NoAccount)? } else { given };
            // The name becomes part of a URL.
            let is_name = name.starts_with(|first: char| first.is_ascii_alphanumeric())
                && name
                    .chars()
                    .all(|letter| letter.is_ascii_alphanumeric() || letter == '-' || letter == '.');
            is_name.then(|| name.to_owned()).ok_or(Invalid::Account)
        };
        Ok((choose(&self.namespace, own.map(|own| own.0))?, choose(&self.name, own.map(|own| own.1))?))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const HOUR: Duration = Duration::from_secs(3600);

    fn token(issued: i64, life: Duration) -> String {
        let claims = json!({ "sub": "system:serviceaccount:fairlead:hub", "iat": issued, "exp": issued + life.as_secs() as i64 });
        format!("header.{}.signature", BASE64_URL_SAFE_NO_PAD.encode(claims.to_string()))
    }

    #[test]
    fn a_token_is_renewed_at_its_interval_or_half_of_the_life_that_it_was_given() {
        let policy =
            Policy::read(&json!({ "renewTokenRequestInterval": "12h0m0s", "tokenDuration": "168h" }))
                .unwrap();
        let now = Timestamp::from_second(1_000_000).unwrap();
        let wait = |token: String| {
            policy.due(&Issued::new(&token, now, policy.life)).duration_since(now).unsigned_abs()
        };
        assert_eq!(wait(token(1_000_000, HOUR * 168)), HOUR * 12);
        assert_eq!(wait(token(1_000_000, HOUR * 2)), HOUR);
        assert_eq!(wait(token(9_000_000, HOUR * 2)), HOUR, "the member's clock plays no part");
        assert_eq!(
            wait(token(0, Duration::ZERO)),
            SHORTEST_TOKEN / 2,
            "a member cannot have the hub write without pause"
        );
    }

    #[test]
    fn what_the_option_leaves_out_is_as_sveltos_has_it() {
        let policy =
            Policy::read(&json!({ "renewTokenRequestInterval": "1h", "tokenDuration": "0s" })).unwrap();
        assert_eq!((policy.life, &*policy.key), (HOUR + DEFAULT_RESERVE, "re-kubeconfig"));
        assert_eq!(policy.account(Some(&token(0, HOUR))), Ok(("fairlead".into(), "hub".into())));
        assert_eq!(policy.account(Some("opaque")), Err(Invalid::NoAccount));
    }

    #[test]
    fn the_token_that_a_member_began_with_is_known_after_any_number_of_renewals() {
        let issue = |token| Issued::new(token, Timestamp::UNIX_EPOCH, HOUR);
        let second = issue("second").replacing(Some("first"), None);
        let third = issue("third").replacing(Some("second"), Some(second));
        assert!(third.replaced(Some("first")) && !third.replaced(Some("given by hand")));
    }

    #[test]
    fn a_bad_option_names_its_field() {
        assert_eq!(Policy::read(&json!({})), Err(Invalid::Duration("renewTokenRequestInterval")));
        let option =
            json!({ "renewTokenRequestInterval": "1h", "saNamespace": "a", "saName": "../../secrets" });
        assert_eq!(Policy::read(&option).unwrap().account(None), Err(Invalid::Account));
    }
}
