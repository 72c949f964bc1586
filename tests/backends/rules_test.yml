# For `promtool test rules`. An alert test with no `exp_alerts` expects silence.
rule_files:
  - ../../docs/monitoring/rules.yml
evaluation_interval: 1m

tests:
  - name: a healthy service, whose users close some streams unread, is silent
    interval: 1m
    input_series:
      - series: 'firsttoken_streams_total{job="j", gen_ai_request_model="m", outcome="complete", first_token="true"}'
        values: 0+100x40
      - series: 'firsttoken_streams_total{job="j", gen_ai_request_model="m", outcome="closed", first_token="false"}'
        values: 0+50x40
      - series: 'firsttoken_time_to_first_token_seconds_bucket{job="j", gen_ai_request_model="m", le="1.0"}'
        values: 0+90x40
      - series: 'firsttoken_time_to_first_token_seconds_bucket{job="j", gen_ai_request_model="m", le="2.0"}'
        values: 0+100x40
      - series: 'firsttoken_time_to_first_token_seconds_bucket{job="j", gen_ai_request_model="m", le="+Inf"}'
        values: 0+100x40
      - series: 'firsttoken_time_to_first_token_seconds_count{job="j", gen_ai_request_model="m"}'
        values: 0+100x40
      - series: 'firsttoken_streams_open{job="j", gen_ai_request_model="m", state="waiting"}'
        values: 3x40
      - series: 'firsttoken_streams_open{job="j", gen_ai_request_model="m", state="flowing"}'
        values: 9x40
      - series: 'firsttoken_streams_open{job="j", gen_ai_request_model="m", state="stalled"}'
        values: 1x40
    alert_rule_test:
      - {eval_time: 30m, alertname: LLMFirstTokenBudgetBurningFast}
      - {eval_time: 30m, alertname: LLMFirstTokenBudgetBurning}
      - {eval_time: 30m, alertname: LLMStreamsFailing}
      - {eval_time: 30m, alertname: LLMStreamsStalled}
      - {eval_time: 30m, alertname: LLMNoFirstTokens}
    promql_expr_test:
      - expr: round(firsttoken:time_to_first_token_seconds:p95_5m, 0.01)
        eval_time: 30m
        exp_samples: [{labels: '{job="j", gen_ai_request_model="m"}', value: 1.5}]
      - expr: round(firsttoken:slo_burn_rate:5m, 0.01)
        eval_time: 30m
        exp_samples: [{labels: '{job="j", gen_ai_request_model="m"}', value: 0}]
      - expr: round(firsttoken:error_share:ratio5m, 0.01)
        eval_time: 30m
        exp_samples: [{labels: '{job="j", gen_ai_request_model="m"}', value: 0}]

  - name: late first tokens page, and the page ends soon after they do
    interval: 1m
    input_series:
      - series: 'firsttoken_streams_total{job="j", gen_ai_request_model="m", outcome="complete", first_token="true"}'
        values: 0+100x40
      - series: 'firsttoken_time_to_first_token_seconds_bucket{job="j", gen_ai_request_model="m", le="2"}'
        values: 0+50x20 1100+100x19
      - series: 'firsttoken_time_to_first_token_seconds_bucket{job="j", gen_ai_request_model="m", le="+Inf"}'
        values: 0+100x40
    alert_rule_test:
      - eval_time: 10m
        alertname: LLMFirstTokenBudgetBurningFast
        exp_alerts:
          - exp_labels: {job: j, gen_ai_request_model: m, severity: page}
            exp_annotations:
              summary: "m in j: first tokens are late or missing"
              description: The last hour spent the budget 50 times too fast.
      - {eval_time: 10m, alertname: LLMStreamsFailing}
      - {eval_time: 26m, alertname: LLMFirstTokenBudgetBurningFast}

  - name: timeouts burn the budget although the histogram looks healthy
    interval: 1m
    input_series:
      - series: 'firsttoken_streams_total{job="j", gen_ai_request_model="m", outcome="complete", first_token="true"}'
        values: 0+70x20
      - series: 'firsttoken_streams_total{job="j", gen_ai_request_model="m", outcome="error", first_token="false"}'
        values: 0+20x20
      - series: 'firsttoken_streams_total{job="j", gen_ai_request_model="m", outcome="cancelled", first_token="false"}'
        values: 0+10x20
      - series: 'firsttoken_time_to_first_token_seconds_bucket{job="j", gen_ai_request_model="m", le="2"}'
        values: 0+70x20
      - series: 'firsttoken_time_to_first_token_seconds_bucket{job="j", gen_ai_request_model="m", le="+Inf"}'
        values: 0+70x20
    alert_rule_test:
      - eval_time: 10m
        alertname: LLMFirstTokenBudgetBurningFast
        exp_alerts:
          - exp_labels: {job: j, gen_ai_request_model: m, severity: page}
            exp_annotations:
              summary: "m in j: first tokens are late or missing"
              description: The last hour spent the budget 30 times too fast.
      - eval_time: 10m
        alertname: LLMStreamsFailing
        exp_alerts:
          - exp_labels: {job: j, gen_ai_request_model: m, severity: page}
            exp_annotations:
              summary: "m in j: streams fail"
              description: 20% ended in an error or were cut short.

  - name: calls that are cancelled before the objective are no misses
    interval: 1m
    input_series:
      - series: 'firsttoken_streams_total{job="j", gen_ai_request_model="m", outcome="complete", first_token="true"}'
        values: 0+80x20
      - series: 'firsttoken_streams_total{job="j", gen_ai_request_model="m", outcome="cancelled", first_token="false"}'
        values: 0+80x20
      - series: 'firsttoken_time_to_first_token_seconds_bucket{job="j", gen_ai_request_model="m", le="2.0"}'
        values: 0+80x20
      - series: 'firsttoken_time_to_first_token_seconds_bucket{job="j", gen_ai_request_model="m", le="+Inf"}'
        values: 0+80x20
      - series: 'firsttoken_time_to_cancel_seconds_bucket{job="j", gen_ai_request_model="m", le="0.5"}'
        values: 0+10x20
      - series: 'firsttoken_time_to_cancel_seconds_bucket{job="j", gen_ai_request_model="m", le="2.0"}'
        values: 0+80x20
      - series: 'firsttoken_time_to_cancel_seconds_bucket{job="j", gen_ai_request_model="m", le="+Inf"}'
        values: 0+80x20
    promql_expr_test:
      - expr: round(firsttoken:slo_burn_rate:5m, 0.01)
        eval_time: 10m
        exp_samples: [{labels: '{job="j", gen_ai_request_model="m"}', value: 0}]
    alert_rule_test:
      - {eval_time: 10m, alertname: LLMFirstTokenBudgetBurningFast}
      - {eval_time: 20m, alertname: LLMFirstTokenBudgetBurning}

  - name: calls that are cancelled after it are misses, and the early ones do not thin them out
    interval: 1m
    input_series:
      - series: 'firsttoken_streams_total{job="j", gen_ai_request_model="m", outcome="complete", first_token="true"}'
        values: 0+80x20
      - series: 'firsttoken_streams_total{job="j", gen_ai_request_model="m", outcome="cancelled", first_token="false"}'
        values: 0+320x20
      - series: 'firsttoken_time_to_first_token_seconds_bucket{job="j", gen_ai_request_model="m", le="2"}'
        values: 0+80x20
      - series: 'firsttoken_time_to_first_token_seconds_bucket{job="j", gen_ai_request_model="m", le="+Inf"}'
        values: 0+80x20
      - series: 'firsttoken_time_to_cancel_seconds_bucket{job="j", gen_ai_request_model="m", le="0.5"}'
        values: 0+10x20
      - series: 'firsttoken_time_to_cancel_seconds_bucket{job="j", gen_ai_request_model="m", le="2"}'
        values: 0+300x20
      - series: 'firsttoken_time_to_cancel_seconds_bucket{job="j", gen_ai_request_model="m", le="+Inf"}'
        values: 0+320x20
    promql_expr_test:
      - expr: round(firsttoken:slo_burn_rate:5m, 0.01)
        eval_time: 10m
        exp_samples: [{labels: '{job="j", gen_ai_request_model="m"}', value: 20}]
    alert_rule_test:
      - eval_time: 10m
        alertname: LLMFirstTokenBudgetBurningFast
        exp_alerts:
          - exp_labels: {job: j, gen_ai_request_model: m, severity: page}
            exp_annotations:
              summary: "m in j: first tokens are late or missing"
              description: The last hour spent the budget 20 times too fast.

  - name: one burst of failures counts, though its series is born with it and never grows
    interval: 1m
    input_series:
      - series: 'firsttoken_streams_total{job="j", gen_ai_request_model="m", outcome="error", first_token="false"}'
        values: _x10 8x20
    alert_rule_test:
      - eval_time: 13m
        alertname: LLMStreamsFailing
        exp_alerts:
          - exp_labels: {job: j, gen_ai_request_model: m, severity: page}
            exp_annotations:
              summary: "m in j: streams fail"
              description: 100% ended in an error or were cut short.
      - {eval_time: 17m, alertname: LLMStreamsFailing}
      - {eval_time: 17m, alertname: LLMFirstTokenBudgetBurningFast}
    promql_expr_test:
      - expr: round(firsttoken:slo_burn_rate:5m, 0.01)
        eval_time: 12m
        exp_samples: [{labels: '{job="j", gen_ai_request_model="m"}', value: 100}]

  - name: a lone failure wakes nobody
    interval: 1m
    input_series:
      - series: 'firsttoken_streams_total{job="j", gen_ai_request_model="m", outcome="error", first_token="false"}'
        values: 1x10
    alert_rule_test:
      - {eval_time: 4m, alertname: LLMStreamsFailing}
      - {eval_time: 4m, alertname: LLMFirstTokenBudgetBurningFast}

  - name: a failed scrape does not make old failures new
    interval: 1m
    input_series:
      - series: 'firsttoken_streams_total{job="j", gen_ai_request_model="m", outcome="error", first_token="false"}'
        values: 900x9 stale 900x10
    promql_expr_test:
      - expr: round(firsttoken:errors:increase5m, 0.01)
        eval_time: 15m
        exp_samples: [{labels: '{job="j", gen_ai_request_model="m"}', value: 0}]

  - name: a slow burn is a ticket
    interval: 1m
    input_series:
      - series: 'firsttoken_streams_total{job="j", gen_ai_request_model="m", outcome="complete", first_token="true"}'
        values: 0+100x40
      - series: 'firsttoken_time_to_first_token_seconds_bucket{job="j", gen_ai_request_model="m", le="2"}'
        values: 0+90x40
      - series: 'firsttoken_time_to_first_token_seconds_bucket{job="j", gen_ai_request_model="m", le="+Inf"}'
        values: 0+100x40
    alert_rule_test:
      - eval_time: 30m
        alertname: LLMFirstTokenBudgetBurning
        exp_alerts:
          - exp_labels: {job: j, gen_ai_request_model: m, severity: ticket}
            exp_annotations:
              summary: "m in j: first tokens are often late or missing"
              description: The last six hours spent the budget 10 times too fast.
      - {eval_time: 30m, alertname: LLMFirstTokenBudgetBurningFast}

  - name: a stall pages while it lasts, and a program that does not read is no stall
    interval: 1m
    input_series:
      - series: 'firsttoken_streams_open{job="j", gen_ai_request_model="m", state="stalled"}'
        values: 0 0 2 2 2 0 0
      - series: 'firsttoken_streams_open{job="j", gen_ai_request_model="m", state="flowing"}'
        values: 2x6
      - series: 'firsttoken_streams_open{job="j", gen_ai_request_model="m", state="paused"}'
        values: 50x6
    alert_rule_test:
      - {eval_time: 1m, alertname: LLMStreamsStalled}
      - eval_time: 4m
        alertname: LLMStreamsStalled
        exp_alerts:
          - exp_labels: {job: j, gen_ai_request_model: m, severity: page}
            exp_annotations:
              summary: "m in j: streams hang in mid-answer"
              description: 50% of the answers under way are stalled now.
      - {eval_time: 5m, alertname: LLMStreamsStalled}

  - name: the only server of a model that has never answered pages before any stream times out
    interval: 1m
    input_series:
      - series: 'firsttoken_streams_open{job="j", gen_ai_request_model="m", state="waiting"}'
        values: 4x6
      - series: 'firsttoken_streams_longest_wait_seconds{job="j", gen_ai_request_model="m"}'
        values: 1+60x6
    alert_rule_test:
      - {eval_time: 2m, alertname: LLMNoFirstTokens}
      - eval_time: 3m
        alertname: LLMNoFirstTokens
        exp_alerts:
          - exp_labels: {job: j, gen_ai_request_model: m, severity: page}
            exp_annotations:
              summary: "m in j: no stream gets a first token"
              description: Streams hang or give up, and none was answered in the last minute. The longest wait now is 181 s.

  - name: late first words are a ticket, on a route with enough turns to tell
    interval: 1m
    input_series:
      - series: 'firsttoken_turns_total{job="j", http_route="/slow", outcome="answered"}'
        values: 0+100x40
      - series: 'firsttoken_turn_time_to_first_word_seconds_bucket{job="j", http_route="/slow", le="5.0"}'
        values: 0+90x40
      - series: 'firsttoken_turn_time_to_first_word_seconds_bucket{job="j", http_route="/slow", le="10.0"}'
        values: 0+100x40
      - series: 'firsttoken_turn_time_to_first_word_seconds_bucket{job="j", http_route="/slow", le="+Inf"}'
        values: 0+100x40
      - series: 'firsttoken_turns_total{job="j", http_route="/quick", outcome="answered"}'
        values: 0+100x40
      - series: 'firsttoken_turns_total{job="j", http_route="/quick", outcome="left"}'
        values: 0+5x40
      - series: 'firsttoken_turn_time_to_first_word_seconds_bucket{job="j", http_route="/quick", le="5.0"}'
        values: 0+100x40
      - series: 'firsttoken_turn_time_to_first_word_seconds_bucket{job="j", http_route="/quick", le="+Inf"}'
        values: 0+100x40
      - series: 'firsttoken_turns_total{job="j", http_route="/rare", outcome="answered"}'
        values: 0+1x40
      - series: 'firsttoken_turn_time_to_first_word_seconds_bucket{job="j", http_route="/rare", le="5.0"}'
        values: 0x40
      - series: 'firsttoken_turn_time_to_first_word_seconds_bucket{job="j", http_route="/rare", le="10.0"}'
        values: 0+1x40
      - series: 'firsttoken_turn_time_to_first_word_seconds_bucket{job="j", http_route="/rare", le="+Inf"}'
        values: 0+1x40
    alert_rule_test:
      - {eval_time: 10m, alertname: LLMFirstWordsLate}
      - eval_time: 30m
        alertname: LLMFirstWordsLate
        exp_alerts:
          - exp_labels: {job: j, http_route: /slow, severity: ticket}
            exp_annotations:
              summary: "/slow in j: users wait long for the first word"
              description: One in twenty waits over 7.5 s.
      - {eval_time: 30m, alertname: LLMUsersLeaving}
      - {eval_time: 30m, alertname: LLMFirstTokenBudgetBurningFast}

  - name: users who leave page, although the answered turns look quick
    interval: 1m
    input_series:
      - series: 'firsttoken_turns_total{job="j", http_route="/chat", outcome="answered"}'
        values: 0+75x40
      - series: 'firsttoken_turns_total{job="j", http_route="/chat", outcome="left"}'
        values: 0+25x40
      - series: 'firsttoken_turn_time_to_first_word_seconds_bucket{job="j", http_route="/chat", le="1.0"}'
        values: 0+75x40
      - series: 'firsttoken_turn_time_to_first_word_seconds_bucket{job="j", http_route="/chat", le="+Inf"}'
        values: 0+75x40
      - series: 'firsttoken_turns_total{job="j", http_route="/rare", outcome="left"}'
        values: 1x40
    alert_rule_test:
      - eval_time: 20m
        alertname: LLMUsersLeaving
        exp_alerts:
          - exp_labels: {job: j, http_route: /chat, severity: page}
            exp_annotations:
              summary: "/chat in j: users leave before the first word"
              description: 25% hung up while they waited.
      - {eval_time: 30m, alertname: LLMFirstWordsLate}

  - name: nine requests in ten fail before any model call, while every stream succeeds
    interval: 1m
    input_series:
      - series: 'firsttoken_turns_total{job="j", http_route="/chat", outcome="answered"}'
        values: 0+10x20
      - series: 'firsttoken_turns_total{job="j", http_route="/chat", outcome="error"}'
        values: 0+90x20
      - series: 'firsttoken_turns_total{job="j", http_route="/sound", outcome="answered"}'
        values: 0+96x20
      - series: 'firsttoken_turns_total{job="j", http_route="/sound", outcome="error"}'
        values: 0+4x20
    alert_rule_test:
      - eval_time: 4m
        alertname: LLMTurnsFailing
        exp_alerts:
          - exp_labels: {job: j, http_route: /chat, severity: page}
            exp_annotations:
              summary: "/chat in j: requests fail before the first word"
              description: 90% of the turns ended in an error.
      - {eval_time: 10m, alertname: LLMNoFirstWords}

  - name: requests hang before any model call
    interval: 1m
    input_series:
      - series: 'firsttoken_turns_total{job="j", http_route="/chat", outcome="answered"}'
        values: 100x10
      - series: 'firsttoken_turns_open{job="j", http_route="/chat"}'
        values: 0+10x10
      - series: 'firsttoken_turns_longest_wait_seconds{job="j", http_route="/chat"}'
        values: 0+60x10
    alert_rule_test:
      - eval_time: 5m
        alertname: LLMNoFirstWords
        exp_alerts:
          - exp_labels: {job: j, http_route: /chat, severity: page}
            exp_annotations:
              summary: "/chat in j: no user gets a first word"
              description: Requests hang or fail, and none was answered in the last minute. The longest wait now is 300 s.
