# Every node reports the same queues, so the rules about messages take the
# maximum over a job's nodes, and leave out a node that is not ready: its
# figures are stale.
groups:
  - name: sluice-cluster
    rules:
      - alert: SluiceNoLeader
        expr: max by (job) (sluice_has_leader) == 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }} has no leader"
          description: Nothing can be published or consumed until a majority of the nodes run and reach each other.

      - alert: SluiceNodeDown
        expr: up{job=~"sluice.*"} == 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped"
          description: The node is down or unreachable, or it refuses Prometheus's login.

      - alert: SluiceNodeNotReady
        expr: sluice_ready == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is not serving clients"
          description: It is catching up, or cannot reach a majority. Its log says which.

      - alert: SluiceMemberUnreachable
        expr: (sluice_member_up == 0) and on (job, instance) (sluice_is_leader == 1)
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The leader of {{ $labels.job }} cannot reach {{ $labels.member }}"
          description: The cluster can bear one failure fewer. Bring the node back, or remove it.

      - alert: SluiceMemberLagging
        expr: max by (job, member) (sluice_member_lag_entries) > 10000
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.member }} is {{ $value }} log entries behind"
          description: Its disk or network is too slow for the load, and its clients wait for it.

      - alert: SluiceFrequentElections
        expr: max by (job) (increase(sluice_elections_total[15m])) > 5
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} keeps changing its leader"
          description: Look for a starved processor or a lossy network, or raise election-timeout.

      - alert: SluiceSlowCommits
        expr: histogram_quantile(0.99, rate(sluice_commit_duration_seconds_bucket[5m])) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Commits through {{ $labels.instance }} take {{ $value | humanizeDuration }} at the 99th percentile"
          description: Publishers wait this long for a confirm. If syncs are quick, look at the network and the processors.

      - alert: SluiceSlowDisk
        expr: histogram_quantile(0.99, rate(sluice_fsync_duration_seconds_bucket[5m])) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Syncs on {{ $labels.instance }} take {{ $value | humanizeDuration }} at the 99th percentile"
          description: Every confirm waits for a sync on a majority of the nodes.

      - alert: SluiceDiskFilling
        expr: predict_linear(sluice_disk_free_bytes[1h], 4 * 3600) < 0 and sluice_disk_free_bytes < 4 * sluice_disk_used_bytes
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The disk of {{ $labels.instance }} will be full within four hours"
          description: Drain or purge the deepest queues, or add space.

      - alert: SluicePublishersBlocked
        expr: max by (job) (sluice_publishers_blocked and on (job, instance) (sluice_ready == 1)) == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }} blocks publishers because a disk is low"
          description: sluice_disk_low names the node. Consumers can still drain queues.

  - name: sluice-messages
    rules:
      - alert: SluiceOldMessage
        expr: >-
          max by (job, vhost, queue) (sluice_queue_oldest_message_age_seconds and on (job, instance) (sluice_ready == 1)) > 900
          and max by (job, vhost, queue) (sluice_queue_consumers) > 0
          unless max by (job, vhost, queue) (sluice_queue_messages{state="delayed"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A message has been in {{ $labels.queue }} for {{ $value | humanizeDuration }}"
          description: The queue has consumers, but they are behind, stuck or paused.

      - alert: SluiceQueueUnattended
        expr: >-
          max by (job, vhost, queue) (sluice_queue_consumers and on (job, instance) (sluice_ready == 1)) == 0
          and max by (job, vhost, queue) (delta(sluice_queue_messages{state="ready"}[15m])) > 0
          unless max by (job, vhost, queue) (rate(sluice_queue_messages_delivered_total[15m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.queue }} is growing and nobody takes from it"
          description: Its consumers have gone or, if it is a dead-letter queue, messages keep failing.

      - alert: SluiceQueueNearlyFull
        expr: >-
          max by (job, vhost, queue) (sluice_queue_fullness_ratio and on (job, instance) (sluice_ready == 1)) > 0.9
          and max by (job, vhost, queue) (delta(sluice_queue_fullness_ratio[1h])) > 0.01
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.queue }} has filled to {{ $value | humanizePercentage }}"
          description: At its limit it rejects publishes or drops its oldest messages.

      - alert: SluicePublishesRejected
        expr: max by (job) (increase(sluice_messages_refused_total[5m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "A full queue in {{ $labels.job }} is rejecting publishes"
          description: sluice_queue_messages_refused_total names the queue.

      - alert: SluiceMessagesDropped
        expr: max by (job, reason) (increase(sluice_messages_dropped_total{reason=~"delivery_limit|cycle|unroutable"}[5m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} is dropping messages: {{ $labels.reason }}"
          description: They reached a delivery limit, were dead-lettered in a circle, or matched no binding.

      - alert: SluiceDeadLettersWaiting
        expr: max by (job, vhost) (sluice_queue_messages{queue="sluice.dead-letters.waiting"} and on (job, instance) (sluice_ready == 1)) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Dead letters in vhost {{ $labels.vhost }} are waiting for room"
          description: A dead-letter queue is full. Nothing is lost, but what waits takes disk.
