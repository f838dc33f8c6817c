# Run with `promtool test rules alerts.test.yml`. Each host is named for what is the matter with it.
rule_files: [alerts.yml]
evaluation_interval: 5m

tests:
  - interval: 5m
    input_series:
      - series: 'pi_reconciler_report_timestamp_seconds{host="healthy", user="dev"}'
        values: 0+300x900
      - series: 'pi_reconciler_report_timestamp_seconds{host="behind", user="dev"}'
        values: 0+300x900
      - series: 'pi_reconciler_report_timestamp_seconds{host="paused", user="dev"}'
        values: 0+300x900
      - series: 'pi_reconciler_report_timestamp_seconds{host="violating", user="dev"}'
        values: 0+300x900
      - series: 'pi_reconciler_report_timestamp_seconds{host="failing", user="dev"}'
        values: 0+300x900
      - series: 'pi_reconciler_report_timestamp_seconds{host="cut-off", user="dev"}'
        values: 0+300x900
      - series: 'pi_reconciler_report_timestamp_seconds{host="stopped", user="dev"}'
        values: 0x900
      - series: 'pi_reconciler_state{host="stopped", user="dev", state="behind"}'
        values: 1x900
      - series: 'pi_reconciler_state{host="healthy", user="dev", state="behind"}'
        values: 1x3 0x896
      - series: 'pi_reconciler_violations{host="healthy", user="dev"}'
        values: 0x900
      - series: 'pi_reconciler_last_fetch_timestamp_seconds{host="healthy", user="dev"}'
        values: 0+300x900
      - series: 'pi_reconciler_state{host="behind", user="dev", state="behind"}'
        values: 1x900
      - series: 'pi_reconciler_state{host="paused", user="dev", state="paused"}'
        values: 1x900
      - series: 'pi_reconciler_violations{host="violating", user="dev"}'
        values: 2x900
      - series: 'pi_reconciler_state{host="failing", user="dev", state="error"}'
        values: 1x900
      - series: 'pi_reconciler_last_fetch_timestamp_seconds{host="cut-off", user="dev"}'
        values: 0x900
    alert_rule_test:
      - {alertname: PiBehind, eval_time: 10m, exp_alerts: []}
      - {alertname: PiSilent, eval_time: 71h, exp_alerts: []}
      - alertname: PiSilent
        eval_time: 73h
        exp_alerts:
          - exp_labels: {host: stopped, user: dev, severity: warning}
            exp_annotations: {summary: "dev on stopped has not reported for three days"}
      - alertname: PiBehind
        eval_time: 73h
        exp_alerts:
          - exp_labels: {host: behind, user: dev, state: behind, severity: warning}
            exp_annotations: {summary: "dev on behind cannot apply all of the newest commit"}
      - alertname: PiPaused
        eval_time: 73h
        exp_alerts:
          - exp_labels: {host: paused, user: dev, state: paused, severity: warning}
            exp_annotations: {summary: "dev on paused rolled back, and healing is still paused"}
      - alertname: PiViolating
        eval_time: 73h
        exp_alerts:
          - exp_labels: {host: violating, user: dev, severity: warning}
            exp_annotations: {summary: "dev on violating has something that the policy does not allow"}
      - alertname: PiNotHealing
        eval_time: 73h
        exp_alerts:
          - exp_labels: {host: failing, user: dev, severity: warning}
            exp_annotations: {summary: "dev on failing has an error or a difference that does not heal"}
      - alertname: PiCannotFetch
        eval_time: 73h
        exp_alerts:
          - exp_labels: {host: cut-off, user: dev, severity: warning}
            exp_annotations: {summary: "dev on cut-off has not reached the repository for a day"}
