rule_files: [alerts.yml]
tests:
  - name: the real search engine raises an alert, and an impostor does not
    interval: 1m
    input_series:
      - series: caddy_robots_decisions_total{instance="a", bot="Googlebot", category="search", identity="impostor", verdict="block", reason="disallowed", enforced="true"}
        values: 0+5x30
      - series: caddy_robots_decisions_total{instance="a", bot="Bingbot", category="search", identity="verified", verdict="block", reason="disallowed", enforced="true"}
        values: 0+5x30
    alert_rule_test:
      - eval_time: 30m
        alertname: RobotsRefusesSearchEngine
        exp_alerts:
          - exp_labels: {instance: a, bot: Bingbot, reason: disallowed, severity: critical}
            exp_annotations:
              summary: The real Bingbot is being refused (disallowed), so pages may drop out of its results.
