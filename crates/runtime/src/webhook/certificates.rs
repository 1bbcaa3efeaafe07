//! Which certificate the replicas serve, and which the API server must trust. No I/O.
//!
//! Each certificate has an authority of its own, whose key is thrown away. The next certificate is always issued
//! already, and the previous one is still trusted. So replicas and API servers can each lag by a whole period.

use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair,
    KeyUsagePurpose,
};
use serde::{Deserialize, Serialize};

/// A certificate is trusted for one period before it is served, and is served for another. The other periods allow
/// for a late rotation.
const PERIODS_OF_VALIDITY: u32 = 4;
/// The margin that is added at both ends of a certificate's validity.
const CLOCK_SKEW: Duration = Duration::from_secs(3600);

/// What the Secret holds. The JSON is a stored format. The type has no `Debug`, since it holds private keys.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Certificates {
    pub(super) rotated_at: Timestamp,
    previous_authority: String,
    pub(super) current: Issued,
    next: Issued,
}

/// One certificate with its key and its authority, all in PEM.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Issued {
    hosts: Vec<String>,
    expires_at: Timestamp,
    authority: String,
    pub(super) certificate: String,
    pub(super) key: String,
}

/// What the certificates are issued for.
pub(super) struct Policy {
    pub(super) host: String,
    pub(super) period: Duration,
}

fn after(time: Timestamp, span: Duration) -> Timestamp {
    time.checked_add(span).unwrap_or(Timestamp::MAX)
}

impl Issued {
    fn new(hosts: Vec<String>, period: Duration, now: Timestamp) -> Result<Self, rcgen::Error> {
        let expires_at = after(now, period * PERIODS_OF_VALIDITY + CLOCK_SKEW);
        let params = |hosts: Vec<String>, name: String| {
            let mut params = CertificateParams::new(hosts)?;
            params.distinguished_name.push(DnType::CommonName, name);
            params.not_before = (SystemTime::from(now) - CLOCK_SKEW).into();
            params.not_after = SystemTime::from(expires_at).into();
            Ok::<_, rcgen::Error>(params)
        };
        let mut authority = params(Vec::new(), format!("webhook authority {:016x}", fastrand::u64(..)))?;
        authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        authority.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;
        let mut server = params(hosts.clone(), "webhook".into())?;
        server.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        let key = KeyPair::generate()?;
        let certificate = server.signed_by(&key, &authority)?.pem();
        Ok(Self { hosts, expires_at, authority: authority.pem(), certificate, key: key.serialize_pem() })
    }

    fn is_usable(&self, policy: &Policy, now: Timestamp) -> bool {
        self.hosts.contains(&policy.host) && after(now, CLOCK_SKEW) < self.expires_at
    }
}

impl Certificates {
    /// The certificates to store now: `known`, or its rotation. `is_trusted` says that every `caBundle` has its
    /// [bundle](Self::bundle).
    pub(super) fn renewed(
        known: Option<&Self>,
        is_trusted: bool,
        policy: &Policy,
        now: Timestamp,
    ) -> Result<Self, rcgen::Error> {
        // Replicas with the old address and with the new must not take turns at replacing the certificate.
        let mut hosts = known.map(|known| known.current.hosts.clone()).unwrap_or_default();
        if !hosts.contains(&policy.host) {
            hosts.push(policy.host.clone());
        }
        let issue = || Issued::new(hosts.clone(), policy.period, now);
        if let Some(known) = known.filter(|known| known.current.is_usable(policy, now))
            && (now < known.due_at(policy) || !is_trusted)
        {
            return Ok(known.clone());
        }
        let waiting = known.map(|known| known.next.clone()).filter(|next| next.is_usable(policy, now));
        Ok(Self {
            // `rotated_at` always increases, even if clocks disagree, because the later of two copies wins.
            rotated_at: known.map_or(now, |known| now.max(after(known.rotated_at, Duration::from_millis(1)))),
            previous_authority: known.map(|known| known.current.authority.clone()).unwrap_or_default(),
            current: waiting.map_or_else(issue, Ok)?,
            next: issue()?,
        })
    }

    /// When the next rotation is due. That is before the period ends if the certificate was issued for a shorter
    /// period, or has aged during a downtime.
    pub(super) fn due_at(&self, policy: &Policy) -> Timestamp {
        let end = self.current.expires_at.checked_sub(CLOCK_SKEW).unwrap_or(Timestamp::MIN);
        let half_way = self.rotated_at.checked_add(self.rotated_at.duration_until(end) / 2).unwrap_or(end);
        after(self.rotated_at, policy.period).min(half_way)
    }

    pub(super) fn bundle(&self) -> String {
        [&*self.previous_authority, &self.current.authority, &self.next.authority].concat()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DAY: Duration = Duration::from_secs(24 * 3600);

    fn on_day(known: Option<&Certificates>, day: u32, is_trusted: bool, host: &str) -> Certificates {
        let policy = Policy { host: host.into(), period: 30 * DAY };
        let now = after(Timestamp::constant(1_800_000_000, 0), day * DAY);
        Certificates::renewed(known, is_trusted, &policy, now).unwrap()
    }

    #[test]
    fn each_bundle_trusts_the_certificates_before_and_after_its_own() {
        let first = on_day(None, 0, false, "a");
        assert!(on_day(Some(&first), 29, true, "a") == first);
        let second = on_day(Some(&first), 30, true, "a");
        assert!(second.current != first.current);
        assert!(first.bundle().contains(&second.current.authority));
        assert!(second.bundle().contains(&first.current.authority));
        assert!(!on_day(Some(&second), 60, true, "a").bundle().contains(&first.current.authority));
    }

    #[test]
    fn a_rotation_waits_for_the_bundles_until_the_certificate_has_expired() {
        let first = on_day(None, 0, false, "a");
        assert!(on_day(Some(&first), 119, false, "a") == first);
        let late = on_day(Some(&first), 121, false, "a");
        assert!(late.current.expires_at > after(late.rotated_at, 119 * DAY));
    }

    #[test]
    fn a_new_address_gets_a_certificate_that_the_old_replicas_keep() {
        let both = on_day(Some(&on_day(None, 0, false, "a")), 1, true, "b");
        assert_eq!(both.current.hosts, ["a", "b"]);
        assert!(on_day(Some(&both), 2, true, "a") == both);
    }
}
