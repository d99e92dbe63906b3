"""What hosts runs: the server, workers, recovery, alerts and telemetry."""
