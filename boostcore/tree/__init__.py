"""Growing one tree: histograms, split search and row partitioning."""
