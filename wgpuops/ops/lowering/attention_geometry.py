"""Where everything lies in one workgroup of fused attention: the numbers that wgsl/attention is written in."""

from typing import NamedTuple

# Threads that share each query, and columns of a head that are staged at once: a vector for each of those threads.
TEAM, CHUNK = 8, 32
# What a thread needs beside its sums and its scores, by AMD's compiler.
_OTHER_REGISTERS = 72


class ScoreTile(NamedTuple):
    """The scores that each thread holds."""

    queries: int
    keys: int
    threads: int = 128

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
        return "x".join(map(str, self))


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
        vectors = tile.all_queries * (self.query_pitch + self.weight_pitch) + tile.all_keys * self.chunk_pitch
        return 16 * vectors + 4 * tile.threads * tile.queries

    @property
    def registers(self) -> int:
        return self.tile.queries * (4 * self.value_chunks + 2 * self.tile.keys) + 4 * self.loads + _OTHER_REGISTERS
