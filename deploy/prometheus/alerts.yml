groups:
  - name: rdmascope
    rules:
      # A fault can show in one reading alone, so the alert looks back and does not wait.
      # The texts are looked up and are no labels of the alert, since a figure in them may change while it fires.
      - alert: RdmaCritical
        expr: >-
          max by (instance, rule, scope, subject, host, adapter, switch, port, peer_switch, peer_port)
          (max_over_time(rdmascope_finding{severity="critical"}[5m]))
        labels:
          severity: critical
        annotations:
          summary: >-
            {{ with printf "last_over_time(rdmascope_finding{instance=%q,rule=%q,subject=%q,severity='critical'}[5m])"
            $labels.instance $labels.rule $labels.subject | query }}{{ . | first | label "summary" }}{{ end }}
          description: >-
            {{ with printf "last_over_time(rdmascope_finding{instance=%q,rule=%q,subject=%q,severity='critical'}[5m])"
            $labels.instance $labels.rule $labels.subject | query }}{{ . | first | label "action" }}{{ end }}
          evidence: "/findings at {{ $labels.instance }}"
      - alert: RdmaWarning
        expr: >-
          max by (instance, rule, scope, subject, host, adapter, switch, port, peer_switch, peer_port)
          (rdmascope_finding{severity="warning"})
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ with printf "rdmascope_finding{instance=%q,rule=%q,subject=%q,severity='warning'}"
            $labels.instance $labels.rule $labels.subject | query }}{{ . | first | label "summary" }}{{ end }}
          description: >-
            {{ with printf "rdmascope_finding{instance=%q,rule=%q,subject=%q,severity='warning'}"
            $labels.instance $labels.rule $labels.subject | query }}{{ . | first | label "action" }}{{ end }}
          evidence: "/findings at {{ $labels.instance }}"
      - alert: RdmaTooManyProblems
        expr: max by (instance) (rdmascope_findings_left_out) > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} has {{ $value }} more problems than it has alerts for; its /findings lists them all"
      - alert: RdmaSourceFailing
        expr: count by (instance, source) (rdmascope_source_success == 0 or rdmascope_source_age_seconds > 600)
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} cannot read all of the {{ $labels.source }}, so faults may go unseen"
      - alert: RdmaCounterSaturated
        expr: count by (instance) ({__name__=~"rdmascope_(device|fabric)_saturated", name=~"symbol_error|link_downed|port_rcv_errors"})
        for: 1h
        labels:
          severity: info
        annotations:
          summary: "{{ $labels.instance }} sees error counters that are full and hide new errors; clear them"
      - alert: RdmaExporterDown
        expr: max by (instance) (up{job=~"rdmascope.*"}) == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes"
