"""The passes that take `torch.operator "onnx.*"` to the rest of the torch dialect."""
