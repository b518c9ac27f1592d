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

v1 = tf.compat.v1
v1.disable_control_flow_v2()  # Switch and Merge, as TensorFlow 1 froze them
with tf.Graph().as_default() as graph, v1.Session() as session:
    x, _ = v1.data.make_one_shot_iterator(tf.data.Dataset.from_tensors((tf.ones([1, 4]), 0))).get_next()
    training, mean = v1.placeholder(tf.bool, None, "training"), v1.Variable(tf.range(4.0), use_resource=False)

    def train():
        with tf.control_dependencies([v1.assign_sub(mean, x[0], name="AssignMovingAvg")]):
            return v1.while_loop(lambda each: each[0, 0] < 9, lambda each: each + 1, [tf.nn.dropout(x, 0.5)])

    centred = v1.cond(training, train, lambda: v1.cond(training, lambda: x * 5, lambda: x - mean))
    on, off = (v1.placeholder_with_default(value, [], name) for name, value in (("on", True), ("off", False)))
    tf.add(v1.cond(off, lambda: centred * 7, lambda: centred * 2), v1.cond(on, lambda: x, lambda: -x), "y")
    session.run(mean.initializer)
    frozen = v1.graph_util.convert_variables_to_constants(session, graph.as_graph_def(), ["y"])
Path("out/training.pb").write_bytes(frozen.SerializeToString())
