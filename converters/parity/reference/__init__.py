"""NumPy interpreters of Caffe and Caffe2 nets: a second implementation, against which conversions are checked."""
