# Each alert is given half an hour of node a, which is in trouble, and of node b, which is not.
rule_files: [alerts.yml]

tests:
  - interval: 1m
    input_series:
      - {series: 'up{instance="a",job="sluice"}', values: 0x30}
      - {series: 'up{instance="b",job="sluice"}', values: 1x28 0 0}
    alert_rule_test:
      - eval_time: 30m
        alertname: SluiceDown
        exp_alerts:
          - exp_labels: {instance: "a", job: "sluice", severity: critical}
            exp_annotations:
              summary: "sluiced on a does not answer"
              fix: "Read `journalctl -u sluiced` there."

  - interval: 1m
    input_series:
      - {series: 'sluice_link_down{instance="a",rail="udp:eth1"}', values: 1x30}
      - {series: 'sluice_link_down{instance="b",rail="udp:eth1"}', values: 0x30}
    alert_rule_test:
      - eval_time: 30m
        alertname: SluiceLinkDown
        exp_alerts:
          - exp_labels: {instance: "a", rail: "udp:eth1", severity: critical}
            exp_annotations:
              summary: "udp:eth1 on a has no link"
              fix: "Check its cable and its switch port."

  - interval: 1m
    input_series:
      - {series: 'sluice_paths_down{instance="a",rail="udp:eth1"}', values: 2x30}
      - {series: 'sluice_paths_down{instance="b",rail="udp:eth1"}', values: 0x27 2 2 2}
    alert_rule_test:
      - eval_time: 30m
        alertname: SluicePathsDown
        exp_alerts:
          - exp_labels: {instance: "a", rail: "udp:eth1", severity: warning}
            exp_annotations:
              summary: "udp:eth1 on a does not reach some peers"
              fix: "`sluice top` there lists them first."

  - interval: 1m
    input_series:
      - {series: 'sluice_retransmitted_frames_total{instance="a",rail="udp:eth1"}', values: 0+2000x30}
      - {series: 'sluice_tx_frames_total{instance="a",rail="udp:eth1"}', values: 0+100000x30}
      - {series: 'sluice_retransmitted_frames_total{instance="b",rail="udp:eth1"}', values: 0+500x30}
      - {series: 'sluice_tx_frames_total{instance="b",rail="udp:eth1"}', values: 0+100000x30}
    alert_rule_test:
      - eval_time: 30m
        alertname: SluiceRetransmitting
        exp_alerts:
          - exp_labels: {instance: "a", rail: "udp:eth1", severity: warning}
            exp_annotations:
              summary: "udp:eth1 on a sends over 1% of its frames again"
              fix: "`sluice top` there shows towards which peers."

  - interval: 1m
    input_series:
      - {series: 'sluice_round_trip_seconds_bucket{instance="a",rail="udp:eth1",le="0.002048"}', values: 0+100x30}
      - {series: 'sluice_round_trip_seconds_bucket{instance="a",rail="udp:eth1",le="0.004096"}', values: 0+60000x30}
      - {series: 'sluice_round_trip_seconds_bucket{instance="a",rail="udp:eth1",le="+Inf"}', values: 0+60000x30}
      - {series: 'sluice_round_trip_seconds_count{instance="a",rail="udp:eth1"}', values: 0+60000x30}
      - {series: 'sluice_round_trip_seconds_bucket{instance="b",rail="udp:eth1",le="0.002048"}', values: 0+59000x30}
      - {series: 'sluice_round_trip_seconds_bucket{instance="b",rail="udp:eth1",le="0.004096"}', values: 0+60000x30}
      - {series: 'sluice_round_trip_seconds_bucket{instance="b",rail="udp:eth1",le="+Inf"}', values: 0+60000x30}
      - {series: 'sluice_round_trip_seconds_count{instance="b",rail="udp:eth1"}', values: 0+60000x30}
    alert_rule_test:
      - eval_time: 30m
        alertname: SluiceSlowRoundTrips
        exp_alerts:
          - exp_labels: {instance: "a", rail: "udp:eth1", severity: warning}
            exp_annotations:
              summary: "Half of the round trips of udp:eth1 on a take over 2.5 ms"
              fix: "`sluice top` there shows the round trip to each peer."

  - interval: 1m
    input_series:
      - {series: 'sluice_dropped_frames_total{instance="a",rail="udp:eth1",cause="corrupt"}', values: 0+1x30}
      - {series: 'sluice_dropped_frames_total{instance="b",rail="udp:eth1",cause="duplicate"}', values: 0+9x30}
      - {series: 'sluice_dropped_frames_total{instance="b",rail="udp:eth1",cause="corrupt"}', values: 5x30}
    alert_rule_test:
      - eval_time: 30m
        alertname: SluiceCorruptFrames
        exp_alerts:
          - exp_labels: {instance: "a", rail: "udp:eth1", severity: warning}
            exp_annotations:
              summary: "udp:eth1 on a keeps receiving damaged frames"
              fix: "Find their sender with `sluice capture`."

  - interval: 1m
    input_series:
      - {series: 'sluice_dropped_frames_total{instance="a",rail="udp:eth1",cause="receive_overflow"}', values: 0+200x30}
      - {series: 'sluice_rx_frames_total{instance="a",rail="udp:eth1"}', values: 0+100000x30}
      - {series: 'sluice_dropped_frames_total{instance="b",rail="udp:eth1",cause="receive_overflow"}', values: 0+50x30}
      - {series: 'sluice_rx_frames_total{instance="b",rail="udp:eth1"}', values: 0+100000x30}
    alert_rule_test:
      - eval_time: 30m
        alertname: SluiceOverflowing
        exp_alerts:
          - exp_labels: {instance: "a", rail: "udp:eth1", severity: warning}
            exp_annotations:
              summary: "udp:eth1 on a has no room for arriving frames"
              fix: "Give the daemon more cores, and reserve them."

  - interval: 1m
    input_series:
      - {series: 'sluice_fragments_in_use{instance="a",rail="udp:eth1"}', values: 250x30}
      - {series: 'sluice_fragments{instance="a",rail="udp:eth1"}', values: 256x30}
      - {series: 'sluice_fragments_in_use{instance="b",rail="udp:eth1"}', values: 100x30}
      - {series: 'sluice_fragments{instance="b",rail="udp:eth1"}', values: 256x30}
    alert_rule_test:
      - eval_time: 30m
        alertname: SluicePoolFull
        exp_alerts:
          - exp_labels: {instance: "a", rail: "udp:eth1", severity: warning}
            exp_annotations:
              summary: "udp:eth1 on a takes frames more slowly than they are sent"
              fix: "Look for pause frames with `ethtool -S`."

  - interval: 1m
    input_series:
      - {series: 'sluice_busy_seconds_total{instance="a",core="2"}', values: 0+59x30}
      - {series: 'sluice_busy_seconds_total{instance="b",core="2"}', values: 0+40x30}
    alert_rule_test:
      - eval_time: 30m
        alertname: SluiceCoreSaturated
        exp_alerts:
          - exp_labels: {instance: "a", core: "2", severity: info}
            exp_annotations:
              summary: "Core 2 of a is always busy"
              fix: "Add a core to `cores` if the link is not full."

  - interval: 1m
    input_series:
      - {series: 'sluice_longest_poll_seconds{instance="a",core="2"}', values: 0.1x30}
      - {series: 'sluice_longest_poll_seconds{instance="b",core="2"}', values: 0.001x27 0.1 0.1 0.1}
    alert_rule_test:
      - eval_time: 30m
        alertname: SluicePollStalled
        exp_alerts:
          - exp_labels: {instance: "a", core: "2", severity: warning}
            exp_annotations:
              summary: "Polls on core 2 of a keep taking over 50 ms"
              fix: "Jobs probably share it; `sluice doctor` there says."

  - interval: 1m
    input_series:
      - {series: 'sluice_connection_failures_total{instance="a",core="2"}', values: 0+1x30}
      - {series: 'sluice_connection_failures_total{instance="b",core="2"}', values: 0x25 1x5}
    alert_rule_test:
      - eval_time: 30m
        alertname: SluiceConnectionsFailing
        exp_alerts:
          - exp_labels: {instance: "a", severity: warning}
            exp_annotations:
              summary: "a keeps losing connections"
              fix: "Try `sluice ping` to its peers."

  - interval: 1m
    input_series:
      - {series: 'sluice_user_refusals_total{instance="a",uid="1000"}', values: 0x25 3x5}
      - {series: 'sluice_user_refusals_total{instance="b",uid="1000"}', values: 3x30}
    alert_rule_test:
      - eval_time: 30m
        alertname: SluiceUserAtLimit
        exp_alerts:
          - exp_labels: {instance: "a", uid: "1000", severity: info}
            exp_annotations:
              summary: "User 1000 on a was refused by a limit"
              fix: "See what the user holds in `sluice status`."

  - interval: 1m
    input_series:
      - {series: 'sluice_evictions_total{instance="a"}', values: 0x25 1x5}
      - {series: 'sluice_evictions_total{instance="b"}', values: 1x30}
    alert_rule_test:
      - eval_time: 30m
        alertname: SluiceClientEvicted
        exp_alerts:
          - exp_labels: {instance: "a", severity: info}
            exp_annotations:
              summary: "A client on a damaged its rings and was detached"
              fix: "The journal there names its process and user."
