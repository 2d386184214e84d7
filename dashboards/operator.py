"""Is the operator keeping up?"""

from grafana_foundation_sdk.builders.dashboard import Dashboard

from dashboards.parts import Filter, Query, board, by, dashed, options, select, trend

FILTERS = (Filter("namespace"),)
OWN = "and on (job, instance) evalplane_build_info"


def build() -> Dashboard:
    unfinished = select("runs", FILTERS, 'phase!~"Succeeded|Failed"')
    under_way = trend(
        "Unfinished runs",
        "EvalRuns by phase.",
        "short",
        Query(f"sum by (phase) ({by('namespace, phase', unfinished)})", "{{phase}}"),
    )
    ended = trend(
        "Runs that ended in the last hour",
        "A run whose gate fails has still succeeded.",
        "short",
        Query(f"sum by (phase) (increase({select('runs_finished_total', FILTERS)}[1h]))", "{{phase}}"),
    )
    gpus = trend(
        "GPUs held",
        "The mean over 15 minutes. Idle ones are those of warm servers that have no run.",
        "short",
        Query(f"sum by (namespace) (rate({select('gpu_seconds_total', FILTERS)}[15m]))", "{{namespace}}"),
        Query(f"sum by (namespace) (rate({select('idle_gpu_seconds_total', FILTERS)}[15m]))", "{{namespace}}, idle"),
    )
    cap = trend(
        "Series and their cap",
        "If any are left out, raise the chart's metrics.maxSeries, and if scores are dropped, metrics.maxScoreSeries.",
        "short",
        Query("max(evalplane_series)", "exported"),
        Query("max(evalplane_series_omitted)", "left out"),
        Query("max(evalplane_score_series_dropped_total)", "scores dropped"),
        Query("max(evalplane_series_limit)", "cap"),
    )
    process = trend(
        "Memory and CPU",
        "Of the operator's process, which also holds the collector.",
        "bytes",
        Query(f"max(process_resident_memory_bytes {OWN})", "memory"),
        Query(f"max(rate(process_cpu_seconds_total[$__rate_interval]) {OWN})", "share of a core"),
    ).override_by_query("B", options({"unit": "percentunit", "custom.axisPlacement": "right"}))
    return board(
        "Operator",
        "The operator's runs, GPUs, series and own resources.",
        "24h",
        "runs_finished_total",
        FILTERS,
        [under_way.min(0), ended.min(0).decimals(0), gpus.min(0)],
        [cap.min(0).override_by_query("D", dashed("red")), process.min(0)],
    )
