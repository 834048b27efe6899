"""Prints MLIR bytecode that claims to hold 2^56 strings."""

import sys
from pathlib import Path

STRINGS = 0
data = bytearray(Path(sys.argv[1]).read_bytes())
position = data.index(0, 5) + 1  # past the magic number, the version and the producer
while True:
    kind, lead = data[position : position + 2]
    width = (lead & -lead).bit_length()
    position += 1 + width
    if kind == STRINGS:
        break
    position += int.from_bytes(data[position - width : position], "little") >> width
data[position : position + 9] = b"\0" + (2**56).to_bytes(8, "little")
sys.stdout.buffer.write(data)
