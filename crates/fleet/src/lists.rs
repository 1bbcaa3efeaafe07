//! Lists from a member, which may be of any size.

use fairlead_runtime::{Cluster, Error};
use kube::{
    Resource,
    api::ListParams,
    core::{ApiResource, DynamicObject, Request},
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::value::RawValue;

const PAGE_SIZE: u32 = 500;
/// Enough for a DaemonSet on 5,000 nodes.
const MAX_OBJECTS: usize = 20_000;
const MAX_BYTES: usize = 128 << 20;
/// The two bytes `{}` can decode to a struct of a kilobyte, so JSON objects are counted first. A Pod has a few hundred.
const MAX_BRACES_IN_AN_OBJECT: usize = 50_000;
const MAX_BRACES_IN_A_PAGE: usize = 1_000_000;

#[derive(Deserialize)]
struct Page<'a> {
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
    #[serde(default)]
    metadata: PageEnd,
}

#[derive(Default, Deserialize)]
struct PageEnd {
    #[serde(rename = "continue")]
    next: Option<String>,
}

/// The requests on a kind's objects in one namespace.
pub(crate) fn collection(resource: &ApiResource, namespace: &str) -> Request {
    Request::new(DynamicObject::url_path(resource, Some(namespace)))
}

/// Lists every page. Only the result of `keep` is retained, so just one object is decoded at a time.
pub(crate) async fn all_pages<K: DeserializeOwned, T>(
    cluster: &Cluster,
    collection: Request,
    params: ListParams,
    keep: impl Fn(K) -> T,
) -> Result<Vec<T>, Error> {
    let mut params = params.limit(PAGE_SIZE);
    let mut kept = Vec::new();
    let mut bytes = 0;
    for _ in 0..MAX_OBJECTS / PAGE_SIZE as usize {
        let reply = cluster.request(collection.list(&params)?).await?;
        let text = str::from_utf8(&reply).map_err(|_| Error::Invalid("the reply is not text".into()))?;
        bytes += text.len();
        if bytes > MAX_BYTES {
            break;
        }
        params.continue_token = read_page(text, |object| kept.push(keep(object)))?;
        if kept.len() > MAX_OBJECTS {
            break;
        } else if params.continue_token.is_none() {
            return Ok(kept);
        }
    }
    Err(too_large())
}

/// Returns the token of the next page.
fn read_page<K: DeserializeOwned>(text: &str, mut each: impl FnMut(K)) -> Result<Option<String>, Error> {
    let braces = |json: &str| json.matches('{').count();
    if braces(text) > MAX_BRACES_IN_A_PAGE {
        return Err(too_large());
    }
    let page: Page<'_> = serde_json::from_str(text).map_err(kube::Error::SerdeError)?;
    let items = page.items.unwrap_or_default();
    if items.len() > MAX_OBJECTS || items.iter().any(|item| braces(item.get()) > MAX_BRACES_IN_AN_OBJECT) {
        return Err(too_large());
    }
    for item in items {
        each(serde_json::from_str(item.get()).map_err(kube::Error::SerdeError)?);
    }
    Ok(page.metadata.next.filter(|next| !next.is_empty()))
}

fn too_large() -> Error {
    Error::Invalid(format!(
        "a list is over the limit of {} MiB or {MAX_OBJECTS} objects, or has one that is too large",
        MAX_BYTES >> 20
    ))
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Pod;

    use super::*;

    #[test]
    fn a_small_reply_that_would_decode_to_gigabytes_is_refused_first() {
        let empty = |count: usize| vec!["{}"; count].join(",");
        let read = |items: String| {
            let mut pods = 0;
            read_page(&format!(r#"{{"items":[{items}]}}"#), |_: Pod| pods += 1).map(|_| pods).ok()
        };
        assert_eq!(read(empty(3)), Some(3));
        assert_eq!(read(empty(MAX_OBJECTS + 1)), None);
        assert_eq!(
            read(format!(r#"{{"spec":{{"containers":[{}]}}}}"#, empty(MAX_BRACES_IN_AN_OBJECT))),
            None
        );
    }
}
