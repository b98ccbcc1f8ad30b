"""This package exports a Network to ONNX, TFLite and C, and verifies each. It never uses torch."""
