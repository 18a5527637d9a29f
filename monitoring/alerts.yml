# Prometheus alerts for caddy-robots. Add this file to rule_files.
groups:
  - name: caddy-robots
    rules:
      - alert: RobotsRefusesSearchEngine
        expr: sum by (instance, bot, reason) (increase(caddy_robots_decisions_total{category="search", identity="verified", verdict!="allow", enforced="true"}[1h])) > 0
        for: 15m
        labels:
          severity: critical
        annotations:
          summary: "The real {{ $labels.bot }} is being refused ({{ $labels.reason }}), so pages may drop out of its results."
      - alert: RobotsFileIsFailing
        expr: caddy_robots_site_files{state="failing"} > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "A site's own robots.txt cannot be fetched. Run caddy robots status."
      - alert: RobotsSourceIsDown
        expr: caddy_robots_source_up == 0
        for: 2h
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.source }} cannot be read, so its last good copy is in use."
      - alert: RobotsRedisIsDown
        expr: caddy_robots_store_up == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Redis is not answering, so each instance paces bots by itself."
      - alert: RobotsChallengesPeople
        expr: increase(caddy_robots_challenge_clicks_total[1h]) > 10 and increase(caddy_robots_challenge_clicks_total[1h]) > increase(caddy_robots_challenge_pages_total[1h]) / 2
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "People see the button on {{ $labels.site }} for {{ $labels.rule }}. Add an except line."
      - alert: RobotsOverloadLasts
        expr: caddy_robots_overloaded == 1
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.site }} has been overloaded for an hour, so newcomers may see the button."
