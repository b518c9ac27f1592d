# A timm model, with its own preprocessing. The first run installs PyTorch in the cache.

model:
  source: timm://resnet18.a1_in1k
  task: classification

calibration: {source: pypi://scikit-image==0.26.0/skimage/data/astronaut.png, crops: 32}  # NASA, public domain
evaluation: {source: pypi://scikit-image==0.26.0/skimage/data/coffee.png, crops: 16}  # CC0

runtimes:
  onnxruntime: {precision: [fp32, int8]}
  mnn: {precision: [fp32, int8]}
