"""The proxies of what a plan computes: arrays, Python numbers and ranges."""
