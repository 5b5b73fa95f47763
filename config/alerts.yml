# Example Prometheus alerts. Every process reports the shared state, hence each `max by`.
groups:
  - name: suvnode
    rules:
      - alert: SuvnodeDown
        expr: up{job="suvnode"} == 0 or suvnode_database_up == 0
        for: 2m
        annotations: {summary: "{{ $labels.instance }} or its database does not answer"}
      - alert: SuvnodeProcessLost
        expr: max by (process) (suvnode_process_up) == 0 or max by (process) (suvnode_process_fault) == 1
        for: 2m
        annotations: {summary: "{{ $labels.process }} cannot work; run suvnode doctor there"}
      - alert: SuvnodeRuntimeBroken
        expr: max by (process) (suvnode_provider_fault) == 1
        annotations: {summary: "{{ $labels.process }} has an installed runtime that does not work, and is using a slower one"}
      - alert: SuvnodeDiskLow
        expr: max by (process) (suvnode_disk_low) == 1
        for: 5m
        annotations: {summary: "{{ $labels.process }} will soon refuse images"}
      - alert: SuvnodeJobsFailed
        expr: max(suvnode_jobs{state="failed"}) > 0
        for: 15m
        annotations: {summary: "{{ $value }} failed job(s) need a retry or a cancel"}
      - alert: SuvnodeJobsLate
        expr: max by (state) (suvnode_oldest_job_seconds{state=~"queued|delivering"}) > 900
        annotations: {summary: "A job has been {{ $labels.state }} for over 15 minutes"}
      - alert: SuvnodeDestinationDown
        expr: max by (destination) (suvnode_destination_pending_files > 0 and suvnode_destination_up == 0)
        for: 10m
        annotations: {summary: "{{ $labels.destination }} is not taking its files"}
      - alert: SuvnodeWebhookDown
        expr: max(suvnode_webhook_calls_pending) > 0
        for: 15m
        annotations: {summary: "The webhook is not taking its calls"}
      - alert: SuvnodeRefusingImages
        expr: increase(suvnode_objects_total{outcome="refused"}[15m]) > 0 or increase(suvnode_associations_rejected_total[15m]) > 0
        annotations: {summary: "{{ $labels.instance }} has turned away a sender or an image; its log says why"}
