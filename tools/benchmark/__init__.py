"""wgpuops beside its peers and the hardware's floors. Run `python -m tools.benchmark --help` in a checkout."""
