# Alert when a route's share of server errors rises. See docs/how-to/error-rates.md.
state: error-rates.db
time: ts
emit: alerts
models:
  errors:
    family: beta
    key: route
    value: status
    true_when: ">= 500"
    half_life: 6h
    alert_on: high
    export_keys: {alerting: true}  # with --listen, /metrics names a route while it alerts
