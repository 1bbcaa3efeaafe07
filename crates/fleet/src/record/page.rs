//! The stored form of a page, which is JSON compressed with gzip. Uncompressed, a cluster with a full history takes
//! over five times the space.

use std::io::{self, Read, Write};

use fairlead_api::fleet::{ClusterRecord, FleetRecordPage, FleetRecordSpec, Targets};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use k8s_openapi::ByteString;
use kube::ResourceExt;
use serde::de::IgnoredAny;

use super::{CLUSTERS_PER_PAGE, Record, number_in};
use crate::sharing::share_if_equal;

/// No page that Fairlead writes comes near this.
const MAX_JSON_BYTES: u64 = 8 << 20;

/// A page that has been damaged.
#[derive(Debug, thiserror::Error)]
#[error("the FleetRecordPage {name} cannot be read ({cause}); restore it from a backup, or delete it")]
pub struct PageError {
    name: String,
    cause: io::Error,
}

/// What goes into a FleetRecordPage's `clusters`.
///
/// # Errors
///
/// If a cluster cannot be written as JSON.
pub fn encode_page(clusters: &[ClusterRecord]) -> io::Result<ByteString> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(&serde_json::to_vec(clusters)?)?;
    Ok(ByteString(encoder.finish()?))
}

fn decode_page(bytes: &ByteString) -> io::Result<Vec<ClusterRecord>> {
    let mut json = Vec::new();
    GzDecoder::new(&bytes.0[..]).take(MAX_JSON_BYTES).read_to_end(&mut json)?;
    // A few bytes of gzip can hold millions of empty entries, so the entries are counted before they are decoded.
    if serde_json::from_slice::<Vec<IgnoredAny>>(&json)?.len() > CLUSTERS_PER_PAGE {
        return Err(io::Error::other(format!("it has more than {CLUSTERS_PER_PAGE} clusters")));
    }
    let mut clusters: Vec<ClusterRecord> = serde_json::from_slice(&json)?;
    share_targets(&mut clusters);
    Ok(clusters)
}

/// Neighbours mostly have the same targets, so one copy serves them all.
fn share_targets(clusters: &mut [ClusterRecord]) {
    let mut latest = Targets::default();
    for field in clusters.iter_mut().flat_map(|cluster| &mut cluster.fields) {
        if !share_if_equal(&mut field.targets, &latest) {
            latest.clone_from(&field.targets);
        }
    }
}

impl Record {
    /// Puts a FleetRecord together with its pages.
    ///
    /// # Errors
    ///
    /// If a page has been damaged.
    pub fn decode<'a>(
        head: FleetRecordSpec,
        pages: impl IntoIterator<Item = &'a FleetRecordPage>,
    ) -> Result<Self, PageError> {
        let mut record = Self { head, ..Self::default() };
        for page in pages {
            let name = page.name_any();
            let Some(number) = number_in(&page.spec.rollout, &name) else { continue };
            let clusters = decode_page(&page.spec.clusters).map_err(|cause| PageError { name, cause })?;
            record.clusters.pages.insert(number, clusters);
        }
        Ok(record)
    }
}

#[cfg(test)]
mod tests {
    use fairlead_api::fleet::FleetRecordPageSpec;

    use super::*;

    #[test]
    fn a_page_is_read_back_whole_and_a_damaged_one_is_named() {
        let clusters = vec![ClusterRecord { id: "a".into(), ..ClusterRecord::default() }];
        let spec = FleetRecordPageSpec { rollout: "web".into(), clusters: encode_page(&clusters).unwrap() };
        let mut page = FleetRecordPage::new("web-3", spec);
        assert_eq!(Record::decode(Default::default(), [&page]).unwrap().clusters.pages[&3], clusters);

        page.spec.clusters.0.truncate(20);
        let error = Record::decode(Default::default(), [&page]).unwrap_err().to_string();
        assert!(error.starts_with("the FleetRecordPage web-3 cannot be read"), "{error}");

        page.spec.clusters = encode_page(&vec![ClusterRecord::default(); 51]).unwrap();
        let error = Record::decode(Default::default(), [&page]).unwrap_err().to_string();
        assert!(error.contains("more than 50 clusters"), "{error}");
    }
}
