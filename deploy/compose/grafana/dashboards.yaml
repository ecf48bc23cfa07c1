apiVersion: 1
providers:
  - name: mountwatch
    type: file
    options: {path: /etc/grafana/dashboards}
