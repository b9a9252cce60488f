"""A trained team as ONNX files, one for each agent, which run without Coterie or JAX."""
