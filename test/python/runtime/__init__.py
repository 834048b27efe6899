"""The C runtime, on hand-written manifests."""
