"""Threads, SIMD dispatch, memory, random numbers and communication between workers."""
