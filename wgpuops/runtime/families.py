"""What each maker's GPUs allow a shader, which no API reports. docs/devices.md gives the source of each figure."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from wgpuops.runtime.capabilities import Capabilities


class Family(NamedTuple):
    name: str
    vendor_id: int | None
    # Metal and OpenGL may report no vendor id, so these are looked for in the device's name too.
    words: tuple[str, ...]
    # The rest become the fields of Capabilities that have the same names.
    registers: int = Capabilities.registers
    heavy_invocations: int = Capabilities.heavy_invocations
    fixed_subgroups: bool = False
    byte_products: bool = False


FAMILIES = (
    Family(
        "NVIDIA",
        0x10DE,
        ("nvidia", "geforce"),
        registers=255,
        heavy_invocations=1024,
        fixed_subgroups=True,
        byte_products=True,
    ),
    # A thread may have 256 registers, but past 128 a GCN unit holds one wave, and nothing hides its loads.
    Family("AMD", 0x1002, ("amd", "radeon"), registers=128, byte_products=True),
    # 128 registers is the limit, at which a workgroup may still have 384 threads.
    Family("Apple", 0x106B, ("apple",), registers=128, fixed_subgroups=True),
    # 128 registers at the narrowest subgroup size, some of which hold the thread's own inputs.
    Family("Intel", 0x8086, ("intel",), registers=104, byte_products=True),
    Family("Arm", 0x13B5, ("mali", "immortalis"), registers=64),
)
# A CPU spills to its cache at little cost.
SOFTWARE = Family("software", None, (), registers=255, heavy_invocations=1024, fixed_subgroups=True, byte_products=True)
UNKNOWN = Family("unknown", None, ())


def family_of(info: Mapping[str, Any]) -> Family:
    """From an adapter's description of itself."""
    if info["adapter_type"] == "CPU":
        return SOFTWARE
    name = info["device"].lower()
    by_id = (family for family in FAMILIES if family.vendor_id == info["vendor_id"])
    by_name = (family for family in FAMILIES if any(word in name for word in family.words))
    # A virtual Mac calls its GPU Apple's, whatever the host has.
    return UNKNOWN if "paravirtual" in name else next(by_id, None) or next(by_name, UNKNOWN)
