clusterCollector:
  enabled: true
