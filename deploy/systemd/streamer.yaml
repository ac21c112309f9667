state: /var/lib/streamer/state.db
listen: 127.0.0.1:9712
time: ts
emit: alerts  # with no output topic, they go to systemd's journal
kafka:
  bootstrap_servers: [localhost:9092]
  topics: [requests]
models:
  errors:
    family: beta
    key: route
    value: status
    true_when: ">= 500"
    half_life: 1h
    alert_on: high
    export_keys: {alerting: true, top: 20}  # /metrics names these routes
