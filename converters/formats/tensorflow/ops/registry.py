"""The registry of TensorFlow's ops. Attributes that only restate types never reach it: see `schema.Attributes`."""

from ....core.tables import table
from ....graph.registry import Registry

lowers = Registry()
lowers.one_to_one(table("tensorflow")["one_to_one"])
