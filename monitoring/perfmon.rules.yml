# Prometheus rules for `perfmonctl serve`. Each count is divided by the packets that it was
# measured over, so the ratios are right under sampling and multiplexing.
groups:
  - name: perfmon.records
    rules:
      - record: node:perfmon_packets:rate5m
        expr: sum by (instance, dataplane, node) (rate(perfmon_packets_total{kind=~"node|region"}[5m]))
      - record: node:perfmon_events_per_packet:rate5m
        expr: >
          sum by (instance, dataplane, node, bundle, event) (rate(perfmon_events_total{kind=~"node|region"}[5m]))
          /
          (sum by (instance, dataplane, node, bundle, event) (rate(perfmon_event_packets_total{kind=~"node|region"}[5m])) > 0)
  - name: perfmon.alerts
    rules:
      - alert: PerfmonDataplaneSilent
        expr: perfmon_up == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The dataplane at {{ $labels.socket }} does not answer"
      - alert: PerfmonNodeSlower
        expr: >
          node:perfmon_events_per_packet:rate5m{event=~"ticks|cycles"}
          > 1.25 * avg_over_time(node:perfmon_events_per_packet:rate5m{event=~"ticks|cycles"}[1d])
          and on (instance, dataplane, node) node:perfmon_packets:rate5m > 10000
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.node }} costs 25% more for each packet than over the last day"
      - alert: PerfmonWorkerPreempted
        expr: deriv(perfmon_health{name=~"(dropped_)?preempted"}[5m]) > 20
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Workers of {{ $labels.dataplane }} share their cores with something else"
      - alert: PerfmonCountersNotCounting
        expr: perfmon_health{name="dropped_not_counting"} > 0
        for: 5m
        labels: {severity: info}
        annotations:
          summary: "The PMU of {{ $labels.instance }} opens but does not count; use bundle clocks"
