# The whole pipeline on one machine:
#
#   export MOUNTWATCH_TOKEN=$(openssl rand -hex 32)
#   docker compose --file deploy/compose/compose.yaml up --build --detach
#   mountwatch-collector cluster --kafka 127.0.0.1:9092 --cluster dev
#
# Kafka, Prometheus and Alertmanager ask for no password, so every port is published on loopback only.
name: mountwatch

services:
  kafka:
    image: docker.io/apache/kafka:4.1.1
    restart: unless-stopped
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@127.0.0.1:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
      # A client reconnects to the address that is advertised, which differs for containers and for the host.
      KAFKA_LISTENERS: INTERNAL://:19092,HOST://:9092,CONTROLLER://127.0.0.1:9093
      KAFKA_ADVERTISED_LISTENERS: INTERNAL://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INTERNAL:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_NUM_PARTITIONS: "3"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]

  mountwatch:
    build: {context: ../.., dockerfile: deploy/Dockerfile}
    pull_policy: build
    restart: unless-stopped
    # The evaluator's identity in the store's lease, which must outlive the container.
    hostname: mountwatch
    command:
      - serve
      - --kafka=kafka:19092
      - --store=/var/lib/mountwatch/store
      - --listen=0.0.0.0:8750
      - --postgres-listen=0.0.0.0:5432
      - --token-file=/run/secrets/token
      - --alertmanager=http://alertmanager:9093
      - --external-url=http://127.0.0.1:8750
    environment:
      OTEL_EXPORTER_OTLP_ENDPOINT: http://otel-collector:4318
      OTEL_EXPORTER_OTLP_PROTOCOL: http/protobuf
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    secrets: [token]
    # 5432 is often taken on a developer's machine.
    ports: ["127.0.0.1:8750:8750", "127.0.0.1:8751:5432"]
    volumes: ["store:/var/lib/mountwatch"]
    depends_on: [kafka, alertmanager, otel-collector]

  otel-collector:
    image: docker.io/otel/opentelemetry-collector:0.137.0
    restart: unless-stopped
    volumes: ["./otel-collector.yaml:/etc/otelcol/config.yaml:ro"]

  prometheus:
    image: docker.io/prom/prometheus:v3.5.0
    restart: unless-stopped
    secrets: [token]
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ../prometheus/rules.yaml:/etc/prometheus/rules.yaml:ro
      - prometheus:/prometheus

  alertmanager:
    image: docker.io/prom/alertmanager:v0.28.1
    restart: unless-stopped
    ports: ["127.0.0.1:9093:9093"]
    volumes:
      - ./alertmanager.yaml:/etc/alertmanager/alertmanager.yml:ro
      - alertmanager:/alertmanager

  grafana:
    image: docker.io/grafana/grafana:12.2.0
    restart: unless-stopped
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${MOUNTWATCH_TOKEN:?set it to a long random text}
      MOUNTWATCH_TOKEN: ${MOUNTWATCH_TOKEN}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/mountwatch.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/datasources.yaml:/etc/grafana/provisioning/datasources/mountwatch.yaml:ro
      - ./grafana/dashboards.yaml:/etc/grafana/provisioning/dashboards/mountwatch.yaml:ro
      - ../grafana/mountwatch.json:/etc/grafana/dashboards/mountwatch.json:ro

secrets:
  token: {environment: MOUNTWATCH_TOKEN}

volumes:
  alertmanager: {}
  kafka: {}
  prometheus: {}
  store: {}
