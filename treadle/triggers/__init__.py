"""Work that starts by itself: schedules, and labelled issues on GitHub."""
