"""Runs in the formats of other tools. contract.py says what an exporter is, and destinations.py runs them."""
