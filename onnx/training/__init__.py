"""Trains, exports and scores the node's models. onnx/README.md is its manual."""

import os

# ONNX Runtime reads this as it is imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
