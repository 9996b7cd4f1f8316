"""Studies: grids of data sets, methods and protocols, their stored results, and reports."""

DEFAULT_WORKER_TIMEOUT_SECONDS = 300
