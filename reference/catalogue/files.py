"""The five upstream files that hold the originals, each pinned to a commit."""

from typing import NamedTuple


class SourceFile(NamedTuple):
    path: str
    """Within a folder of originals."""
    language: str
    upstream: str
    """Repository, commit and path on GitHub."""
    sha256: str


METAL = SourceFile(
    "mnn/AllShader.cpp",
    "metal",
    "alibaba/MNN/c0247c6998d3635646afc9c0e7f030cd6b8545db/source/backend/metal/AllShader.cpp",
    "086e8f0e9e95ae0544734b720c3adcfac5aefd2982ecf3e5abfae41a17175b2c",
)
MATMUL = SourceFile(
    "mnn/matmul.cl",
    "opencl",
    "alibaba/MNN/d6795ad0318f8932822f61265483e905c99b6789/source/backend/opencl/execution/cl/matmul.cl",
    "33d9eddbd891d9e7ff4c97220ef61078078107443284520e24122fc9d33f7c8f",
)
BINARY = SourceFile(
    "mnn/binary_mnn_cl.cpp",
    "opencl",
    "alibaba/MNN/0769b81b58d0fe5306e01daf65307281f40a72e2/source/backend/opencl/execution/cl/binary_mnn_cl.cpp",
    "bca09aaf4e1300025e9d44922eab7ebcb6109990e37837690b6c8152eb4a12b6",
)
UNARY = SourceFile(
    "mnn/unary_subgroup_buf.cl",
    "opencl",
    "alibaba/MNN/1effb0c9e5e3ce01612ffcc02412daab68c6655d/source/backend/opencl/execution/cl/unary_subgroup_buf.cl",
    "c0ef3e1c5627b934a066bc6ddbfce9ec5f318ac5c0899e0f0b476b91da29d8a9",
)
PADDING = SourceFile(
    "ncnn/padding_pack1to8.comp",
    "glsl",
    "Tencent/ncnn/fca04980f3a58e14cfb61cf398c932e84a2fc0fd/src/layer/vulkan/shader/padding_pack1to8.comp",
    "7c3845e2fca8fcf0669ae4ca82f9af8db3484f6aa7e13110a825ea2231641f87",
)
FILES = (METAL, MATMUL, BINARY, UNARY, PADDING)
