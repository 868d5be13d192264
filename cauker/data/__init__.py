"""Corpora, the training stream and labelled datasets."""
