"""The Grafana dashboards that the chart ships. `python -m dashboards` writes them."""
