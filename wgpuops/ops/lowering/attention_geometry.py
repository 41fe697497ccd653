"""Where everything lies in one workgroup of fused attention: the numbers that wgsl/attention is written in."""

from typing import NamedTuple

# Threads that share each query, and columns of a head that are staged at once: a vector for each of those threads.
TEAM, CHUNK = 8, 32
# What a thread needs beside its sums and its scores, by AMD's compiler.
_OTHER_REGISTERS = 72
# Lean tiles have not been counted there, so this keeps them to devices with registers to spare.
_LEAN_MARGIN = 32


class ScoreTile(NamedTuple):
    """The scores that each thread holds."""

    queries: int
    keys: int
    threads: int = 128
    # Its queries wait in registers, and take turns with the weights in workgroup memory, so more workgroups fit.
    lean: bool = False

    @property
    def teams(self) -> int:
        return self.threads // TEAM

    @property
    def all_queries(self) -> int:
        return self.queries * self.teams

    @property
    def all_keys(self) -> int:
        return self.keys * TEAM

    def __str__(self) -> str:
        return "x".join(map(str, self[:3])) + " lean" * self.lean


class Geometry(NamedTuple):
    """Pitches are in vectors, and odd so that rows start in different banks."""

    tile: ScoreTile
    # The head sizes, in chunks.
    key_chunks: int
    value_chunks: int

    @property
    def query_pitch(self) -> int:
        return TEAM * self.key_chunks + 1

    @property
    def chunk_pitch(self) -> int:
        return TEAM + 1

    @property
    def weight_pitch(self) -> int:
        return self.tile.all_keys // 4 + 1

    @property
    def loads(self) -> int:
        """The vectors that each thread copies of a chunk."""
        return self.tile.all_keys // self.tile.teams

    @property
    def workgroup_bytes(self) -> int:
        tile = self.tile
        pitch = self.weight_pitch + self.query_pitch * (not tile.lean)
        vectors = tile.all_queries * pitch + tile.all_keys * self.chunk_pitch
        return 16 * vectors + 4 * tile.threads * tile.queries

    @property
    def registers(self) -> int:
        tile = self.tile
        waiting = (4 * tile.queries * self.key_chunks + _LEAN_MARGIN) * tile.lean
        return tile.queries * (4 * self.value_chunks + 2 * tile.keys) + 4 * self.loads + waiting + _OTHER_REGISTERS
