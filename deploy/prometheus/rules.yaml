groups:
  - name: streamer-findings
    rules:
      # For models with `export_keys: {alerting: true}`.
      # No `for`: the model has already weighed the evidence.
      - alert: StreamerKeyAlerting
        expr: max by (job, model, key) (streamer_alert_active) == 1
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.model }} of {{ $labels.key }} is not as it has been"

  - name: streamer-health
    rules:
      - alert: StreamerDown
        expr: up{job="streamer"} == 0 or absent(up{job="streamer"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: streamer does not answer, so nothing is being watched

      - alert: StreamerCheckpointStale
        expr: >-
          time() - streamer_checkpoint_timestamp_seconds > 600
          and rate(streamer_events_total[5m]) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} reads events and saves no checkpoint"

      - alert: StreamerNoInput
        expr: sum by (job) (rate(streamer_events_total[5m])) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: streamer has stopped getting events

      - alert: StreamerFallingBehind
        expr: streamer_consumer_lag > 10000 and deriv(streamer_consumer_lag[5m]) >= 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is behind its topics and is not catching up"

      - alert: StreamerRejectingRecords
        expr: >-
          sum without (reason) (rate(streamer_rejected_total[5m]))
          / rate(streamer_events_total[5m]) > 0.01
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} rejects {{ $value | humanizePercentage }} of records"

      - alert: StreamerModelStarved
        expr: rate(streamer_observations_total[5m]) == 0 and rate(streamer_skipped_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.model }} skips every record; has a field been renamed?"

      # A model that fits gives a p-value of 0.001 or less to at most 0.1% of events.
      - alert: StreamerModelMisfit
        expr: >-
          sum by (job, model) (increase(streamer_p_value_bucket{le="0.001"}[30m]))
          / (sum by (job, model) (increase(streamer_p_value_count[30m])) > 1000) > 0.02
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.model }} is surprised far too often; try another family or half_life"

      - alert: StreamerHeldUp
        expr: increase(streamer_limits_reached_total{limit!="memory"}[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has had to wait for its {{ $labels.limit }}"
