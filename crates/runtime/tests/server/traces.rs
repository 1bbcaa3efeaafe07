use std::sync::Arc;

use axum::{Router, body::Bytes, routing::post};
use fairlead_runtime::{Context, Controller, Next, otlp::Traces};
use opentelemetry_proto::tonic::{collector::trace::v1::ExportTraceServiceRequest, trace::v1::Span};
use parking_lot::Mutex;
use prost::Message;
use tracing_subscriber::prelude::*;

use crate::support::*;

#[tokio::test]
async fn a_reconcile_is_a_trace_with_a_span_for_each_request_and_no_watch_or_probe_is() {
    let spans = Arc::<Mutex<Vec<Span>>>::default();
    let collected = spans.clone();
    let collect = async move |body: Bytes| {
        let batches = ExportTraceServiceRequest::decode(body).unwrap().resource_spans;
        collected
            .lock()
            .extend(batches.into_iter().flat_map(|batch| batch.scope_spans).flat_map(|scope| scope.spans));
    };
    let (listener, url) = listen("http");
    tokio::spawn(
        fairlead_runtime::serve(listener, Router::new().route("/v1/traces", post(collect)), 8).unwrap(),
    );
    let traces = Traces::to(&format!("{url}/v1/traces"), "test").unwrap();
    // This test's tasks all run on its thread.
    let _default = tracing_subscriber::registry().with(traces.layer()).set_default();

    let fixture = Fixture::new().await;
    fixture.put_widget("a", 1).await;
    let operator = fixture.run(Controller::of("traced", fixture.widgets()).reconcile(
        async |widget, context: Context| {
            context.write_status(&widget, &WidgetStatus { steps: 1 }).await?;
            Ok(Next::on_change())
        },
    ));
    fixture.until("a", |widget: &Widget| widget.status.is_some()).await;
    operator.shut_down().await.unwrap();
    traces.shut_down().await.unwrap();

    let spans = spans.lock();
    let (requests, passes): (Vec<&Span>, Vec<&Span>) = spans.iter().partition(|span| span.name == "PATCH");
    let [request] = requests[..] else { panic!("{spans:?}") };
    assert!(passes.iter().all(|span| span.name == "reconcile"), "{passes:?}");
    assert!(
        passes.iter().any(|pass| pass.span_id == request.parent_span_id && pass.trace_id == request.trace_id)
    );
    let attributes = format!("{:?}", request.attributes);
    assert!(attributes.contains("/widgets/a/status") && attributes.contains("200"), "{attributes}");
}
