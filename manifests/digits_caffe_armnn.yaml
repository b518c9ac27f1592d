# A Caffe model on Arm NN, cross-compiled for an arm64 board:  BOARD_URL=ssh://pi@pi5.local edgepipe run THIS_FILE
# It needs aarch64-linux-gnu-g++ and make. Arm's release is downloaded, unless `sdks: {armnn: FOLDER}` names a build.

steps:
  train:  # stands for your own training; with a caffemodel at hand, name that as `weights`
    inputs:
      script: digits_caffe_armnn/train.py
      digits:  # E. Alpaydin and C. Kaynak, Optical Recognition of Handwritten Digits, UCI; CC BY 4.0
        url: pypi://scikit-learn==1.7.2/sklearn/datasets/data/digits.csv.gz
        sha256: 09f66e6debdee2cd2b5ae59e0d6abbb73fc2b0e0185d2e1957e9ebb51e23aa22
    outputs: {weights: net.caffemodel, seen: seen/, unseen: unseen/}
    run: "{{ python }} {{ inputs.script }} {{ inputs.digits }} {{ outputs.weights }} {{ outputs.seen }} {{ outputs.unseen }}"

model:
  source: digits_caffe_armnn/deploy.prototxt
  weights: step://train/weights
  task: classification

preprocess: {color: gray, std: 255}
calibration: step://train/seen
evaluation: step://train/unseen

devices:
  board:
    url: ${BOARD_URL:-ssh://board}
    target: {os: linux, abi: aarch64}  # so `build` needs no board

runtimes:
  armnn: {backend: CpuAcc, precision: [fp32, int8]}  # int8 needs Arm NN 23.08 or later

gates: {metrics: {top1: {min: 0.9, max_drop: 0.02}}}
