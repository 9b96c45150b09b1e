"""The registry of Caffe's layers."""

from ....core.tables import table
from ....graph.registry import Registry

lowers = Registry(ignores={"layer"})  # every node carries its LayerContext, for the lowerings that ask for it
lowers.one_to_one(table("caffe")["one_to_one"])
