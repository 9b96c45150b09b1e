"""Caffe: reading prototxt and caffemodel files, and writing them."""
