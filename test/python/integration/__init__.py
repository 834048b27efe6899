"""The passes for higher-level compilers, judged by running what they write."""
