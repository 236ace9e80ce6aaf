"""The ONNX front end: from an .onnx file to `torch.operator "onnx.*"`."""
