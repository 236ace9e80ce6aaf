"""The ONNX ops. Each is a function on traced tensors, with its attributes as keywords."""
