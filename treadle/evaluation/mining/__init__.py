"""Tasks from history: finding and proving them, starting a run on one, and scoring its work."""
