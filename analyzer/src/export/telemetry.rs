//! The server's own log, and its export over OTLP. Nothing is exported unless `OTEL_*` asks for it.

use std::io::IsTerminal;
use std::sync::Arc;

use anyhow::{Context, Result};
use mountwatch_collector::internal::log_filter;
use opentelemetry::KeyValue;
use opentelemetry::logs::LoggerProvider;
use opentelemetry::metrics::MeterProvider;
use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::logs::SdkLoggerProvider;
use opentelemetry_sdk::metrics::{Instrument, SdkMeterProvider, Stream};
use opentelemetry_sdk::trace::SdkTracerProvider;
use tracing_subscriber::fmt::format::FmtSpan;
use tracing_subscriber::prelude::*;

use crate::export::change_log::ChangeLog;
use crate::export::{metrics, otlp};
use crate::shared::Shared;

const SCOPE: &str = "mountwatch";

pub(crate) struct Telemetry {
    traces: Option<SdkTracerProvider>,
    metrics: Option<SdkMeterProvider>,
    logs: Option<SdkLoggerProvider>,
}

impl Telemetry {
    pub(crate) fn start(shared: &Arc<Shared>) -> Result<Self> {
        let mut resource =
            Resource::builder().with_attribute(KeyValue::new("service.version", env!("CARGO_PKG_VERSION")));
        let is_named = std::env::var("OTEL_RESOURCE_ATTRIBUTES").is_ok_and(|it| it.contains("service.name="))
            || std::env::var("OTEL_SERVICE_NAME").is_ok();
        if !is_named {
            resource = resource.with_service_name(SCOPE);
        }
        let resource = resource.build();
        let build = || {
            let (traces, metrics, logs) = otlp::exporters()?;
            let roomy = |_: &Instrument| Stream::builder().with_cardinality_limit(metrics::MAX_SERIES).build().ok();
            anyhow::Ok(Self {
                traces: traces.map(|it| {
                    SdkTracerProvider::builder().with_resource(resource.clone()).with_batch_exporter(it).build()
                }),
                metrics: metrics.map(|it| {
                    SdkMeterProvider::builder()
                        .with_resource(resource.clone())
                        .with_periodic_exporter(it)
                        .with_view(roomy)
                        .build()
                }),
                logs: logs.map(|it| {
                    SdkLoggerProvider::builder().with_resource(resource.clone()).with_batch_exporter(it).build()
                }),
            })
        };
        let telemetry = build().context("cannot set up OpenTelemetry from the OTEL_* variables")?;
        let spans = telemetry
            .traces
            .as_ref()
            .map(|provider| tracing_opentelemetry::layer().with_tracer(provider.tracer(SCOPE)));
        let log =
            tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_ansi(std::io::stderr().is_terminal());
        // At the debug level, each stage of an evaluation logs how long it took.
        let is_verbose = log_filter().max_level_hint() >= Some(tracing::level_filters::LevelFilter::DEBUG);
        let log = log.with_span_events(if is_verbose { FmtSpan::CLOSE } else { FmtSpan::NONE });
        // One filter for both: with a filter per layer, rdkafka's probing of the log level swallows the next event.
        tracing_subscriber::registry().with(log_filter()).with(log).with(spans).init();
        telemetry.metrics.iter().for_each(|provider| observe(provider, shared));
        Ok(telemetry)
    }

    pub(crate) fn change_log(&self) -> ChangeLog {
        ChangeLog(self.logs.as_ref().map(|provider| provider.logger(SCOPE)))
    }

    /// Sends what is pending. The exporters log their own failures.
    pub(crate) async fn stop(self) {
        let stop = move || {
            (
                self.traces.map(|it| it.shutdown()),
                self.metrics.map(|it| it.shutdown()),
                self.logs.map(|it| it.shutdown()),
            )
        };
        tokio::task::spawn_blocking(stop).await.ok();
    }
}

fn observe(provider: &SdkMeterProvider, shared: &Arc<Shared>) {
    let meter = provider.meter(SCOPE);
    for metric in metrics::declared(&shared.knowledge().library) {
        let (shared, name) = (shared.clone(), metric.name.clone());
        let callback = move |observer: &dyn opentelemetry::metrics::AsyncInstrument<f64>| {
            let current = metrics::current(&shared);
            for (attributes, value) in current.iter().filter(|it| it.name == name).flat_map(|it| it.points.iter()) {
                let attributes = attributes.iter().cloned().map(|(key, value)| KeyValue::new(key, value));
                observer.observe(*value, &attributes.collect::<Vec<_>>());
            }
        };
        if metric.is_counter() {
            meter
                .f64_observable_counter(metric.name)
                .with_description(metric.description)
                .with_callback(callback)
                .build();
        } else {
            meter
                .f64_observable_gauge(metric.name)
                .with_unit(metric.unit)
                .with_description(metric.description)
                .with_callback(callback)
                .build();
        }
    }
}
