"""Entry points of the `cauker-*` commands. Each imports its work late."""

from cauker import caches

caches.make_writable()  # before a command imports aeon or umap, whose kernels must be cached
