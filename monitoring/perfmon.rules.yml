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
      - record: node:perfmon_cycles_per_packet:rate5m
        expr: >
          sum by (instance, dataplane, node) (rate(perfmon_node_batch_cycles_sum[5m]))
          /
          (sum by (instance, dataplane, node) (rate(perfmon_node_packets_total[5m])) > 10000)
  - name: perfmon.alerts
    rules:
      - alert: PerfmonDataplaneDied
        expr: perfmon_exited == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.dataplane }} has ended, and has not been started again"
      - alert: PerfmonDataplaneRestarted
        expr: perfmon_restarted_timestamp_seconds > time() - 600
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.dataplane }} ended and was started again"
      - alert: PerfmonDataplaneSilent
        expr: perfmon_up == 0 unless perfmon_exited == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "The dataplane at {{ $labels.socket }} does not answer"
      # These need the monitor.
      - alert: PerfmonWorkerStuck
        expr: perfmon_worker_stuck_seconds > 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.thread }} of {{ $labels.dataplane }} is stuck; `show perfmon stalls` says where"
      - alert: PerfmonStalls
        expr: >
          increase(perfmon_stall_seconds_count[5m])
          - ignoring (le) increase(perfmon_stall_seconds_bucket{le="0.001"}[5m]) > 3
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.dataplane }} keeps stalling for over 1 ms, with cause {{ $labels.cause }}"
      # A capacity can be very uncertain, so its upper end must leave little room too.
      - alert: PerfmonLittleHeadroom
        expr: perfmon_worker_headroom_ratio < 0.1 and perfmon_worker_most_headroom_ratio < 0.2
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.thread }} of {{ $labels.dataplane }} is at over 90% of its capacity"
      - alert: PerfmonDrops
        expr: >
          rate(perfmon_port_drops_total{cause="missed"}[5m])
          > ignoring (cause) 0.0001 * rate(perfmon_port_packets_total[5m])
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "Port {{ $labels.port }} of {{ $labels.dataplane }} misses packets; `show perfmon drops` says why"
      - alert: PerfmonMonitoredNodeSlower
        expr: >
          node:perfmon_cycles_per_packet:rate5m
          > 1.25 * avg_over_time(node:perfmon_cycles_per_packet:rate5m[1d])
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.node }} costs 25% more per packet than over the last day"
      # These need a run.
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
        expr: perfmon_health{name="dropped_not_counting"} > 0 and on (instance, socket) perfmon_running == 1
        for: 5m
        labels: {severity: info}
        annotations:
          summary: "The PMU of {{ $labels.instance }} opens but does not count; use bundle clocks"
