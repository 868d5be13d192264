"""Sweep reports and the analyses of the paper."""
