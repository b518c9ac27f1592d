"""TFLite files, which both LiteRT and Arm NN load."""
