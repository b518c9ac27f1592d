# The examples that need no device, every night:  edgepipe schedule pipelines/nightly.yaml --install
manifests:
  - ../manifests/inception_v3.yaml
  - ../manifests/landmarks_mnn.yaml
  - ../manifests/wine_metrics.yaml

set:
  benchmark: {processes: 5, warmup: 5, min_runs: 64}  # enough for a 90th percentile, and for a steady median

regression: {min_change: 0.05}

schedule:
  cron: "02:00"
  max_cache: 20GB
  webhook: ${EDGEPIPE_WEBHOOK:-}
