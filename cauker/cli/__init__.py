"""Entry points of the `cauker-*` commands. Each imports its work late."""
