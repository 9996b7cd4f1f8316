"""The default method: a stacked ensemble, calibrated on held-out cells. See docs/methods.md."""
