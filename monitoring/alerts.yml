# Prometheus alerts for caddy-robots. Add this file to rule_files.
#
# They watch the list of problems, and no counter, since Prometheus cannot see the first rise of a new series.
groups:
  - name: caddy-robots
    rules:
      - alert: RobotsRefusesSearchEngine
        expr: caddy_robots_problem{kind=~"search_engine_refused|search_engine_turned_away"} == 1
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "A search engine is being refused on {{ $labels.site }}, so pages may drop out of its results."
          description: Run caddy robots status, which says what to do.
      - alert: RobotsCrawlLasts
        expr: caddy_robots_problem{kind="crawl"} == 1
        for: 5m
        labels:
          severity: info
        annotations:
          summary: "Scrapers that pose as browsers are crawling disallowed pages on {{ $labels.site }}."
          description: Run caddy robots status, which says what to do.
      - alert: RobotsOverloadLasts
        expr: caddy_robots_problem{kind="overload"} == 1
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.site }} has been overloaded for an hour, so newcomers may see the button."
          description: Run caddy robots status, which says what to do.
      - alert: RobotsSiteIsUnprotected
        expr: caddy_robots_problem{kind=~"no_challenge|no_number|would_hold"} == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.site }} is full, and people_first holds nobody back ({{ $labels.kind }})."
          description: Run caddy robots status, which says what to do.
      - alert: RobotsChallengesPeople
        expr: caddy_robots_problem{kind="people_see_button"} == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "People see the button on {{ $labels.site }}."
          description: Run caddy robots status, which says what to do.
      - alert: RobotsFileIsFailing
        expr: caddy_robots_problem{kind=~"rules_missing|rules_stale"} == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "The robots.txt of {{ $labels.site }} cannot be read ({{ $labels.kind }})."
          description: Run caddy robots status, which says what to do.
      - alert: RobotsSourceIsDown
        expr: caddy_robots_problem{kind="list_failing"} == 1
        for: 2h
        labels:
          severity: warning
        annotations:
          summary: "A list cannot be read on {{ $labels.instance }}, so its last good copy is in use."
          description: Run caddy robots status, which says what to do.
      - alert: RobotsRedisIsDown
        expr: caddy_robots_problem{kind=~"redis_.*"} == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Redis fails for {{ $labels.instance }} ({{ $labels.kind }})."
          description: Run caddy robots status, which says what to do.
      - alert: RobotsStorageIsFailing
        expr: caddy_robots_problem{kind=~"storage_.*|key_not_kept"} == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} cannot keep what it learns ({{ $labels.kind }})."
          description: Run caddy robots status, which says what to do.
      - alert: RobotsConfigHasFault
        expr: caddy_robots_problem{kind=~"lint_errors|no_directive|unreached|not_served|sub_site|dead_exemption"} == 1
        for: 1h
        labels:
          severity: info
        annotations:
          summary: "Some rules have no effect{{ with $labels.site }} on {{ . }}{{ end }} ({{ $labels.kind }})."
          description: Run caddy robots status, which says what to do.
