"""ONNX files in and out."""

import os

# ONNX Runtime reads this when it is imported; otherwise it writes a device id and uploads events.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
