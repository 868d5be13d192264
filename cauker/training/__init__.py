"""Pretraining runs: their folder, checkpoints, logging and scoring."""
