rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - series: >-
          rdmascope_finding{instance="a",rule="link-errors",severity="critical",scope="fabric",subject="leaf \"1\"/7 <-> spine0/6",
          switch="leaf \"1\"",port="7",peer_switch="spine0",peer_port="6",summary="leaf \"1\"/7 <-> spine0/6 corrupts packets",action="Clean it."}
        values: "_ 1 stale"
      # One problem, whose summary changes.
      - series: 'rdmascope_finding{instance="a",rule="pause",severity="warning",scope="host",subject="a rxe0/1",summary="paused 20%",action="Look."}'
        values: "1x9 stale"
      - series: 'rdmascope_finding{instance="a",rule="pause",severity="warning",scope="host",subject="a rxe0/1",summary="paused 30%",action="Look."}'
        values: "_x10 1x20"
      - { series: 'rdmascope_findings_left_out{instance="a",source="host"}', values: "0x30" }
      - { series: 'rdmascope_findings_left_out{instance="b",source="fabric"}', values: "7x30" }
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
          - exp_labels:
              instance: a
              rule: link-errors
              scope: fabric
              severity: critical
              subject: leaf "1"/7 <-> spine0/6
              switch: leaf "1"
              port: 7
              peer_switch: spine0
              peer_port: 6
            exp_annotations: { summary: 'leaf "1"/7 <-> spine0/6 corrupts packets', description: Clean it., evidence: /findings at a }
      - { alertname: RdmaCritical, eval_time: 10m }
      - { alertname: RdmaWarning, eval_time: 10m }
      - alertname: RdmaWarning
        eval_time: 20m
        exp_alerts:
          - exp_labels: { instance: a, rule: pause, scope: host, severity: warning, subject: a rxe0/1 }
            exp_annotations: { summary: paused 30%, description: Look., evidence: /findings at a }
      - alertname: RdmaTooManyProblems
        eval_time: 1m
        exp_alerts:
          - exp_labels: { instance: b, severity: warning }
            exp_annotations: { summary: "b has 7 more problems than it has alerts for; its /findings lists them all" }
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
