# The example with enough runs for a 90th percentile, and more processes for a truer interval.
extends: ../manifests/inception_v3.yaml
name: inception_v3_nightly
benchmark: {processes: 5, warmup: 5, min_runs: 64}
