{{- /*
The alert rules. Run scripts/render-alerts after a change, to write files/alerts.yaml anew.

Each expression keeps only the labels that name its subject, so an alert is the same one whichever pod reports it.
`[[ ]]` becomes Prometheus' own double braces.
*/}}
{{- define "evalplane.alerts" -}}
{{- $rules := .Values.alerts.rules }}
{{- $scrape := .Values.alerts.scrapeLabels }}
{{- $own := $scrape }}
{{- if and .Values.metrics.serviceMonitor.enabled (not $scrape) }}
{{- $scrape = dict "job" (include "evalplane.name" .) }}
{{- $own = merge (dict "namespace" .Release.Namespace) $scrape }}
{{- end }}
{{- $only := include "evalplane.matchers" $scrape }}
{{- $operator := include "evalplane.matchers" $own }}
{{- $and := ternary "" (print ", " $only) (empty $only) }}
{{- $slo := printf "* on (namespace, slo) group_left (owner, severity) topk by (namespace, slo) (1, evalplane_slo_info{%s})" $only }}
{{- $suite := printf "* on (namespace, suite) group_left (owner) topk by (namespace, suite) (1, evalplane_suite_info{%s})" $only }}
{{- $judged := printf "max by (namespace, suite, model, benchmark, metric, version, limit, judge) (evalplane_judge_calibration{%s})" $only }}
{{- $idle := printf "max by (namespace, suite, phase) (time() - evalplane_run_progress_timestamp_seconds{phase!=\"Queued\"%s} > %s or time() - evalplane_run_progress_timestamp_seconds{phase=\"Queued\"%s} > %s)" $and (include "evalplane.seconds" $rules.RunStuck.after) $and (include "evalplane.seconds" $rules.RunStuck.queuedAfter) }}

{{- /* A burn rate cannot pass 1 / (1 - objective), so a loose objective would never reach the usual threshold. */}}

- name: FastBurn
  expr: |-
    (
      max by (namespace, slo) (evalplane_slo_burn_rate{window="1h"{{ $and }}})
      > clamp(0.75 / (1 - max by (namespace, slo) (evalplane_slo_objective_ratio{ {{- $only -}} })), 1, {{ $rules.FastBurn.rate }})
      and on (namespace, slo) evalplane_slo_burn_rate{window="latest"{{ $and }}} > 1
    )
    {{ $slo }}
  summary: An error budget is burning fast.
  description: EvalSLO [[ $labels.namespace ]]/[[ $labels.slo ]] is spending its budget [[ humanize $value ]] times as fast as it may.

- name: SlowBurn
  expr: |-
    (
      max by (namespace, slo) (evalplane_slo_burn_rate{window="3d"{{ $and }}}) > {{ $rules.SlowBurn.rate }}
      and on (namespace, slo) evalplane_slo_burn_rate{window="6h"{{ $and }}} > {{ $rules.SlowBurn.rate }}
    )
    {{ $slo }}
  summary: An error budget will not last its window.
  description: EvalSLO [[ $labels.namespace ]]/[[ $labels.slo ]] is spending its budget [[ humanize $value ]] times as fast as it may.

- name: BudgetExhausted
  expr: |-
    (
      min by (namespace, slo) (evalplane_slo_error_budget_remaining_ratio{ {{- $only -}} })
      and on (namespace, slo) evalplane_slo_state{state="Exhausted"{{ $and }}} == 1
    )
    {{ $slo }}
  summary: An error budget is exhausted.
  description: EvalSLO [[ $labels.namespace ]]/[[ $labels.slo ]] has [[ humanizePercentage $value ]] of its budget left. Gates that require it fail.

