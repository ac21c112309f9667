# promtool test rules rules.test.yaml
# In each case, instance or model `bad` must fire and its healthy neighbour must not.
rule_files: [rules.yaml]
tests:
  - name: an alerting key is named at once, and clears
    interval: 1m
    input_series:
      - {series: 'streamer_alert_active{model="errors",key="/cart"}', values: 0 1 0}
      - {series: 'streamer_alert_active{model="errors",key="/"}', values: 0 0 0}
    alert_rule_test:
      - eval_time: 1m
        alertname: StreamerKeyAlerting
        exp_alerts:
          - exp_labels: {severity: warning, model: errors, key: /cart}
            exp_annotations: {summary: errors of /cart is not as it has been}
      - {eval_time: 2m, alertname: StreamerKeyAlerting}

  - name: a restart is not an outage, but a lost target is
    interval: 1m
    input_series:
      - {series: 'up{job="streamer"}', values: 1 0 1 0 0 0 1 stale}
    alert_rule_test:
      - {eval_time: 1m, alertname: StreamerDown}
      - eval_time: 5m
        alertname: StreamerDown
        exp_alerts: &down
          - exp_labels: {severity: critical, job: streamer}
            exp_annotations: {summary: "streamer does not answer, so nothing is being watched"}
      - {eval_time: 10m, alertname: StreamerDown, exp_alerts: *down}

  - name: an idle daemon needs no checkpoint, but its silence is news
    interval: 1m
    input_series:
      - {series: 'streamer_checkpoint_timestamp_seconds{instance="bad"}', values: 0x20}
      - {series: 'streamer_events_total{instance="bad"}', values: 0+100x20}
      - {series: 'streamer_checkpoint_timestamp_seconds{instance="good"}', values: 0+60x20}
      - {series: 'streamer_events_total{instance="good"}', values: 0+100x20}
      - {series: 'streamer_checkpoint_timestamp_seconds{job="idle"}', values: 0x20}
      - {series: 'streamer_events_total{job="idle"}', values: 5x20}
    alert_rule_test:
      - eval_time: 20m
        alertname: StreamerCheckpointStale
        exp_alerts:
          - exp_labels: {severity: critical, instance: bad}
            exp_annotations: {summary: bad reads events and saves no checkpoint}
      - eval_time: 20m
        alertname: StreamerNoInput
        exp_alerts:
          - exp_labels: {severity: warning, job: idle}
            exp_annotations: {summary: streamer has stopped getting events}

  - name: catching up is not falling behind
    interval: 1m
    input_series:
      - {series: 'streamer_consumer_lag{instance="bad"}', values: 20000+1000x20}
      - {series: 'streamer_consumer_lag{instance="good"}', values: 900000-1000x20}
    alert_rule_test:
      - eval_time: 20m
        alertname: StreamerFallingBehind
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations: {summary: bad is behind its topics and is not catching up}

  - name: rejections count together, whatever their reasons
    interval: 1m
    input_series:
      - {series: 'streamer_events_total{instance="bad"}', values: 0+1000x20}
      - {series: 'streamer_rejected_total{instance="bad",reason="type"}', values: 0+10x20}
      - {series: 'streamer_rejected_total{instance="bad",reason="syntax"}', values: 0+10x20}
      - {series: 'streamer_events_total{instance="good"}', values: 0+1000x20}
      - {series: 'streamer_rejected_total{instance="good",reason="type"}', values: 0+1x20}
    alert_rule_test:
      - eval_time: 20m
        alertname: StreamerRejectingRecords
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations: {summary: bad rejects 2% of records}

  - name: a model that only skips is starved
    interval: 1m
    input_series:
      - {series: 'streamer_observations_total{model="bad"}', values: 7x20}
      - {series: 'streamer_skipped_total{model="bad"}', values: 0+100x20}
      - {series: 'streamer_observations_total{model="good"}', values: 0+1x20}
      - {series: 'streamer_skipped_total{model="good"}', values: 0+100x20}
    alert_rule_test:
      - eval_time: 20m
        alertname: StreamerModelStarved
        exp_alerts:
          - exp_labels: {severity: warning, model: bad}
            exp_annotations: {summary: "bad skips every record; has a field been renamed?"}

  - name: a misfit needs enough events to show
    interval: 1m
    input_series:
      - {series: 'streamer_p_value_bucket{model="bad",le="0.001"}', values: 0+50x60}
      - {series: 'streamer_p_value_count{model="bad"}', values: 0+1000x60}
      - {series: 'streamer_p_value_bucket{model="good",le="0.001"}', values: 0+1x60}
      - {series: 'streamer_p_value_count{model="good"}', values: 0+1000x60}
      - {series: 'streamer_p_value_bucket{model="quiet",le="0.001"}', values: 0+1x60}
      - {series: 'streamer_p_value_count{model="quiet"}', values: 0+5x60}
    alert_rule_test:
      - eval_time: 60m
        alertname: StreamerModelMisfit
        exp_alerts:
          - exp_labels: {severity: info, model: bad}
            exp_annotations:
              summary: bad is surprised far too often; try another family or half_life

  - name: keeping cold keys on disk is routine
    interval: 1m
    input_series:
      - {series: 'streamer_limits_reached_total{instance="bad",limit="output"}', values: 0 0 1}
      - {series: 'streamer_limits_reached_total{instance="good",limit="memory"}', values: 0 0 1}
    alert_rule_test:
      - eval_time: 2m
        alertname: StreamerHeldUp
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad, limit: output}
            exp_annotations: {summary: bad has had to wait for its output}
