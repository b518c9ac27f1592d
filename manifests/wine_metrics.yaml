# A model with no image in it: two tensors of measurements in, a wine's alcohol out. It is judged by a metric of your own.
# To see an answer:  edgepipe predict THIS_FILE step://train/unseen/0.npz

steps:
  train:  # stands for your own training
    inputs:
      script: wine_metrics/train.py
      wines:  # M. Forina and others, Wine, UCI; from the scikit-learn wheel
        url: pypi://scikit-learn==1.7.2/sklearn/datasets/data/wine_data.csv
        sha256: 10e8a802908b34f86e5da8ce962f3c806694bc98450a18f61851af59f324bede
    outputs: {model: model.onnx, seen: seen/, unseen: unseen/, labels: alcohol.csv}
    run: >-
      {{ python }} {{ inputs.script }} {{ inputs.wines }}
      {{ outputs.model }} {{ outputs.seen }} {{ outputs.unseen }} {{ outputs.labels }}

model: step://train/model

# One .npz for each sample, with an array for each input.
calibration: step://train/seen
evaluation: {source: step://train/unseen, labels: step://train/labels}

metrics: {mae: wine_metrics/score.py:mean_absolute_error}
gates: {metrics: {mae: {max: 0.55, max_rise: 0.02}}}

runtimes:
  onnxruntime: {precision: [fp32, int8]}
  mnn: {precision: [fp32, int8]}
