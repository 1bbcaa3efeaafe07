//! The process's own metrics. The ones that come from `/proc` are absent outside Linux.

use std::{fmt, fs};

use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, EncodeMetric},
    metrics::{counter::ConstCounter, gauge::ConstGauge},
};

#[derive(Debug)]
pub(crate) struct Process;

fn resident_bytes() -> Option<i64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    Some(status.split_once("VmRSS:")?.1.split_whitespace().next()?.parse::<i64>().ok()? << 10)
}

fn descriptor_limit() -> Option<i64> {
    let limits = fs::read_to_string("/proc/self/limits").ok()?;
    limits.split_once("Max open files")?.1.split_whitespace().next()?.parse().ok()
}

fn cpu_seconds() -> Option<f64> {
    // User and system time, in hundredths, come 12th and 13th after the program's name.
    let stat = fs::read_to_string("/proc/self/stat").ok()?;
    let ticks =
        stat.rsplit_once(')')?.1.split_whitespace().skip(11).take(2).map(|field| field.parse::<f64>().ok());
    Some(ticks.sum::<Option<f64>>()? / 100.0)
}

fn write(
    encoder: &mut DescriptorEncoder,
    name: &str,
    help: &str,
    metric: Option<impl EncodeMetric>,
) -> fmt::Result {
    metric.map_or(Ok(()), |metric| {
        metric.encode(encoder.encode_descriptor(name, help, None, metric.metric_type())?)
    })
}

impl Collector for Process {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let descriptors = fs::read_dir("/proc/self/fd").ok().map(|open| open.count() as i64);
        let tasks = tokio::runtime::Handle::try_current()
            .ok()
            .map(|runtime| runtime.metrics().num_alive_tasks() as i64);
        write(
            &mut encoder,
            "process_resident_memory_bytes",
            "Resident memory",
            resident_bytes().map(ConstGauge::new),
        )?;
        write(
            &mut encoder,
            "process_cpu_seconds",
            "User and system time",
            cpu_seconds().map(ConstCounter::new),
        )?;
        write(&mut encoder, "process_open_fds", "Open files and sockets", descriptors.map(ConstGauge::new))?;
        write(
            &mut encoder,
            "process_max_fds",
            "The limit on open files and sockets",
            descriptor_limit().map(ConstGauge::new),
        )?;
        write(&mut encoder, "fairlead_tasks", "Async tasks that are alive", tasks.map(ConstGauge::new))
    }
}
