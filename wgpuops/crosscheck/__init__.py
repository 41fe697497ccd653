"""Runs original kernels on their own backends, and compares them with the ops."""
