rule_files: [alerts.yml]
tests:
  - name: a problem that has just appeared raises an alert with its site, and one that ends soon raises none
    interval: 1m
    input_series:
      - series: caddy_robots_problem{instance="a", site="wiki.test", kind="search_engine_refused"}
        values: _x10 1x20
      - series: caddy_robots_problem{instance="a", site="git.test", kind="crawl"}
        values: _x10 1x20
      - series: caddy_robots_problem{instance="a", site="shop.test", kind="crawl"}
        values: _x10 1x2 stale
    alert_rule_test:
      - eval_time: 9m
        alertname: RobotsRefusesSearchEngine
      - eval_time: 13m
        alertname: RobotsRefusesSearchEngine
        exp_alerts:
          - exp_labels: {instance: a, site: wiki.test, kind: search_engine_refused, severity: critical}
            exp_annotations:
              summary: A search engine is being refused on wiki.test, so pages may drop out of its results.
              description: Run caddy robots status, which says what to do.
      - eval_time: 17m
        alertname: RobotsCrawlLasts
        exp_alerts:
          - exp_labels: {instance: a, site: git.test, kind: crawl, severity: info}
            exp_annotations:
              summary: Scrapers that pose as browsers are crawling disallowed pages on git.test.
              description: Run caddy robots status, which says what to do.
