"""The ready branch: the run's work on the newest base, as commits that a person would have made."""
