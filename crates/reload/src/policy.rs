//! Parses stakater's annotations on a workload. No I/O.

use std::collections::BTreeMap;

use fairlead_api::stakater;

use crate::{ConfigKind, annotations};

/// What a workload's annotations say about one kind.
#[derive(Debug, PartialEq)]
pub(crate) struct Policy {
    /// `None` if the workload has no `auto` annotation.
    pub(crate) auto: Option<bool>,
    /// Whether the workload has the `search` annotation.
    pub(crate) searches: bool,
    /// The names and regular expressions in the `reload` annotation.
    pub(crate) patterns: Vec<String>,
    pub(crate) excluded: Vec<String>,
}

impl Policy {
    /// The pod template's annotations count only if the workload has none that opt in or out. They never exclude.
    pub(crate) fn read(
        kind: ConfigKind,
        own: &BTreeMap<String, String>,
        template_annotations: &BTreeMap<String, String>,
    ) -> Self {
        let keys = annotation_keys(kind);
        let deciding = [stakater::AUTO, keys.auto, stakater::SEARCH, keys.reload].map(annotations::name);
        let from = if deciding.iter().any(|key| own.contains_key(*key)) { own } else { template_annotations };
        let [auto, typed_auto, search, reload] = deciding.map(|key| from.get(key).map_or("", String::as_str));
        let is_true = |text| ["1", "t", "T", "true", "True", "TRUE"].contains(&text);
        let list = |text: &str| {
            text.split(',').map(str::trim).filter(|item| !item.is_empty()).map(str::to_owned).collect()
        };
        Self {
            auto: (!auto.is_empty() || !typed_auto.is_empty()).then(|| is_true(auto) || is_true(typed_auto)),
            searches: search == "true",
            patterns: list(reload),
            excluded: list(own.get(keys.exclude).map_or("", String::as_str)),
        }
    }

    pub(crate) fn has_patterns(&self) -> bool {
        !self.patterns.is_empty()
    }

    pub(crate) fn opts_in(&self) -> bool {
        self.auto == Some(true) || self.searches || self.has_patterns()
    }
}

pub(crate) fn annotation_keys(kind: ConfigKind) -> stakater::KindKeys {
    match kind {
        ConfigKind::ConfigMap => stakater::CONFIG_MAPS,
        ConfigKind::Secret => stakater::SECRETS,
        ConfigKind::SecretProviderClass => stakater::SECRET_PROVIDER_CLASSES,
    }
}

#[cfg(test)]
mod tests {
    use fairlead_strategies::{check_parser, edited_text};
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_list_of_patterns_has_no_blank_that_would_match_everything() {
        check_parser(edited_text(&["a, b.*", ","]), |text| {
            let own = [(annotation_keys(ConfigKind::Secret).reload.to_owned(), text.clone())].into();
            let policy = Policy::read(ConfigKind::Secret, &own, &BTreeMap::new());
            assert!(
                policy.patterns.iter().all(|pattern| !pattern.trim().is_empty() && !pattern.contains(','))
            );
            policy.has_patterns()
        });
    }

    proptest! {
        #![proptest_config(fairlead_strategies::seeded())]

        #[test]
        fn a_list_of_patterns_is_read_back_however_it_is_spaced(
            patterns in prop::collection::vec("[a-z.*-]{1,6}", 0..4),
            separator in " ?,[ ,]{0,2}",
        ) {
            let annotation = patterns.join(separator.as_str());
            let own = BTreeMap::from([(annotation_keys(ConfigKind::Secret).reload.to_owned(), annotation)]);
            let policy = Policy::read(ConfigKind::Secret, &own, &BTreeMap::new());
            prop_assert_eq!(policy.opts_in(), !patterns.is_empty());
            prop_assert_eq!(policy.patterns, patterns);
        }
    }
}
