"""Trains, exports and scores the node's models. onnx/README.md is its manual."""
