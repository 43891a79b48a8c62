# promtool test rules alerts_test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - name: a healthy cluster with a full ring and a quiet dead-letter queue raises nothing
    interval: 1m
    input_series:
      - {series: 'up{job="sluice",instance="n1"}', values: 1x90}
      - {series: 'sluice_ready{job="sluice",instance="n1"}', values: 1x90}
      - {series: 'sluice_has_leader{job="sluice",instance="n1"}', values: 1x90}
      - {series: 'sluice_elections_total{job="sluice",instance="n1"}', values: 9x90}
      - {series: 'sluice_messages_dropped_total{job="sluice",instance="n1",reason="auto_ack"}', values: 0+100x90}
      - {series: 'sluice_queue_fullness_ratio{job="sluice",instance="n1",vhost="/",queue="ring"}', values: 1x90}
      - {series: 'sluice_queue_consumers{job="sluice",instance="n1",vhost="/",queue="dead"}', values: 0x90}
      - {series: 'sluice_queue_messages{job="sluice",instance="n1",vhost="/",queue="dead",state="ready"}', values: 7x90}
      - {series: 'sluice_queue_oldest_message_age_seconds{job="sluice",instance="n1",vhost="/",queue="dead"}', values: 0+60x90}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 80m, exp_samples: []}

  - name: a node cut off from the others does not speak for the queues
    interval: 1m
    input_series:
      - {series: 'sluice_ready{job="sluice",instance="n1"}', values: 1x60}
      - {series: 'sluice_ready{job="sluice",instance="n2"}', values: 0x60}
      - {series: 'sluice_has_leader{job="sluice",instance="n1"}', values: 1x60}
      - {series: 'sluice_has_leader{job="sluice",instance="n2"}', values: 0x60}
      - {series: 'sluice_queue_consumers{job="sluice",instance="n1",vhost="/",queue="q"}', values: 1x60}
      - {series: 'sluice_queue_oldest_message_age_seconds{job="sluice",instance="n1",vhost="/",queue="q"}', values: 0x60}
      - {series: 'sluice_queue_oldest_message_age_seconds{job="sluice",instance="n2",vhost="/",queue="q"}', values: 0+60x60}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS)
        eval_time: 40m
        exp_samples:
          - {labels: '{alertname="SluiceNodeNotReady"}', value: 1}

  - name: each kind of trouble raises its alert
    interval: 1m
    input_series:
      - {series: 'sluice_has_leader{job="sluice-b",instance="b1"}', values: 0x60}
      - {series: 'up{job="sluice-b",instance="b2"}', values: 0x60}
      - {series: 'sluice_ready{job="sluice",instance="n1"}', values: 1x60}
      - {series: 'sluice_is_leader{job="sluice",instance="n1"}', values: 1x60}
      - {series: 'sluice_member_up{job="sluice",instance="n1",member="n2"}', values: 0x60}
      - {series: 'sluice_member_lag_entries{job="sluice",instance="n1",member="n3"}', values: 20000x60}
      - {series: 'sluice_elections_total{job="sluice",instance="n1"}', values: 0+1x60}
      - {series: 'sluice_commit_duration_seconds_bucket{job="sluice",instance="n1",le="1.024"}', values: 0+9x60}
      - {series: 'sluice_commit_duration_seconds_bucket{job="sluice",instance="n1",le="+Inf"}', values: 0+9x60}
      - {series: 'sluice_fsync_duration_seconds_bucket{job="sluice",instance="n1",le="1.024"}', values: 0+9x60}
      - {series: 'sluice_fsync_duration_seconds_bucket{job="sluice",instance="n1",le="+Inf"}', values: 0+9x60}
      - {series: 'sluice_disk_free_bytes{job="sluice",instance="n1"}', values: 1000-10x60}
      - {series: 'sluice_disk_used_bytes{job="sluice",instance="n1"}', values: 500+10x60}
      - {series: 'sluice_publishers_blocked{job="sluice",instance="n1"}', values: 1x60}
      - {series: 'sluice_messages_refused_total{job="sluice",instance="n1"}', values: 0+1x60}
      - {series: 'sluice_messages_dropped_total{job="sluice",instance="n1",reason="unroutable"}', values: 0+1x60}
      - {series: 'sluice_queue_consumers{job="sluice",instance="n1",vhost="/",queue="stuck"}', values: 1x60}
      - {series: 'sluice_queue_oldest_message_age_seconds{job="sluice",instance="n1",vhost="/",queue="stuck"}', values: 0+60x60}
      - {series: 'sluice_queue_consumers{job="sluice",instance="n1",vhost="/",queue="left"}', values: 0x60}
      - {series: 'sluice_queue_messages{job="sluice",instance="n1",vhost="/",queue="left",state="ready"}', values: 0+5x60}
      - {series: 'sluice_queue_fullness_ratio{job="sluice",instance="n1",vhost="/",queue="left"}', values: 0.8+0.003x60}
      - {series: 'sluice_queue_messages{job="sluice",instance="n1",vhost="/",queue="sluice.dead-letters.waiting",state="ready"}', values: 3x60}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 50m
        exp_samples:
          - {labels: '{alertname="SluiceNoLeader"}', value: 1}
          - {labels: '{alertname="SluiceNodeDown"}', value: 1}
          - {labels: '{alertname="SluiceMemberUnreachable"}', value: 1}
          - {labels: '{alertname="SluiceMemberLagging"}', value: 1}
          - {labels: '{alertname="SluiceFrequentElections"}', value: 1}
          - {labels: '{alertname="SluiceSlowCommits"}', value: 1}
          - {labels: '{alertname="SluiceSlowDisk"}', value: 1}
          - {labels: '{alertname="SluiceDiskFilling"}', value: 1}
          - {labels: '{alertname="SluicePublishersBlocked"}', value: 1}
          - {labels: '{alertname="SluiceOldMessage"}', value: 1}
          - {labels: '{alertname="SluiceQueueUnattended"}', value: 1}
          - {labels: '{alertname="SluiceQueueNearlyFull"}', value: 1}
          - {labels: '{alertname="SluicePublishesRejected"}', value: 1}
          - {labels: '{alertname="SluiceMessagesDropped"}', value: 1}
          - {labels: '{alertname="SluiceDeadLettersWaiting"}', value: 1}