- name: SloNoData
  expr: |-
    (time() - max by (namespace, slo) (evalplane_slo_no_data_timestamp_seconds{ {{- $only -}} }) > {{ include "evalplane.seconds" (dig "SloNoData" "after" "36h" $rules) }})
    {{ $slo }}
  summary: An objective has no runs to count.
  description: EvalSLO [[ $labels.namespace ]]/[[ $labels.slo ]] has had no data for [[ humanizeDuration $value ]]. Gates that require it cannot pass.

- name: ScoreBelowMinimum
  expr: |-
    -min by (namespace, suite, model, benchmark, metric, limit, owner, severity) (evalplane_score_margin{ {{- $only -}} }) > 0
  summary: A score is worse than its minimum.
  description: On [[ $labels.benchmark ]], [[ $labels.metric ]] of [[ $labels.namespace ]]/[[ $labels.model ]] misses its minimum by [[ printf "%.4g" $value ]].

- name: GateFailed
  expr: |-
    max by (namespace, suite, model, limit, owner, severity) (evalplane_gate_verdict{verdict="Failed"{{ $and }}}) == 1
  summary: A model failed its gate.
  description: The latest result of [[ $labels.namespace ]]/[[ $labels.model ]] failed the gate of [[ with $labels.suite ]]EvalSuite [[ . ]][[ else ]]its run[[ end ]].

- name: GateInconclusive
  expr: |-
    time() - max by (namespace, suite, model, limit, owner, severity) (evalplane_gate_inconclusive_timestamp_seconds{ {{- $only -}} })
    > {{ include "evalplane.seconds" (dig "GateInconclusive" "after" "36h" $rules) }}
  summary: A gate stays inconclusive.
  description: The gate of [[ with $labels.suite ]]EvalSuite [[ . ]][[ else ]]its run[[ end ]] has neither passed nor failed [[ $labels.namespace ]]/[[ $labels.model ]] for [[ humanizeDuration $value ]].

{{- /* `^ 0` makes each value 1, so that the join brings only labels. */}}

- name: JudgeDrift
  expr: |-
    abs(
      {{ $judged }}
      - quantile_over_time(0.5, {{ $judged }}[{{ $rules.JudgeDrift.history }}:1h])
    )
    * on (namespace, suite, model, benchmark, metric, version, limit, judge) group_left (owner, severity)
    topk by (namespace, suite, model, benchmark, metric, version, limit, judge) (1, evalplane_judge_calibration{ {{- $only -}} } ^ 0)
    > {{ $rules.JudgeDrift.change }}
  summary: A judge has changed.
  description: On [[ $labels.namespace ]]/[[ $labels.benchmark ]], [[ $labels.metric ]] of the judge [[ $labels.judge ]] is [[ printf "%.2g" $value ]] away from its usual value.

- name: EvaluationSetDrift
  expr: |-
    count by (namespace, suite, model, benchmark, limit, owner, severity) (
      max by (namespace, suite, model, benchmark, limit, owner, severity, aspect) (evalplane_drift_detected{ {{- $only -}} }) == 1
    )
  summary: An evaluation set no longer looks like production.
  description: On [[ $labels.benchmark ]], the conversations of [[ $labels.namespace ]]/[[ $labels.model ]] differ from the evaluation set in [[ $value ]] of categories, lengths, topics and scores.

- name: MetricDisagreesWithUsers
  expr: |-
    max by (namespace, suite, model, benchmark, metric, limit, owner, severity) (evalplane_feedback_agreement_high{primary="true"{{ $and }}})
    < {{ ($rules.MetricDisagreesWithUsers).agreement }}
  summary: A metric says little of what users think.
  description: On [[ $labels.namespace ]]/[[ $labels.benchmark ]], [[ $labels.metric ]] agrees with users' feedback at most [[ humanizePercentage $value ]] of the time, where chance gives 50%.

- name: ResultsStale
  expr: |-
    (time() - max by (namespace, suite) (evalplane_suite_result_due_timestamp_seconds{ {{- $only -}} }) > {{ include "evalplane.seconds" $rules.ResultsStale.after }})
    {{ $suite }}
  summary: A scheduled result is overdue.
  description: EvalSuite [[ $labels.namespace ]]/[[ $labels.suite ]] was due to run [[ humanizeDuration $value ]] ago, and has given no result since.

