"""Zero-shot scoring of frozen encoders."""
