"""Export to ONNX: tracing a program, lowering its calls to nodes, and writing the model."""
