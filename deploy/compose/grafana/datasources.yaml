apiVersion: 1
datasources:
  - name: Prometheus
    uid: prometheus
    type: prometheus
    access: proxy
    url: http://prometheus:9090
    isDefault: true
  - name: mountwatch
    uid: mountwatch
    type: grafana-postgresql-datasource
    url: mountwatch:5432
    user: grafana
    jsonData: {database: mountwatch, sslmode: disable, postgresVersion: 1500, maxOpenConns: 4}
    secureJsonData:
      password: $MOUNTWATCH_TOKEN
