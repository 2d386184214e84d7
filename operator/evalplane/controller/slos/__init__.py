"""EvalSLOs: their status, and their Prometheus series."""
