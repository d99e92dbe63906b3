"""A run's folder and everything done in it: git, processes, checks, the journal and the meter."""
