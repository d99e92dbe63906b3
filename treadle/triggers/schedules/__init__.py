"""Runs that start on a Temporal schedule, or when it is triggered."""
