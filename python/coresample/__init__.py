"""A sampling profiler with one true stack through Python, native and JIT code."""
