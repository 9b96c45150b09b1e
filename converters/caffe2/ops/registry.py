from ...graph.registry import Registry
from ...tables import table

lowers = Registry(ignores=table("caffe2")["redundant_arguments"])
lowers.one_to_one(table("caffe2")["one_to_one"])
