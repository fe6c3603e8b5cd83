# Prometheus alert rules. Check a change with `promtool test rules alerts_test.yml`.
groups:
  - name: sluice
    rules:
      - alert: SluiceDown
        expr: up{job="sluice"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "sluiced on {{ $labels.instance }} does not answer"
          fix: "Read `journalctl -u sluiced` there."

      - alert: SluiceLinkDown
        expr: max by (instance, rail) (sluice_link_down) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.rail }} on {{ $labels.instance }} has no link"
          fix: "Check its cable and its switch port."

      - alert: SluicePathsDown
        expr: sum by (instance, rail) (sluice_paths_down) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.rail }} on {{ $labels.instance }} does not reach some peers"
          fix: "`sluice top` there lists them first."

      - alert: SluiceRetransmitting
        expr: |-
          sum by (instance, rail) (rate(sluice_retransmitted_frames_total[5m]))
            > 0.01 * (sum by (instance, rail) (rate(sluice_tx_frames_total[5m])) > 100)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.rail }} on {{ $labels.instance }} sends over 1% of its frames again"
          fix: "`sluice top` there shows towards which peers."

      - alert: SluiceSlowRoundTrips
        expr: |-
          histogram_quantile(0.5, sum by (instance, rail, le) (rate(sluice_round_trip_seconds_bucket[5m]))) > 0.0025
            and sum by (instance, rail) (rate(sluice_round_trip_seconds_count[5m])) > 100
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Half of the round trips of {{ $labels.rail }} on {{ $labels.instance }} take over 2.5 ms"
          fix: "`sluice top` there shows the round trip to each peer."

      - alert: SluiceCorruptFrames
        expr: sum by (instance, rail) (rate(sluice_dropped_frames_total{cause="corrupt"}[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.rail }} on {{ $labels.instance }} keeps receiving damaged frames"
          fix: "Find their sender with `sluice capture`."

      - alert: SluiceOverflowing
        expr: |-
          sum by (instance, rail) (rate(sluice_dropped_frames_total{cause=~".*_overflow"}[5m]))
            > 0.001 * (sum by (instance, rail) (rate(sluice_rx_frames_total[5m])) > 100)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.rail }} on {{ $labels.instance }} has no room for arriving frames"
          fix: "Give the daemon more cores, and reserve them."

      - alert: SluicePoolFull
        expr: sum by (instance, rail) (sluice_fragments_in_use) > 0.9 * (sum by (instance, rail) (sluice_fragments) > 0)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.rail }} on {{ $labels.instance }} takes frames more slowly than they are sent"
          fix: "Look for pause frames with `ethtool -S`."

      - alert: SluiceCoreSaturated
        expr: max by (instance, core) (rate(sluice_busy_seconds_total[5m])) > 0.95
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "Core {{ $labels.core }} of {{ $labels.instance }} is always busy"
          fix: "Add a core to `cores` if the link is not full."

      - alert: SluicePollStalled
        expr: max by (instance, core) (sluice_longest_poll_seconds) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Polls on core {{ $labels.core }} of {{ $labels.instance }} keep taking over 50 ms"
          fix: "Jobs probably share it; `sluice doctor` there says."

      - alert: SluiceConnectionsFailing
        expr: sum by (instance) (increase(sluice_connection_failures_total[15m])) > 5
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps losing connections"
          fix: "Try `sluice ping` to its peers."

      - alert: SluiceUserAtLimit
        expr: sum by (instance, uid) (increase(sluice_user_refusals_total[15m])) > 0
        labels: {severity: info}
        annotations:
          summary: "User {{ $labels.uid }} on {{ $labels.instance }} was refused by a limit"
          fix: "See what the user holds in `sluice status`."

      - alert: SluiceClientEvicted
        expr: sum by (instance) (increase(sluice_evictions_total[15m])) > 0
        labels: {severity: info}
        annotations:
          summary: "A client on {{ $labels.instance }} damaged its rings and was detached"
          fix: "The journal there names its process and user."
