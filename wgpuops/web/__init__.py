"""Exports a function as a static site that replays its plan on WebGPU."""

from wgpuops.web.displays import Image, Numbers, Scores, Slider
from wgpuops.web.exporting import export

__all__ = ["Image", "Numbers", "Scores", "Slider", "export"]
