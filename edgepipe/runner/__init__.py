"""The program that runs on a device. It needs numpy and one runtime, and nothing else of edgepipe."""
