"""`qmon demo`: the incident that this monitor is for, played with the real middleware and exporter."""
