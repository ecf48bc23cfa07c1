# Collectors alone, on hosts with no journal, sending to the hub's topic.
cluster: edge
kafka:
  brokers: "kafka:9094"
  topic: fleet
  secret: {name: kafka}
nodeCollector:
  units: []
  files: [/var/log/kubelet.log]
  timeZone: Europe/Berlin
analyzer: {enabled: false}
