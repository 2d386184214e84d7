"""Asking through a service's batch routes, which cost less and may take a day."""
