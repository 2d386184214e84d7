"""Signed statements that some weights passed a gate."""
