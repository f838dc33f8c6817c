"""Drift on a laptop: `status`, `watch`, `report` and `service`."""
