"""The Keras definitions of the frozen networks, and their export to ONNX."""
