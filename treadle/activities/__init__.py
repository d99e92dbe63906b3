"""Temporal activities: the effects that the workflows ask for."""
