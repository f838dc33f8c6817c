groups:
  - name: pi-reconciler
    rules:
      # The Pushgateway keeps a laptop's last report for ever, so the other alerts ask for a recent one.
      - record: pi_reconciler:report_age_seconds
        expr: time() - pi_reconciler_report_timestamp_seconds

      - alert: PiSilent
        expr: pi_reconciler:report_age_seconds > 3 * 86400
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.user }} on {{ $labels.host }} has not reported for three days"

      - alert: PiBehind
        expr: pi_reconciler_state{state="behind"} == 1 and on (host, user) pi_reconciler:report_age_seconds < 3600
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.user }} on {{ $labels.host }} cannot apply all of the newest commit"

      - alert: PiPaused
        expr: pi_reconciler_state{state="paused"} == 1 and on (host, user) pi_reconciler:report_age_seconds < 3600
        for: 4h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.user }} on {{ $labels.host }} rolled back, and healing is still paused"

      # This counts violations, since a machine has one state and may be behind as well.
      - alert: PiViolating
        expr: pi_reconciler_violations > 0 and on (host, user) pi_reconciler:report_age_seconds < 3600
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.user }} on {{ $labels.host }} has something that the policy does not allow"

      - alert: PiNotHealing
        expr: >-
          max without (state) (pi_reconciler_state{state=~"error|drifted|pending"}) == 1
          and on (host, user) pi_reconciler:report_age_seconds < 3600
        for: 2h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.user }} on {{ $labels.host }} has an error or a difference that does not heal"

      # A machine that cannot fetch sees no new commit, so it is never behind.
      - alert: PiCannotFetch
        expr: >-
          pi_reconciler_report_timestamp_seconds - pi_reconciler_last_fetch_timestamp_seconds > 86400
          and on (host, user) pi_reconciler:report_age_seconds < 3600
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.user }} on {{ $labels.host }} has not reached the repository for a day"
