"""Benchmarks for asv. BOOSTCORE_QUICK_BENCHMARKS=1 reduces the size of every dataset."""
