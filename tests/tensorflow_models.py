"""Writes one small model in each of TensorFlow's formats. A step runs this, in TensorFlow's environment."""

from pathlib import Path

import keras
import tensorflow as tf

keras.utils.set_random_seed(0)
image, words = keras.Input((12, 16, 3), name="image"), keras.Input((5, 4), name="words")
features = keras.layers.BatchNormalization()(keras.layers.Conv2D(8, 3, activation="relu")(image))
scores = keras.layers.Dense(6, name="scores")(
    keras.layers.Dropout(0.5)(keras.layers.GlobalAveragePooling2D()(features))
)
keras.Model([image, words], [scores, *keras.layers.LSTM(7, return_state=True)(words)[1:]]).save("out/two.keras")

classifier = keras.Model(image, scores)
classifier.export("out/saved", verbose=False)
Path("out/net.tflite").write_bytes(tf.lite.TFLiteConverter.from_saved_model("out/saved").convert())

with tf.Graph().as_default() as graph:
    x = tf.compat.v1.placeholder(tf.float32, [None, 4], "tower/x")
    hidden = tf.matmul(x, tf.reshape(tf.range(12.0), [4, 3]) / 10, name="hidden")
    hidden *= tf.compat.v1.placeholder_with_default(0.5, [], "keep")
    tf.nn.softmax(hidden, name="prob"), tf.raw_ops.Lgamma(x=hidden, name="odd")
Path("out/frozen.pb").write_bytes(graph.as_graph_def().SerializeToString())
