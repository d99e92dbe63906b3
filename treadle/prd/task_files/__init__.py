"""Readers for the task files that people already have, one format a file."""
