"""The write path inside users' processes: hooks, journal and shipper."""
