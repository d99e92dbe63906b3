"""The Temporal workflows. Stored histories replay against this code, so changes need `workflow.patched`."""
