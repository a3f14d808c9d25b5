"""A model's derived features, link and calibration as expressions, which ONNX, SQL and C translate."""
