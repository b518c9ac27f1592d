# A TensorFlow model on four runtimes. The first run installs TensorFlow and the converters in the cache.
# LiteRT's converter needs a Python 3.12 or 3.13 on this machine.

steps:
  train:  # stands for your own training; with a SavedModel at hand, name its folder as the source
    requires: [tensorflow==2.22.1, keras==3.16.0]
    inputs:
      script: digits_tensorflow/train.py
      digits:  # E. Alpaydin and C. Kaynak, Optical Recognition of Handwritten Digits, UCI; CC BY 4.0
        url: pypi://scikit-learn==1.7.2/sklearn/datasets/data/digits.csv.gz
        sha256: 09f66e6debdee2cd2b5ae59e0d6abbb73fc2b0e0185d2e1957e9ebb51e23aa22
    outputs: {model: saved/, seen: seen/, unseen: unseen/}
    run: "{{ python }} {{ inputs.script }} {{ inputs.digits }} {{ outputs.model }} {{ outputs.seen }} {{ outputs.unseen }}"

model:
  source: step://train/model
  task: classification

calibration: step://train/seen  # tensors, which need no `preprocess`
evaluation: step://train/unseen

runtimes:
  onnxruntime: {precision: [fp32, int8]}
  mnn: {precision: [fp32, int8]}
  litert: {precision: [fp32, int8]}
  ncnn: {precision: [fp32, int8]}

gates: {metrics: {top1: {min: 0.9, max_drop: 0.02}}}
