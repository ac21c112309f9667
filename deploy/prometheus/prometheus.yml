global:
  scrape_interval: 5s
  evaluation_interval: 5s
rule_files: [rules.yaml]
scrape_configs:
  - job_name: streamer
    static_configs:
      - targets: ["streamer:9712"]
