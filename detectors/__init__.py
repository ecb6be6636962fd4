"""Detectors of adversarial examples: fitting, thresholds and test-set scores."""
