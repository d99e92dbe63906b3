"""The demo: a sample repository with bugs in it, and a PRD that has them mended."""
