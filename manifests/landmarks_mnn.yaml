# 98 face landmarks on MNN, with the input and the output of PFLD. To see them drawn:
#   edgepipe predict THIS_FILE step://train/unseen/0.png --only '*/int8' --draw

steps:
  train:  # stands for your own training. Its model knows only the cartoon faces that it draws, and no real ones
    inputs: {script: landmarks_mnn/train.py}
    outputs: {model: model.onnx, seen: seen/, unseen: unseen/, labels: points.csv}
    run: >-
      {{ python }} {{ inputs.script }}
      {{ outputs.model }} {{ outputs.seen }} {{ outputs.unseen }} {{ outputs.labels }}

model:
  source: step://train/model
  task: landmarks  # x and y in turn, as fractions of the input

preprocess: {mean: 123, std: 58}
calibration: step://train/seen
evaluation: {source: step://train/unseen, labels: step://train/labels}

runtimes:
  mnn: {precision: [fp32, int8]}

gates: {metrics: {nme: {max: 0.06, max_rise: 0.005}}}
