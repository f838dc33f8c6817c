global:
  scrape_interval: 1m
  evaluation_interval: 1m

rule_files: [alerts.yml]

scrape_configs:
  - job_name: pushgateway
    honor_labels: true  # Keep the job and the instance that each laptop pushed.
    static_configs:
      - targets: ["pushgateway.example.com:9091"]
