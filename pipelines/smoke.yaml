# A quick check of every stage, with no device: two small examples, each under two ways of quantizing.
manifests:
  - ../manifests/landmarks_mnn.yaml
  - ../manifests/wine_metrics.yaml

set:
  benchmark: {min_seconds: 0.05}

matrix:
  quantize.method: [auto, minmax]
