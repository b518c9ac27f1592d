# A quick check of every stage, with no device: the digits example on this machine, under two ways of quantizing.
manifests: [../manifests/digits_caffe_armnn.yaml]

set:
  name: digits
  devices: ~  # the default: this machine
  runtimes: [onnxruntime, mnn]
  runtimes.onnxruntime.precision: [fp32, int8]
  runtimes.mnn.precision: [fp32, int8]
  benchmark: {min_seconds: 0.05}

matrix:
  quantize.method: [minmax, percentile]
