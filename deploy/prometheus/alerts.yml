groups:
  - name: rdmascope
    rules:
      # A fault can show in one reading alone, so the alert looks back and does not wait.
      - alert: RdmaCritical
        expr: max by (instance, rule, scope) (max_over_time(rdmascope_findings{severity="critical"}[5m])) > 0
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} reports {{ $labels.rule }}; run rdmascope doctor there"
      - alert: RdmaWarning
        expr: max by (instance, rule, scope) (rdmascope_findings{severity="warning"}) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} reports {{ $labels.rule }}; run rdmascope doctor there"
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
