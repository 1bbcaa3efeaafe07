//! Decides which connector may connect as a member. No I/O.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::{Fingerprint, Hello, JoinToken, Refusal};

/// What the hub stores about a member that dials out. It holds only fingerprints, so reading it lets nobody connect.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Registration {
    /// An id that changes when the member's name is given to another cluster.
    pub id: String,
    /// The fingerprint of the UID of the cluster's `kube-system`. If it is not known beforehand, the first
    /// connector sets it.
    pub cluster: Option<Fingerprint>,
    /// The connector's key, once it has joined.
    pub key: Option<Fingerprint>,
    /// The fingerprint of the token that the connector joined with. All its later keys descend from that join.
    pub joined_with: Option<Fingerprint>,
    /// The fingerprint of the unused join token.
    pub join_token: Option<Fingerprint>,
    /// When the unused join token expires.
    pub join_by: Option<Timestamp>,
}

impl Default for Registration {
    fn default() -> Self {
        Self {
            id: Uuid::new_v4().to_string(),
            cluster: None,
            key: None,
            joined_with: None,
            join_token: None,
            join_by: None,
        }
    }
}

impl Registration {
    /// The label of the Secrets that hold a registration, and the annotation of their members.
    pub const LABEL: &str = "fairlead.dev/connector";
    /// The key of the registration in the Secret's data.
    pub const KEY: &str = "registration";

    /// The name of a member's Secret.
    pub fn secret_name(member: &str) -> String {
        format!("{member}-connector")
    }

    /// The registration that `secret` holds.
    pub fn stored_in(secret: &Secret) -> Option<Self> {
        serde_json::from_slice(&secret.data.as_ref()?.get(Self::KEY)?.0).ok()
    }

    /// Makes a join token in place of any earlier one. The present key stays valid until the token is used.
    pub fn issue_token(&mut self, join_by: Timestamp) -> JoinToken {
        let token = JoinToken(format!("{}{}", Uuid::new_v4().simple(), Uuid::new_v4().simple()));
        self.join_token = Some(Fingerprint::of(&token.0));
        self.join_by = Some(join_by);
        token
    }

    /// Admits a connector that has authenticated with `key`. Store the returned registration before letting the
    /// connector in.
    ///
    /// # Errors
    ///
    /// If the connector does not belong to this member.
    pub fn admit(&self, hello: &Hello, key: Fingerprint, now: Timestamp) -> Result<Self, Refusal> {
        let offered = hello.join_token.as_ref().map(|token| Fingerprint::of(&token.0));
        let has_token = offered.is_some() && offered == self.join_token;
        match (self.key == Some(key), has_token) {
            (true, _) => {}
            (false, true) if self.join_by.is_some_and(|deadline| now <= deadline) => {}
            (false, true) if self.key.is_none() => return Err(Refusal::TokenExpired),
            (false, _) => return Err(Refusal::UnknownKey { expected: self.key }),
        }
        let cluster = Fingerprint::of(&hello.cluster);
        if self.cluster.is_some_and(|known| known != cluster) {
            return Err(Refusal::OtherCluster);
        }
        Ok(Self {
            id: self.id.clone(),
            cluster: Some(cluster),
            key: Some(hello.newest_key),
            joined_with: if has_token { offered } else { self.joined_with },
            join_token: self.join_token.filter(|_| !has_token),
            join_by: self.join_by.filter(|_| !has_token),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Purpose;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn admit(
        registration: &Registration,
        key: &str,
        token: Option<&JoinToken>,
        second: i64,
    ) -> Result<Registration, Refusal> {
        registration.admit(&hello(key, token), Fingerprint::of(key), at(second))
    }

    fn hello(newest_key: &str, token: Option<&JoinToken>) -> Hello {
        Hello {
            namespace: "fairlead".into(),
            name: "oslo".into(),
            cluster: "uid".into(),
            instance: String::new(),
            join_token: token.cloned(),
            newest_key: Fingerprint::of(newest_key),
            purpose: Purpose::Serve,
        }
    }

    fn with_join_token() -> (Registration, JoinToken) {
        let mut registration = Registration::default();
        let token = registration.issue_token(at(100));
        (registration, token)
    }

    #[test]
    fn a_token_admits_one_key_which_needs_it_no_more() {
        let (registration, token) = with_join_token();
        let joined = admit(&registration, "own", Some(&token), 100).unwrap();
        assert_eq!(admit(&joined, "own", Some(&token), 999).as_ref(), Ok(&joined), "as after a lost answer");
        assert_eq!(admit(&joined, "own", None, 999).as_ref(), Ok(&joined));
        let expected = Some(Fingerprint::of("own"));
        assert_eq!(admit(&joined, "thief", Some(&token), 100), Err(Refusal::UnknownKey { expected }));
        assert_eq!(admit(&joined, "thief", None, 100), Err(Refusal::UnknownKey { expected }));
    }

    #[test]
    fn a_token_is_refused_late_for_another_member_and_from_another_cluster() {
        let (mut registration, token) = with_join_token();
        assert_eq!(admit(&registration, "own", Some(&token), 101), Err(Refusal::TokenExpired));
        assert_eq!(
            admit(&with_join_token().0, "own", Some(&token), 0),
            Err(Refusal::UnknownKey { expected: None })
        );
        registration.cluster = Some(Fingerprint::of("another uid"));
        assert_eq!(admit(&registration, "own", Some(&token), 0), Err(Refusal::OtherCluster));
    }

    #[test]
    fn a_new_key_ends_the_old_one() {
        let (registration, token) = with_join_token();
        let joined = admit(&registration, "old", Some(&token), 0).unwrap();
        let rotated = joined.admit(&hello("new", None), Fingerprint::of("old"), at(0)).unwrap();
        assert!(admit(&rotated, "new", None, 0).is_ok() && admit(&rotated, "old", None, 0).is_err());
    }

    #[test]
    fn a_second_token_leaves_the_key_valid_until_it_is_used() {
        let (registration, first) = with_join_token();
        let mut joined = admit(&registration, "old", Some(&first), 0).unwrap();
        let second = joined.issue_token(at(200));
        let waiting = admit(&joined, "old", Some(&first), 0).unwrap();
        let replaced = admit(&waiting, "new", Some(&second), 0).unwrap();
        assert!(admit(&replaced, "old", Some(&first), 0).is_err());
    }
}
