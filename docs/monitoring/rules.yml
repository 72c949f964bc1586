# Recording and alert rules for firsttoken's metrics, by job, provider and model, or for turns
# by job and route.
# The objective: 99% of streams get a first token within 2 seconds. Two lines marked EDIT set it.
groups:
  - name: firsttoken
    rules:
      # Counts over five minutes. A series is born with its first samples already in it, which
      # increase() would miss, and the first failures of an outage are such a series. So one that
      # is younger than five minutes counts in full.
      - record: firsttoken:streams:increase5m
        expr: |
          sum by (job, gen_ai_provider_name, gen_ai_request_model, outcome, first_token) (
            (firsttoken_streams_total
              unless last_over_time(firsttoken_streams_total[30m] offset 5m))
            or increase(firsttoken_streams_total[5m])
          )
      - record: firsttoken:time_to_first_token_seconds_bucket:increase5m
        expr: |
          sum by (job, gen_ai_provider_name, gen_ai_request_model, le) (
            (firsttoken_time_to_first_token_seconds_bucket
              unless last_over_time(firsttoken_time_to_first_token_seconds_bucket[30m] offset 5m))
            or increase(firsttoken_time_to_first_token_seconds_bucket[5m])
          )
      - record: firsttoken:wait_seconds:increase5m
        expr: |
          sum by (job, gen_ai_provider_name, gen_ai_request_model, part) (
            (firsttoken_wait_time_seconds_total
              unless last_over_time(firsttoken_wait_time_seconds_total[30m] offset 5m))
            or increase(firsttoken_wait_time_seconds_total[5m])
          )
      - record: firsttoken:attempts_failed:increase5m
        expr: |
          sum by (job, gen_ai_provider_name, gen_ai_request_model, reason) (
            (firsttoken_attempts_failed_total
              unless last_over_time(firsttoken_attempts_failed_total[30m] offset 5m))
            or increase(firsttoken_attempts_failed_total[5m])
          )

      - record: firsttoken:time_to_first_token_seconds:p95_5m
        expr: histogram_quantile(0.95, firsttoken:time_to_first_token_seconds_bucket:increase5m)

      - record: firsttoken:errors:increase5m
        expr: |
          sum without (outcome, first_token) (
            firsttoken:streams:increase5m{outcome=~"error|truncated"}
            or 0 * firsttoken:streams:increase5m
          )
      - record: firsttoken:error_share:ratio5m
        expr: |
          firsttoken:errors:increase5m
          / sum without (outcome, first_token) (firsttoken:streams:increase5m)

      # EDIT: the share of streams that may miss the objective.
      - record: firsttoken:slo_budget:ratio
        expr: vector(0.01)
      # EDIT: the threshold. It must be a bucket's bound, such as 0.5, 1, 1.5, 2, 3, 5 or 10.
      - record: firsttoken:slo_hits:increase5m
        expr: |
          sum without (le) (
            firsttoken:time_to_first_token_seconds_bucket:increase5m{le=~`2(\.0)?`}
          )
      # Streams with a first token, and those that failed or were cancelled while waiting for one.
      # A timeout of the SDK's is an error, and one of asyncio's is a cancellation.
      - record: firsttoken:slo_streams:increase5m
        expr: |
          sum without (outcome, first_token) (
            firsttoken:streams:increase5m{first_token="true"}
            or firsttoken:streams:increase5m{outcome=~"error|truncated|cancelled"}
          )
      - record: firsttoken:slo_misses:increase5m
        expr: |
          clamp_min(firsttoken:slo_streams:increase5m - firsttoken:slo_hits:increase5m, 0)
          or firsttoken:slo_streams:increase5m

      # At a burn rate of 1, the budget lasts exactly as long as the objective's period.
      - record: firsttoken:slo_burn_rate:5m
        expr: |
          firsttoken:slo_misses:increase5m
          / firsttoken:slo_streams:increase5m
          / scalar(firsttoken:slo_budget:ratio)
      - record: firsttoken:slo_burn_rate:30m
        expr: |
          sum_over_time(firsttoken:slo_misses:increase5m[30m])
          / sum_over_time(firsttoken:slo_streams:increase5m[30m])
          / scalar(firsttoken:slo_budget:ratio)
      - record: firsttoken:slo_burn_rate:1h
        expr: |
          sum_over_time(firsttoken:slo_misses:increase5m[1h])
          / sum_over_time(firsttoken:slo_streams:increase5m[1h])
          / scalar(firsttoken:slo_budget:ratio)
      - record: firsttoken:slo_burn_rate:6h
        expr: |
          sum_over_time(firsttoken:slo_misses:increase5m[6h])
          / sum_over_time(firsttoken:slo_streams:increase5m[6h])
          / scalar(firsttoken:slo_budget:ratio)

      - record: firsttoken:streams_open:sum
        expr: sum by (job, gen_ai_provider_name, gen_ai_request_model, state) (firsttoken_streams_open)

      - alert: LLMStreamsStalled
        expr: |
          sum without (state) (firsttoken:streams_open:sum{state="stalled"})
          / sum without (state) (firsttoken:streams_open:sum{state=~"stalled|flowing"})
          >= 0.25
        for: 30s
        labels:
          severity: page
        annotations:
          summary: "{{ $labels.gen_ai_request_model }} in {{ $labels.job }}: streams hang in mid-answer"
          description: "{{ $value | humanizePercentage }} of the answers under way are stalled now."

      - alert: LLMNoFirstTokens
        expr: |
          sum without (state) (firsttoken:streams_open:sum{state="waiting"}) > 0
          unless sum without (state) (firsttoken:streams_open:sum{state="flowing"}) > 0
          unless sum by (job, gen_ai_provider_name, gen_ai_request_model) (
            increase(firsttoken_time_to_first_token_seconds_count[2m])
          ) > 0
        for: 2m
        labels:
          severity: page
        annotations:
          summary: "{{ $labels.gen_ai_request_model }} in {{ $labels.job }}: no stream gets a first token"
          description: "{{ $value }} are waiting, and none has been answered for minutes."

      - alert: LLMFirstTokenBudgetBurningFast
        expr: |
          firsttoken:slo_burn_rate:1h > 14.4
          and firsttoken:slo_burn_rate:5m > 14.4
          and firsttoken:slo_misses:increase5m >= 5
        for: 2m
        labels:
          severity: page
        annotations:
          summary: "{{ $labels.gen_ai_request_model }} in {{ $labels.job }}: first tokens are late or missing"
          description: 'The last hour spent the budget {{ printf "%.0f" $value }} times too fast.'

      - alert: LLMFirstTokenBudgetBurning
        expr: firsttoken:slo_burn_rate:6h > 6 and firsttoken:slo_burn_rate:30m > 6
        for: 15m
        labels:
          severity: ticket
        annotations:
          summary: "{{ $labels.gen_ai_request_model }} in {{ $labels.job }}: first tokens are often late or missing"
          description: 'The last six hours spent the budget {{ printf "%.0f" $value }} times too fast.'

      - alert: LLMStreamsFailing
        expr: firsttoken:error_share:ratio5m > 0.05 and firsttoken:errors:increase5m >= 5
        for: 2m
        labels:
          severity: page
        annotations:
          summary: "{{ $labels.gen_ai_request_model }} in {{ $labels.job }}: streams fail"
          description: "{{ $value | humanizePercentage }} ended in an error or were cut short."

  - name: firsttoken-turns
    rules:
      # As above, a series that is younger than five minutes counts in full.
      - record: firsttoken:turns:increase5m
        expr: |
          sum by (job, http_route, outcome) (
            (firsttoken_turns_total unless last_over_time(firsttoken_turns_total[30m] offset 5m))
            or increase(firsttoken_turns_total[5m])
          )
      - record: firsttoken:time_to_first_word_seconds_bucket:increase5m
        expr: |
          sum by (job, http_route, le) (
            (firsttoken_turn_time_to_first_word_seconds_bucket
              unless last_over_time(firsttoken_turn_time_to_first_word_seconds_bucket[30m] offset 5m))
            or increase(firsttoken_turn_time_to_first_word_seconds_bucket[5m])
          )
      - record: firsttoken:turn_wait_seconds:increase5m
        expr: |
          sum by (job, http_route, part) (
            (firsttoken_turn_wait_time_seconds_total
              unless last_over_time(firsttoken_turn_wait_time_seconds_total[30m] offset 5m))
            or increase(firsttoken_turn_wait_time_seconds_total[5m])
          )

      - record: firsttoken:time_to_first_word_seconds:p95_5m
        expr: histogram_quantile(0.95, firsttoken:time_to_first_word_seconds_bucket:increase5m)

      - record: firsttoken:turns_left:increase5m
        expr: |
          sum without (outcome) (
            firsttoken:turns:increase5m{outcome="left"} or 0 * firsttoken:turns:increase5m
          )
      - record: firsttoken:left_share:ratio5m
        expr: firsttoken:turns_left:increase5m / sum without (outcome) (firsttoken:turns:increase5m)

      # EDIT: the seconds within which 95% of a route's answers should begin.
      - alert: LLMFirstWordsLate
        expr: |
          firsttoken:time_to_first_word_seconds:p95_5m > 5
          and sum without (outcome) (firsttoken:turns:increase5m{outcome="answered"}) >= 20
        for: 15m
        labels:
          severity: ticket
        annotations:
          summary: "{{ $labels.http_route }} in {{ $labels.job }}: users wait long for the first word"
          description: 'One in twenty waits over {{ printf "%.1f" $value }} s.'

      # The slowest turns are missing from the percentile if their users give up.
      - alert: LLMUsersLeaving
        expr: firsttoken:left_share:ratio5m > 0.1 and firsttoken:turns_left:increase5m >= 5
        for: 5m
        labels:
          severity: page
        annotations:
          summary: "{{ $labels.http_route }} in {{ $labels.job }}: users leave before the first word"
          description: "{{ $value | humanizePercentage }} hung up while they waited."
