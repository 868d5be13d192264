"""Hydra configs, installed as `cauker.configs`."""
