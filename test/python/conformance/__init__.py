"""Holds `attn_mlir.attention` against a float64 reference."""
