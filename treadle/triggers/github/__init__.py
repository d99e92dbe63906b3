"""Labelled issues on GitHub become pull requests, and these are followed up. Start at `decide`."""
