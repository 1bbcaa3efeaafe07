//! A run's measurements, for the dashboard's plots. No decision reads them.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

crate::schema_structs! {
    /// The results of one check in one cluster, or the release's share of its traffic.
    pub struct Series {
        /// The member's name.
        pub cluster: String,
        /// The check's name. If absent, the series is the canary's weight, as a percentage.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub check: Option<String>,
        /// The check's lower bound.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub min: Option<f64>,
        /// The check's upper bound.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub max: Option<f64>,
        /// The measurements, the oldest first.
        pub points: Vec<Point>,
    }

    /// One measurement.
    pub struct Point {
        /// When the value was measured.
        pub at: Option<Time>,
        /// A query's result, the share of bad events, or the canary's weight.
        pub value: f64,
        /// For a compare check, the baseline's share of bad events.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub baseline: Option<f64>,
    }
}
