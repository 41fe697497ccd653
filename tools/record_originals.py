"""Record the originals' outputs into reference/recordings, after a change to the catalogue.

example: python tools/record_originals.py originals
"""

import argparse

from wgpuops.crosscheck.recordings import SHIPPED, record
from wgpuops.crosscheck.trials import Originals
from wgpuops.reference.catalogue import ORIGINALS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", help="the originals, as `wgpuops originals` downloads them")
    record(ORIGINALS, Originals(parser.parse_args().folder), SHIPPED)
    print(f"recorded {sum(len(original.cases) for original in ORIGINALS)} outputs in {SHIPPED}")


if __name__ == "__main__":
    main()
