"""What durability costs, and whether the promises hold at scale: `python -m benchmarks`."""
