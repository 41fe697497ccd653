"""Reports how many kernels of a folder translate, validate and match their originals."""
