"""Reads Caffe2 nets and checkpoints."""
