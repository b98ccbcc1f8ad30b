"""Network to ONNX, TFLite and C, each verified in its real runtime. It never imports torch."""
