"""What the shipped schedules compile to, and how it behaves in the emulator."""
