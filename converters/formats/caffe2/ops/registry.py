"""The registry of Caffe2's operators."""

from ....core.tables import table
from ....graph.registry import Registry

lowers = Registry(ignores=table("caffe2")["redundant_arguments"])
lowers.one_to_one(table("caffe2")["one_to_one"])
