"""The Temporal workflows. Stored histories replay against this code, so change it behind `workflow.patched`."""
