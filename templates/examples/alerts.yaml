# Prometheus alerting rules for mcagent's daemon.
groups:
  - name: mcagent
    rules:
      - alert: MCAgentDegraded
        expr: mcagent_state{state=~"Degraded|Unreconcilable"} == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is {{ $labels.state }}. Run mcagent status there."
      - alert: MCAgentGaveUp
        expr: mcagent_gave_up == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has stopped trying its target. Mend the config, or run mcagent retry."
      - alert: MCAgentDrift
        expr: mcagent_drifted_changes > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} differs from its config. Run mcagent verify there."
      - alert: MCAgentRepairFight
        expr: increase(mcagent_repairs_total[1h]) > 5
        labels: {severity: warning}
        annotations:
          summary: "Something on {{ $labels.instance }} keeps changing what mcagent repairs."
      - alert: MCAgentUpdateOverdue
        # A week and a day, so that a weekly window has had its turn.
        expr: mcagent_state{state="Working"} == 1
        for: 8d
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has an update that does not finish. mcagent status says what it waits for."
      - alert: MCAgentHeld
        expr: mcagent_held == 1
        for: 1d
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.instance }} is held on a local config. Run mcagent retry to follow the source again."
      - alert: MCAgentSourceUnreachable
        expr: mcagent_source_unreachable_timestamp_seconds > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot reach its source, and gets no updates. Run mcagent status there."
      - alert: MCAgentRebootOverdue
        expr: mcagent_reboot_wanted_timestamp_seconds > 0
        for: 8d
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} needs a reboot that does not come. mcagent status says what it waits for."
