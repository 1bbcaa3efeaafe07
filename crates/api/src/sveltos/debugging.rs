super::spec! {
    /// Changes how much running components log.
    #[kube(kind = "DebuggingConfiguration", root = "DebuggingConfigurationDefinition")]
    DebuggingConfigurationDefinition: pub struct DebuggingConfigurationSpec {
        /// One entry for each component.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub configuration: Vec<ComponentLogging>,
    }
}

crate::schema_structs! {
    /// One component's verbosity.
    pub struct ComponentLogging {
        /// The component's name. Fairlead's agent is `SveltosAgent`.
        pub component: String,
        /// `LogLevelInfo`, `LogLevelDebug` or `LogLevelVerbose`.
        /// With any other value, the component logs at its initial level.
        #[serde(default, skip_serializing_if = "String::is_empty")]
        pub log_level: String,
    }
}
