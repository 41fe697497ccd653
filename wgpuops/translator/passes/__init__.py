"""Rewrites of the IR, between lowering and printing."""
