global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [/etc/prometheus/rules.yaml]

alerting:
  alert_relabel_configs:
    # mountwatch sends each finding to Alertmanager itself, so this would be a second page.
    - {source_labels: [alertname], regex: MountwatchCriticalFindings, action: drop}
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]

scrape_configs:
  - job_name: mountwatch
    authorization: {credentials_file: /run/secrets/token}
    static_configs:
      - targets: ["mountwatch:8750"]
