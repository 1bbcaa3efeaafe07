super::spec! {
    /// Changes how much running components log.
    #[kube(kind = "DebuggingConfiguration", root = "DebuggingConfigurationDefinition")]
    DebuggingConfigurationDefinition: pub struct DebuggingConfigurationSpec {
        /// One entry for each component.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub configuration: Vec<ComponentLogging>,
    }
}

crate::parts! {
    /// One component's verbosity.
    pub struct ComponentLogging {
        /// Fairlead's agent goes by `SveltosAgent`.
        pub component: String,
        /// `LogLevelInfo`, `LogLevelDebug` or `LogLevelVerbose`. Any other leaves the level that it started with.
        #[serde(default, skip_serializing_if = "String::is_empty")]
        pub log_level: String,
    }
}
