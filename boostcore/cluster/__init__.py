"""Training on a cluster: the transport, the workers and the recovery that Dask and Spark share."""
