route:
  receiver: nobody
  group_by: [alertname, job, gen_ai_request_model, server_address, http_route]
  group_wait: 10s
  routes:
    - matchers: ['severity="page"']
      receiver: pager

receivers:
  # Alerts of severity `ticket` show in Alertmanager's own page, and wake nobody.
  - name: nobody
  - name: pager
    webhook_configs:
      # EDIT: your pager's webhook. Or use pagerduty_configs, opsgenie_configs or slack_configs.
      - url: http://localhost:5001/page
