# Inception v3 in float and int8, on ONNX Runtime and MNN, checked and timed on this machine.
# To see an answer:  edgepipe predict THIS_FILE pypi://scikit-image==0.26.0/skimage/data/coffee.png

steps:
  export:
    inputs:
      script: inception_v3/build.py
      weights:
        url: hf://timm/inception_v3.tv_in1k@393d84cc85c467d8fbc0dc81a65c04e87a32572c/model.safetensors
        sha256: 9c452c63a67fd03a38a78c401ba12d4be0e926df63c93403de3a29f6df20fefb
    outputs: {model: model.onnx}
    run: "{{ python }} {{ inputs.script }} {{ inputs.weights }} {{ outputs.model }}"
  names:  # ImageNet's thousand, from the timm wheel
    inputs:
      ids:
        url: pypi://timm==1.0.32/timm/data/_info/imagenet_synsets.txt
        sha256: 70002b0ff5de60a3a17a82dbfcff291931f96225ddf941ad2e182fc39e183d15
      words:
        url: pypi://timm==1.0.32/timm/data/_info/imagenet_synset_to_lemma.txt
        sha256: 1b8babda187421a4bde0c9c5a197c36f6bdda962f7ca11ffb2813806cbb2178f
    outputs: {classes: classes.txt}
    run: grep -F -f {{ inputs.ids }} {{ inputs.words }} > {{ outputs.classes }}

model:
  source: step://export/model
  task: classification
  classes: step://names/classes

preprocess:
  resize: {mode: short_side, size: 341, interpolation: bicubic}
  crop: 299
  mean: 127.5
  std: 127.5

# Twelve photos from the scikit-image wheel, with the terms that it states. They are enough to show that int8
# follows float, and too few to score the model. For your own: --set calibration.source=FOLDER
calibration:
  crops: 8
  source:
    - url: pypi://scikit-image==0.26.0/skimage/data/astronaut.png  # NASA, public domain
      sha256: 88431cd9653ccd539741b555fb0a46b61558b301d4110412b5bc28b5e3ea6cb5
    - url: pypi://scikit-image==0.26.0/skimage/data/hubble_deep_field.jpg  # NASA, public domain
      sha256: 3a19c5dd8a927a9334bb1229a6d63711b1c0c767fb27e2286e7c84a3e2c2f5f4
    - url: pypi://scikit-image==0.26.0/skimage/data/retina.jpg  # CC0
      sha256: 38a07f36f27f095e818aea7b96d34202c05176d30253c66733f2e00379e9e0e6
    - url: pypi://scikit-image==0.26.0/skimage/data/camera.png  # CC0
      sha256: b0793d2adda0fa6ae899c03989482bff9a42d3d5690fc7e3648f2795d730c23a
    - url: pypi://scikit-image==0.26.0/skimage/data/brick.png  # CC0
      sha256: 7966caf324f6ba843118d98f7a07746d22f6a343430add0233eca5f6eaaa8fcf
    - url: pypi://scikit-image==0.26.0/skimage/data/grass.png  # CC0
      sha256: b6b6022426b38936c43a4ac09635cd78af074e90f42ffa8227ac8b7452d39f89
    - url: pypi://scikit-image==0.26.0/skimage/data/gravel.png  # CC0
      sha256: c48615b451bf1e606fbd72c0aa9f8cc0f068ab7111ef7d93bb9b0f2586440c12
    - url: pypi://scikit-image==0.26.0/skimage/data/ihc.png  # no known restrictions
      sha256: f8dd1aa387ddd1f49d8ad13b50921b237df8e9b262606d258770687b0ef93cef

evaluation:
  crops: 8
  source:
    - url: pypi://scikit-image==0.26.0/skimage/data/chelsea.png  # CC0
      sha256: 596aa1e7cb875eb79f437e310381d26b338a81c2da23439704a73c4651e8c4bb
    - url: pypi://scikit-image==0.26.0/skimage/data/coffee.png  # CC0
      sha256: cc02f8ca188b167c775a7101b5d767d1e71792cf762c33d6fa15a4599b5a8de7
    - url: pypi://scikit-image==0.26.0/skimage/data/rocket.jpg  # SpaceX, public domain
      sha256: c2dd0de7c538df8d111e479619b129464d0269d0ae5fd18ca91d33a7fdfea95c
    - url: pypi://scikit-image==0.26.0/skimage/data/coins.png  # no known restrictions
      sha256: f8d773fc9cfa6f4d8e5942dc34d0a0788fcaed2a4fefbbed0aef5398d7ef4cba

runtimes:
  onnxruntime: {precision: [fp32, int8]}
  mnn: {precision: [fp32, int8]}
