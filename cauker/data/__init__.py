"""Corpora, the training stream and labelled datasets."""

from cauker import caches

caches.make_writable()  # before aeon is imported, whose kernels must be cached
