"""Programs that the benchmarks start in other processes, some in the peers' environments."""
