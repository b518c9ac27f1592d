# Inception v3 compiled for the NPU of a Snapdragon 8 Gen 3, and checked on Qualcomm's emulator. It needs no phone.
# Install edgepipe's `qnn` extra first. inception_v3.yaml has the terms of the photos.

steps:
  export:
    inputs:
      script: inception_v3/build.py
      weights:
        url: hf://timm/inception_v3.tv_in1k@393d84cc85c467d8fbc0dc81a65c04e87a32572c/model.safetensors
        sha256: 9c452c63a67fd03a38a78c401ba12d4be0e926df63c93403de3a29f6df20fefb
    outputs: {model: model.onnx}
    run: "{{ python }} {{ inputs.script }} {{ inputs.weights }} {{ outputs.model }}"

model: {source: step://export/model, task: classification}

preprocess:
  resize: {mode: short_side, size: 341, interpolation: bicubic}
  crop: 299
  mean: 127.5
  std: 127.5

calibration:
  crops: 8
  source:
    - pypi://scikit-image==0.26.0/skimage/data/astronaut.png
    - pypi://scikit-image==0.26.0/skimage/data/hubble_deep_field.jpg
    - pypi://scikit-image==0.26.0/skimage/data/retina.jpg
    - pypi://scikit-image==0.26.0/skimage/data/camera.png
    - pypi://scikit-image==0.26.0/skimage/data/brick.png
    - pypi://scikit-image==0.26.0/skimage/data/ihc.png

evaluation:
  crops: 2  # the emulator takes seconds for each sample
  source:
    - pypi://scikit-image==0.26.0/skimage/data/chelsea.png
    - pypi://scikit-image==0.26.0/skimage/data/coffee.png
    - pypi://scikit-image==0.26.0/skimage/data/rocket.jpg
    - pypi://scikit-image==0.26.0/skimage/data/coins.png

devices:
  emulator: {url: local, target: {os: linux, abi: x86_64, soc: SM8650}}

runtimes:
  qnn: {backend: npu, precision: int8}  # or w8a16, for a model that int8 ruins

gates: {min_cosine: 0.98}
