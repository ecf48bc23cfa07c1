# Prints what mountwatch exports; replace the exporters with your backend's. Prometheus scrapes
# mountwatch directly, so sending the metrics there too would store them twice.
receivers:
  otlp:
    protocols:
      http: {endpoint: "0.0.0.0:4318"}

exporters:
  debug: {verbosity: basic}
  debug/findings: {verbosity: detailed}

service:
  pipelines:
    logs: {receivers: [otlp], exporters: [debug/findings]}
    metrics: {receivers: [otlp], exporters: [debug]}
    traces: {receivers: [otlp], exporters: [debug]}
