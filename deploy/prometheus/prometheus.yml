# One job for each cluster, with every node as a target. The alert rules expect
# the job's name to start with "sluice".
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: sluice
    basic_auth:
      username: prometheus
      password_file: sluice-password
    static_configs:
      - targets: ["n1:15672", "n2:15672", "n3:15672"]
