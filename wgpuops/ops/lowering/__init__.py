"""Turns views into launches: the tuned kernels, and the layers beneath them that bind, window and render."""
