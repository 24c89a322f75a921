rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - { series: 'rdmascope_findings{instance="a",rule="link-errors",severity="critical",scope="host"}', values: "_ 1 stale" }
      - { series: 'rdmascope_findings{instance="a",rule="pause",severity="warning",scope="host"}', values: "1x30" }
      - { series: 'rdmascope_findings{instance="b",rule="congestion",severity="info",scope="fabric"}', values: "1x30" }
      - { series: 'rdmascope_source_success{instance="a",source="host"}', values: "1x30" }
      - { series: 'rdmascope_source_success{instance="b",source="fabric"}', values: "0x30" }
      - { series: 'rdmascope_device_saturated{instance="a",name="symbol_error"}', values: "1x70" }
      - { series: 'rdmascope_device_saturated{instance="b",name="port_xmit_wait"}', values: "1x70" }
      - { series: 'up{instance="a",job="rdmascope"}', values: "1x30" }
      - { series: 'up{instance="c",job="rdmascope"}', values: "0x30" }
    alert_rule_test:
      - alertname: RdmaCritical
        eval_time: 3m
        exp_alerts:
          - exp_labels: { instance: a, rule: link-errors, scope: host, severity: critical }
            exp_annotations: { summary: "a reports link-errors; run rdmascope doctor there" }
      - { alertname: RdmaCritical, eval_time: 10m }
      - { alertname: RdmaWarning, eval_time: 10m }
      - alertname: RdmaWarning
        eval_time: 20m
        exp_alerts:
          - exp_labels: { instance: a, rule: pause, scope: host, severity: warning }
            exp_annotations: { summary: "a reports pause; run rdmascope doctor there" }
      - alertname: RdmaSourceFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: { instance: b, source: fabric, severity: warning }
            exp_annotations: { summary: "b cannot read all of the fabric, so faults may go unseen" }
      - alertname: RdmaCounterSaturated
        eval_time: 65m
        exp_alerts:
          - exp_labels: { instance: a, severity: info }
            exp_annotations: { summary: "a sees error counters that are full and hide new errors; clear them" }
      - alertname: RdmaExporterDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: { instance: c, severity: warning }
            exp_annotations: { summary: "c does not answer scrapes" }
