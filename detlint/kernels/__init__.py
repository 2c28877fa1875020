"""Finds order-dependent atomics in CUDA and C++ sources. `scan.Scanner` is the way in."""
