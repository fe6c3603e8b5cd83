# A start for a Prometheus that watches Sluice. Each node needs `metrics = "0.0.0.0:9733"`, or an address of
# its own there, in /etc/sluice/sluiced.toml. The alerts and the dashboard expect this job name.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: sluice
    static_configs:
      - targets: ["localhost:9733"]
