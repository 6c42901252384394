# Prometheus alerting rules. They expect Berth's replicas to be scraped with job="berth", which keeps them
# apart from kube-scheduler's metrics of the same names. docs/operations.md says what each calls for.
groups:
  - name: berth
    rules:
      - alert: BerthDown
        expr: absent(berth_build_info{job="berth"})
        for: 2m
        labels: {severity: critical}
        annotations: {summary: No replica of Berth answers. Its pods are not being scheduled.}
      - alert: BerthHasNoLeader
        expr: max(leader_election_master_status{job="berth"}) == 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: No replica of Berth holds the Lease.}
      - alert: BerthWatchStale
        expr: max by (resource) (berth_watch_age_seconds{job="berth"}) > 120
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "Berth has not heard about {{ $labels.resource }} for two minutes."}
      - alert: BerthApiErrors
        expr: sum(rate(rest_client_requests_total{job="berth", code=~"5..|401|403|<error>"}[5m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations: {summary: Berth's requests to the API server are failing.}
      - alert: BerthSchedulingErrors
        expr: sum(rate(scheduler_schedule_attempts_total{job="berth", result="error"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: Pods keep failing for reasons other than room.}
      - alert: BerthPodsUnschedulable
        expr: max(scheduler_pending_pods{job="berth", queue="unschedulable"}) > 0
        for: 30m
        labels: {severity: warning}
        annotations: {summary: Pods have fitted nowhere for half an hour.}
      - alert: BerthNodeOvercommitted
        expr: sum(increase(berth_overcommits_total{job="berth"}[15m])) > 0
        labels: {severity: warning}
        annotations: {summary: A node was given more pods than it has room for.}
      - alert: BerthDrainBlocked
        expr: max(berth_pending_evictions{job="berth", state="blocked"}) > 0
        for: 1h
        labels: {severity: warning}
        annotations: {summary: Pods have been unable to leave a drained node for an hour.}
      - alert: BerthPolicyNotReady
        expr: max by (kind) (berth_policies{job="berth", ready="false"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "A {{ $labels.kind }} is not in force."}
      - alert: BerthUntestedServer
        expr: max(berth_untested_server_version{job="berth"}) == 1
        labels: {severity: info}
        annotations: {summary: Kubernetes is newer than any version that this Berth was tested with.}