- name: RunsFailing
  expr: |-
    (max by (namespace, suite, model) (evalplane_runs_failed_in_a_row{ {{- $only -}} }) > 0)
    {{ $suite }}
  summary: A suite's runs are failing.
  description: EvalSuite [[ $labels.namespace ]]/[[ $labels.suite ]] got no score for [[ $labels.model ]] from its last [[ if gt $value 1.0 ]][[ $value ]] runs[[ else ]]run[[ end ]].

{{- /* A run with no suite has no owner to join, and may be stuck all the same. */}}

- name: RunStuck
  expr: |-
    {{ $idle }}
    {{ $suite }}
    or on (namespace, suite)
    {{ $idle }}
  summary: A run is not moving.
  description: A run in [[ $labels.namespace ]][[ with $labels.suite ]], of EvalSuite [[ . ]],[[ end ]] has been [[ $labels.phase ]] with no progress for [[ humanizeDuration $value ]].

- name: SeriesOmitted
  expr: |-
    max by (namespace, job) (evalplane_series_omitted{ {{- $operator -}} }) > 0
    or max by (namespace, job) (evalplane_score_series_dropped_total{ {{- $operator -}} }) > 0
  summary: A cap on series hides some results.
  description: The operator has left out [[ $value ]] series, which can raise no alert.

- name: ReconcileErrors
  expr: |-
    max by (namespace, job, controller) (evalplane_reconcile_failing{ {{- $operator -}} }) > 0
  summary: The operator keeps failing at some objects.
  description: The operator's controller of [[ $labels.controller ]] gets an error each time that it looks at [[ $value ]] of them.

- name: StoreFilling
  expr: |-
    min by (namespace, job) (evalplane_store_free_bytes{ {{- $operator -}} } / evalplane_store_capacity_bytes{ {{- $operator -}} }) < 0.15
  summary: The store's volume is nearly full.
  description: Only [[ humanizePercentage $value ]] of the store's volume is free. When it is full, every team's runs fail.

- name: StoreFailing
  expr: |-
    min by (namespace, job) (evalplane_store_writable{ {{- $operator -}} }) == 0
  summary: The store takes no writes.
  description: The operator cannot write to the store, so every team's runs wait and then fail.

- name: WatchRefused
  expr: |-
    max by (namespace, job, watched_namespace) (evalplane_watch_refused{ {{- $operator -}} }) == 1
  summary: The operator is refused where it should watch.
  description: The operator may not watch [[ with $labels.watched_namespace ]]the namespace [[ . ]][[ else ]]the cluster[[ end ]], so no run starts or ends there.

- name: OperatorDown
  expr: |-
    absent(evalplane_build_info{ {{- $operator -}} })
  summary: The evalplane operator is down, or cannot be scraped.
  description: Prometheus has no metrics from the operator, so no other evalplane alert can start.
{{- end }}

{{- /* Takes a mapping of labels. */}}
{{- define "evalplane.matchers" -}}
{{- $matchers := list }}
{{- range $name, $value := . }}
{{- $matchers = append $matchers (printf "%s=%q" $name $value) }}
{{- end }}
{{- join ", " $matchers }}
{{- end }}

{{- /* Takes a duration such as 1h30m. */}}
{{- define "evalplane.seconds" -}}
{{- $seconds := 0 }}
{{- range regexFindAll "[0-9]+[dhms]" . -1 }}
{{- $unit := get (dict "d" 86400 "h" 3600 "m" 60 "s" 1) (trunc -1 .) }}
{{- $seconds = add $seconds (mul $unit (atoi (regexFind "[0-9]+" .))) }}
{{- end }}
{{- $seconds }}
{{- end }}
