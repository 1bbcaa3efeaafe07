//! Reads replies from user-supplied servers. A body may be endless, and a URL may hold a secret.

use std::time::Duration;

use jiff::Timestamp;
use reqwest::header::{HeaderMap, RETRY_AFTER};

/// Caps `Retry-After`, so that one wrong header cannot stop requests until the operator restarts.
pub const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(3600);

/// The body, or `None` as soon as it is over `limit` bytes.
pub async fn read_limited(
    mut response: reqwest::Response,
    limit: usize,
) -> Result<Option<Vec<u8>>, reqwest::Error> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        if body.len() + chunk.len() > limit {
            return Ok(None);
        }
        body.extend_from_slice(&chunk);
    }
    Ok(Some(body))
}

/// The innermost cause, without the URL, which may carry a password or a signature.
pub fn describe(error: reqwest::Error) -> String {
    fairlead_runtime::root_cause(&error.without_url())
}

/// The delay that the header `Retry-After` asks for.
pub fn retry_after(headers: &HeaderMap, now: Timestamp) -> Option<Duration> {
    parse_retry_after(headers.get(RETRY_AFTER)?.to_str().ok()?, now)
}

/// The header holds a number of seconds, or a date.
pub(crate) fn parse_retry_after(text: &str, now: Timestamp) -> Option<Duration> {
    let wait = match text.parse() {
        Ok(seconds) => Duration::from_secs(seconds),
        Err(_) => {
            let date = jiff::fmt::rfc2822::parse(text).ok()?;
            now.duration_until(date.timestamp()).try_into().unwrap_or_default()
        }
    };
    Some(wait.min(LONGEST_RETRY_AFTER))
}
