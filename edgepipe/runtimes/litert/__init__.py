"""Google's LiteRT, once TensorFlow Lite."""
