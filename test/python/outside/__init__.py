"""SM100 kernels from other compilers, which the emulator must run unmodified."""
