"""The first 48 bytes of a modern HDF5 file, which hold its "open for writing" flag and its length.

A killed writer leaves the flag set, and may leave the length short of what its indices already point to.
h5py offers no way to mend the length, so both are rewritten here, as the `h5clear` tool does.
"""

import struct

SIGNATURE = b"\x89HDF\r\n\x1a\n"
SIZE = 48
_FLAGS = 11
_LENGTH = slice(28, 36)
_WORD = 0xFFFFFFFF


def is_modern(head: bytes) -> bool:
    """Whether this is an intact superblock of version 2 or 3 with 8-byte addresses."""
    return (
        len(head) == SIZE
        and head.startswith(SIGNATURE)
        and head[8:11] in (b"\x02\x08\x08", b"\x03\x08\x08")
        and head[44:] == _checksum(head[:44])
    )


def is_flagged(head: bytes) -> bool:
    return is_modern(head) and head[_FLAGS] != 0


def stated_length(head: bytes) -> int:
    return int.from_bytes(head[_LENGTH], "little")


def mended(head: bytes, length: int) -> bytes:
    """The superblock of a closed file of this length."""
    block = bytearray(head[:44])
    block[_FLAGS] = 0
    block[_LENGTH] = length.to_bytes(8, "little")
    return bytes(block) + _checksum(bytes(block))


def _checksum(data: bytes) -> bytes:
    """Jenkins's lookup3 hash, which the HDF5 format prescribes."""

    def rotated(word: int, bits: int) -> int:
        return (word << bits | word >> (32 - bits)) & _WORD

    state = [(0xDEADBEEF + len(data)) & _WORD] * 3
    triples = list(struct.iter_unpack("<3I", data + bytes(-len(data) % 12)))
    for number, triple in enumerate(triples, 1):
        state = [(old + new) & _WORD for old, new in zip(state, triple, strict=True)]
        if number < len(triples):
            for turn, bits in enumerate((4, 6, 8, 16, 19, 4)):
                a, b, c = turn % 3, (turn + 1) % 3, (turn + 2) % 3
                state[a] = (state[a] - state[c]) & _WORD ^ rotated(state[c], bits)
                state[c] = (state[c] + state[b]) & _WORD
    for turn, bits in enumerate((14, 11, 25, 16, 4, 14, 24)):
        target, source = (turn + 2) % 3, (turn + 1) % 3
        state[target] = ((state[target] ^ state[source]) - rotated(state[source], bits)) & _WORD
    return state[2].to_bytes(4, "little")
