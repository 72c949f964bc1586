# Recording and alert rules for firsttoken's metrics, by job, provider, model and server, or for
# turns by job and route.
groups:
  - name: firsttoken
    rules:
      # EDIT: the thresholds. These four hold for every model that has none of its own.
      # The objective for a first token. It must be a bucket's bound, such as 0.5, 1, 1.5, 2, 3,
      # 5, 10, 30, 60 or 120.
      - {record: "firsttoken:slo_objective:seconds", expr: vector(2)}
      # The share of streams that may miss it.
      - {record: "firsttoken:slo_budget:ratio", expr: vector(0.01)}
      # The share of streams that may fail.
      - {record: "firsttoken:error_limit:ratio", expr: vector(0.05)}
      # The wait after which a server that answers nobody counts as hanging.
      - {record: "firsttoken:patience:seconds", expr: vector(60)}
      # To give a model its own, repeat a line with the model's name:
      # - {record: "firsttoken:slo_objective:seconds", expr: vector(120), labels: {gen_ai_request_model: o3}}
      # - {record: "firsttoken:patience:seconds", expr: vector(600), labels: {gen_ai_request_model: o3}}

      # Counts over five minutes. A series is born with its first samples already in it, which
      # increase() would miss, and the first failures of an outage are such a series. So one that
      # is younger than five minutes counts in full.
      - record: firsttoken:streams:increase5m
        expr: |
          sum by (job, gen_ai_provider_name, gen_ai_request_model, server_address, outcome, first_token) (
            (firsttoken_streams_total
              unless last_over_time(firsttoken_streams_total[30m] offset 5m))
            or increase(firsttoken_streams_total[5m])
          )
      - record: firsttoken:errors_by_type:increase5m
        expr: |
          sum by (job, gen_ai_provider_name, gen_ai_request_model, server_address, error_type) (
            (firsttoken_streams_total{error_type!=""}
              unless last_over_time(firsttoken_streams_total{error_type!=""}[30m] offset 5m))
            or increase(firsttoken_streams_total{error_type!=""}[5m])
          )
      - record: firsttoken:time_to_first_token_seconds_bucket:increase5m
        expr: |
          sum by (job, gen_ai_provider_name, gen_ai_request_model, server_address, le) (
            (firsttoken_time_to_first_token_seconds_bucket
              unless last_over_time(firsttoken_time_to_first_token_seconds_bucket[30m] offset 5m))
            or increase(firsttoken_time_to_first_token_seconds_bucket[5m])
          )
      - record: firsttoken:time_to_cancel_seconds_bucket:increase5m
        expr: |
          sum by (job, gen_ai_provider_name, gen_ai_request_model, server_address, le) (
            (firsttoken_time_to_cancel_seconds_bucket
              unless last_over_time(firsttoken_time_to_cancel_seconds_bucket[30m] offset 5m))
            or increase(firsttoken_time_to_cancel_seconds_bucket[5m])
          )
      - record: firsttoken:wait_seconds:increase5m
        expr: |
          sum by (job, gen_ai_provider_name, gen_ai_request_model, server_address, part) (
            (firsttoken_wait_time_seconds_total
              unless last_over_time(firsttoken_wait_time_seconds_total[30m] offset 5m))
            or increase(firsttoken_wait_time_seconds_total[5m])
          )
      - record: firsttoken:cache_tokens:increase5m
        expr: |
          sum by (job, gen_ai_provider_name, gen_ai_request_model, server_address, cached) (
            (firsttoken_cache_tokens_total
              unless last_over_time(firsttoken_cache_tokens_total[30m] offset 5m))
            or increase(firsttoken_cache_tokens_total[5m])
          )
      - record: firsttoken:attempts_failed:increase5m
        expr: |
          sum by (job, gen_ai_provider_name, gen_ai_request_model, server_address, reason) (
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

      - record: firsttoken:streams_open:sum
        expr: |
          sum by (job, gen_ai_provider_name, gen_ai_request_model, server_address, state) (
            firsttoken_streams_open
          )
      - record: firsttoken:longest_wait_seconds:max
        expr: |
          max by (job, gen_ai_provider_name, gen_ai_request_model, server_address) (
            firsttoken_streams_longest_wait_seconds
          )

      # Each model's thresholds: its own, or else the common ones.
      - record: firsttoken:models:group
        expr: group by (gen_ai_request_model) (firsttoken:streams:increase5m or firsttoken:streams_open:sum)
      - record: firsttoken:slo_objective:by_model
        expr: |
          firsttoken:slo_objective:seconds{gen_ai_request_model!=""}
          or firsttoken:models:group * scalar(firsttoken:slo_objective:seconds{gen_ai_request_model=""})
      - record: firsttoken:slo_budget:by_model
        expr: |
          firsttoken:slo_budget:ratio{gen_ai_request_model!=""}
          or firsttoken:models:group * scalar(firsttoken:slo_budget:ratio{gen_ai_request_model=""})
      - record: firsttoken:error_limit:by_model
        expr: |
          firsttoken:error_limit:ratio{gen_ai_request_model!=""}
          or firsttoken:models:group * scalar(firsttoken:error_limit:ratio{gen_ai_request_model=""})
      - record: firsttoken:patience:by_model
        expr: |
          firsttoken:patience:seconds{gen_ai_request_model!=""}
          or firsttoken:models:group * scalar(firsttoken:patience:seconds{gen_ai_request_model=""})

      # What is usual for a model, on all its servers. The comparison drops idle stretches.
      - record: firsttoken:model_time_to_first_token_seconds:p95_5m
        expr: |
          histogram_quantile(0.95, sum without (server_address) (
            firsttoken:time_to_first_token_seconds_bucket:increase5m
          )) > 0
      - record: firsttoken:usual_p95:by_model
        expr: |
          max by (gen_ai_request_model) (
            quantile_over_time(0.5, firsttoken:model_time_to_first_token_seconds:p95_5m[1d])
          )

      # The objective as a bucket's label. Some versions of Prometheus spell 2 as "2.0".
      - record: firsttoken:slo_bucket:by_model
        expr: |
          count_values by (gen_ai_request_model) ("le", firsttoken:slo_objective:by_model)
          or label_replace(
            count_values by (gen_ai_request_model) ("le", firsttoken:slo_objective:by_model),
            "le", "${1}.0", "le", "([0-9]+)"
          )
      - record: firsttoken:slo_hits:increase5m
        expr: |
          sum without (le) (
            firsttoken:time_to_first_token_seconds_bucket:increase5m
            and on (gen_ai_request_model, le) firsttoken:slo_bucket:by_model
          )
      # Calls that were cancelled with no first token. Hedged and speculative ones are cancelled
      # early, before the objective has passed, and are neither hits nor misses.
      - record: firsttoken:cancelled_early:increase5m
        expr: |
          sum without (le) (
            firsttoken:time_to_cancel_seconds_bucket:increase5m
            and on (gen_ai_request_model, le) firsttoken:slo_bucket:by_model
          )
      # Rounded, or the error of two sums would be a miss. With no bucket to tell by, all are late.
      - record: firsttoken:cancelled_late:increase5m
        expr: |
          round(
            sum without (le) (firsttoken:time_to_cancel_seconds_bucket:increase5m{le="+Inf"})
            - firsttoken:cancelled_early:increase5m,
            0.000001
          )
          or sum without (outcome, first_token) (
            firsttoken:streams:increase5m{outcome="cancelled", first_token="false"}
          )
      # Streams with a first token, and those that failed or were cancelled late without one.
      # A timeout of the SDK's is an error, and one of asyncio's is a cancellation.
      - record: firsttoken:slo_streams:increase5m
        expr: |
          sum without (outcome, first_token) (
            firsttoken:streams:increase5m{first_token="true"}
            or firsttoken:streams:increase5m{outcome=~"error|truncated"}
            or firsttoken:cancelled_late:increase5m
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
          / on (gen_ai_request_model) group_left () firsttoken:slo_budget:by_model
      - record: firsttoken:slo_burn_rate:30m
        expr: |
          sum_over_time(firsttoken:slo_misses:increase5m[30m])
          / sum_over_time(firsttoken:slo_streams:increase5m[30m])
          / on (gen_ai_request_model) group_left () firsttoken:slo_budget:by_model
      - record: firsttoken:slo_burn_rate:1h
        expr: |
          sum_over_time(firsttoken:slo_misses:increase5m[1h])
          / sum_over_time(firsttoken:slo_streams:increase5m[1h])
          / on (gen_ai_request_model) group_left () firsttoken:slo_budget:by_model
      - record: firsttoken:slo_burn_rate:6h
        expr: |
          sum_over_time(firsttoken:slo_misses:increase5m[6h])
          / sum_over_time(firsttoken:slo_streams:increase5m[6h])
          / on (gen_ai_request_model) group_left () firsttoken:slo_budget:by_model

      # The first tokens that each process has had. The histogram has only those of ended streams.
      - record: firsttoken:first_tokens:sum
        expr: |
          sum by (job, instance, gen_ai_provider_name, gen_ai_request_model, server_address) (
            firsttoken_time_to_first_token_seconds_count or firsttoken_streams_open{state!="waiting"}
          )
      # The servers from which some process had one in the last minute. A restart lowers the count.
      - record: firsttoken:answering:group
        expr: |
          group without (instance) (
            firsttoken:first_tokens:sum > 0
            unless firsttoken:first_tokens:sum == last_over_time(firsttoken:first_tokens:sum[30m] offset 1m)
          )
      # The time, for as long as a server answers or has fewer than three streams waiting.
      - record: firsttoken:keeping_up:timestamp
        expr: |
          timestamp(
            firsttoken:answering:group
            or sum without (state) (firsttoken:streams_open:sum{state="waiting"}) < 3
          )
      # The streams that each process has seen give up with none, and those of the last minute.
      # A process that is new, or whose count fell because it restarted, counts in full.
      - record: firsttoken:given_up:sum
        expr: |
          sum by (job, instance, gen_ai_provider_name, gen_ai_request_model, server_address) (
            firsttoken_streams_total{first_token="false", outcome=~"error|cancelled"}
          )
      - record: firsttoken:given_up:increase1m
        expr: |
          sum without (instance) (
            firsttoken:given_up:sum - last_over_time(firsttoken:given_up:sum[30m] offset 1m) >= 0
            or firsttoken:given_up:sum
          )

      # Where a model has several servers, a lone stall on a quiet one is not enough.
      - alert: LLMStreamsStalled
        expr: |
          sum without (state) (firsttoken:streams_open:sum{state="stalled"})
          / sum without (state) (firsttoken:streams_open:sum{state=~"stalled|flowing"})
          >= 0.25
          and (
            sum without (state) (firsttoken:streams_open:sum{state="stalled"}) >= 3
            or sum without (state) (firsttoken:streams_open:sum{state="stalled"})
            and ignoring (server_address)
              sum without (state, server_address) (firsttoken:streams_open:sum{state="stalled"})
              / sum without (state, server_address) (firsttoken:streams_open:sum{state=~"stalled|flowing"})
              >= 0.25
          )
        for: 30s
        labels:
          severity: page
        annotations:
          summary: "{{ $labels.gen_ai_request_model }}{{ with $labels.server_address }} at {{ . }}{{ end }} in {{ $labels.job }}: streams hang in mid-answer"
          description: "{{ $value | humanizePercentage }} of the answers under way are stalled now."

      # A server answered nobody in the last minute, and one of these holds:
      # - Three or more wait, and the oldest is past the model's patience and past twice what is
      #   usual for the model: its p95, or the patience if it has never answered. The others must
      #   have had that p95 too, or one slow request would page for a slow model's ordinary waits.
      # - Three or more gave up in that minute. As many wait, or gave up in the minute before.
      #   The longest wait has no series if each ended before a scrape could see it.
      - alert: LLMNoFirstTokens
        expr: |
          (
            firsttoken:longest_wait_seconds:max
              > on (gen_ai_request_model) group_left () firsttoken:patience:by_model
              > on (gen_ai_request_model) group_left ()
                2 * (firsttoken:usual_p95:by_model or firsttoken:patience:by_model)
            and ignoring (state) firsttoken:streams_open:sum{state="waiting"} >= 3
            unless time() - last_over_time(firsttoken:keeping_up:timestamp[1h])
              < on (gen_ai_request_model) group_left () firsttoken:usual_p95:by_model
            or (firsttoken:longest_wait_seconds:max or 0 * firsttoken:given_up:increase1m)
            and firsttoken:given_up:increase1m >= 3
            and ignoring (state) (
              firsttoken:streams_open:sum{state="waiting"} >= 3
              or firsttoken:given_up:increase1m offset 1m >= 3
            )
          )
          unless firsttoken:answering:group
        for: 30s
        labels:
          severity: page
        annotations:
          summary: "{{ $labels.gen_ai_request_model }}{{ with $labels.server_address }} at {{ . }}{{ end }} in {{ $labels.job }}: no stream gets a first token"
          description: 'Streams hang or give up, and none was answered in the last minute. The longest wait now is {{ printf "%.0f" $value }} s.'

      # A model that always takes over 10 s needs an objective of its own. The ticket below says so.
      - alert: LLMFirstTokenBudgetBurningFast
        expr: |
          firsttoken:slo_burn_rate:1h > 14.4
          and firsttoken:slo_burn_rate:5m > 14.4
          and firsttoken:slo_misses:increase5m >= 5
          unless ignoring (server_address) (
            quantile_over_time(0.1, firsttoken:model_time_to_first_token_seconds:p95_5m[1d]) > 10
            and on (gen_ai_request_model) firsttoken:slo_objective:by_model < 10
          )
        for: 2m
        labels:
          severity: page
        annotations:
          summary: "{{ $labels.gen_ai_request_model }}{{ with $labels.server_address }} at {{ . }}{{ end }} in {{ $labels.job }}: first tokens are late or missing"
          description: 'The last hour spent the budget {{ printf "%.0f" $value }} times too fast.'

      - alert: LLMFirstTokenBudgetBurning
        expr: firsttoken:slo_burn_rate:6h > 6 and firsttoken:slo_burn_rate:30m > 6
        for: 15m
        labels:
          severity: ticket
        annotations:
          summary: "{{ $labels.gen_ai_request_model }}{{ with $labels.server_address }} at {{ . }}{{ end }} in {{ $labels.job }}: first tokens are often late or missing"
          description: 'The last six hours spent the budget {{ printf "%.0f" $value }} times too fast.'

      - alert: LLMStreamsFailing
        expr: |
          firsttoken:error_share:ratio5m
            > on (gen_ai_request_model) group_left () firsttoken:error_limit:by_model
          and firsttoken:errors:increase5m >= 5
        for: 2m
        labels:
          severity: page
        annotations:
          summary: "{{ $labels.gen_ai_request_model }}{{ with $labels.server_address }} at {{ . }}{{ end }} in {{ $labels.job }}: streams fail"
          description: "{{ $value | humanizePercentage }} ended in an error or were cut short."

  - name: firsttoken-turns
    rules:
      # EDIT: the thresholds. These two hold for every route that has none of its own.
      # The share of turns that may fail.
      - {record: "firsttoken:route_error_limit:ratio", expr: vector(0.05)}
      # The wait after which a route that answers nobody counts as hanging.
      - {record: "firsttoken:route_patience:seconds", expr: vector(60)}
      # To give a route its own, repeat a line with the route's name:
      # - {record: "firsttoken:route_patience:seconds", expr: vector(600), labels: {http_route: /research}}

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
      - record: firsttoken:turn_step_seconds:increase5m
        expr: |
          sum by (job, http_route, code_function_name, state) (
            (firsttoken_turn_step_time_seconds_total
              unless last_over_time(firsttoken_turn_step_time_seconds_total[30m] offset 5m))
            or increase(firsttoken_turn_step_time_seconds_total[5m])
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

      - record: firsttoken:turns_failed:increase5m
        expr: |
          sum without (outcome) (
            firsttoken:turns:increase5m{outcome="error"} or 0 * firsttoken:turns:increase5m
          )
      - record: firsttoken:turn_error_share:ratio5m
        expr: firsttoken:turns_failed:increase5m / sum without (outcome) (firsttoken:turns:increase5m)

      - record: firsttoken:turns_open:sum
        expr: sum by (job, http_route) (firsttoken_turns_open)
      - record: firsttoken:turns_longest_wait_seconds:max
        expr: max by (job, http_route) (firsttoken_turns_longest_wait_seconds)

      # Each route's thresholds: its own, or else the common ones.
      - record: firsttoken:routes:group
        expr: group by (http_route) (firsttoken:turns:increase5m or firsttoken:turns_open:sum)
      - record: firsttoken:error_limit:by_route
        expr: |
          firsttoken:route_error_limit:ratio{http_route!=""}
          or firsttoken:routes:group * scalar(firsttoken:route_error_limit:ratio{http_route=""})
      - record: firsttoken:patience:by_route
        expr: |
          firsttoken:route_patience:seconds{http_route!=""}
          or firsttoken:routes:group * scalar(firsttoken:route_patience:seconds{http_route=""})
      # What is usual for a route. The comparison drops idle stretches.
      - record: firsttoken:busy_time_to_first_word_seconds:p95_5m
        expr: firsttoken:time_to_first_word_seconds:p95_5m > 0
      - record: firsttoken:usual_p95:by_route
        expr: quantile_over_time(0.5, firsttoken:busy_time_to_first_word_seconds:p95_5m[1d])

      # The turns that each process has served. One whose text was not seen to leave is among them.
      - record: firsttoken:turns_served:sum
        expr: sum by (job, instance, http_route) (firsttoken_turns_total{outcome!~"error|left"})
      # The routes on which some process served one in the last minute. A restart lowers the count.
      - record: firsttoken:route_serving:group
        expr: |
          group without (instance) (
            firsttoken:turns_served:sum > 0
            unless firsttoken:turns_served:sum == last_over_time(firsttoken:turns_served:sum[30m] offset 1m)
          )
      # Requests from a past outage can hang for ever, and every quiet minute would then page. So if
      # one has hung for five minutes when the route serves somebody, all that wait are left over.
      # That count is kept until the route next serves, and only falls.
      - record: firsttoken:turns_left_over:sum
        expr: |
          firsttoken:turns_open:sum * (firsttoken:turns_longest_wait_seconds:max > bool 300)
          and firsttoken:route_serving:group
          or firsttoken:turns_open:sum < last_over_time(firsttoken:turns_left_over:sum[5m])
          or last_over_time(firsttoken:turns_left_over:sum[5m]) and firsttoken:turns_open:sum
          or 0 * firsttoken:turns_open:sum
      - record: firsttoken:turns_waiting:sum
        expr: firsttoken:turns_open:sum - firsttoken:turns_left_over:sum
      # The time, for as long as a route serves or has fewer than three users waiting.
      - record: firsttoken:route_keeping_up:timestamp
        expr: timestamp(firsttoken:route_serving:group or firsttoken:turns_waiting:sum < 3)
      # The turns that each process has seen fail or be left, and those of the last minute.
      - record: firsttoken:turns_given_up:sum
        expr: sum by (job, instance, http_route) (firsttoken_turns_total{outcome=~"error|left"})
      - record: firsttoken:turns_given_up:increase1m
        expr: |
          sum without (instance) (
            firsttoken:turns_given_up:sum - last_over_time(firsttoken:turns_given_up:sum[30m] offset 1m) >= 0
            or firsttoken:turns_given_up:sum
          )

      # A route served nobody in the last minute, and one of these holds:
      # - Three or more wait, and the oldest is past the route's patience and past twice what is
      #   usual for the route: its p95, or the patience if no first word has been seen. The others
      #   must have had that p95 too.
      # - Three or more failed or left in that minute, and in the minute before. One burst, as at
      #   a restart, is not enough.
      - alert: LLMNoFirstWords
        expr: |
          (
            firsttoken:turns_longest_wait_seconds:max
              > on (http_route) group_left () firsttoken:patience:by_route
              > 2 * (
                firsttoken:usual_p95:by_route
                or 0 * firsttoken:turns_open:sum + on (http_route) group_left () firsttoken:patience:by_route
              )
            and firsttoken:turns_waiting:sum >= 3
            unless time() - last_over_time(firsttoken:route_keeping_up:timestamp[1h])
              < firsttoken:usual_p95:by_route
            or (firsttoken:turns_longest_wait_seconds:max or 0 * firsttoken:turns_given_up:increase1m)
            and firsttoken:turns_given_up:increase1m >= 3
            and firsttoken:turns_given_up:increase1m offset 1m >= 3
          )
          unless firsttoken:route_serving:group
        for: 30s
        labels:
          severity: page
        annotations:
          summary: "{{ $labels.http_route }} in {{ $labels.job }}: no user gets a first word"
          description: 'Requests hang or fail, and none was answered in the last minute. The longest wait now is {{ printf "%.0f" $value }} s.'

      # A request that fails before any model call is in no count of streams.
      - alert: LLMTurnsFailing
        expr: |
          firsttoken:turn_error_share:ratio5m
            > on (http_route) group_left () firsttoken:error_limit:by_route
          and firsttoken:turns_failed:increase5m >= 5
        for: 2m
        labels:
          severity: page
        annotations:
          summary: "{{ $labels.http_route }} in {{ $labels.job }}: requests fail before the first word"
          description: "{{ $value | humanizePercentage }} of the turns ended in an error."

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
