"""Running a graph on a Dask cluster."""
