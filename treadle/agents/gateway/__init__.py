"""The metering gateway: an outside agent's model calls pass through it, and so through the meter."""
