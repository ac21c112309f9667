# Alert on a charge that is far above its card's habit. See docs/how-to/card-spend.md.
state: card-spend.db
emit: alerts
models:
  spend:
    family: auto
    key: card
    value: amount
    transform: log
    prior: pooled
    alert_on: high
    # No export_keys: /metrics needs no token, so cards must stay out of it.
