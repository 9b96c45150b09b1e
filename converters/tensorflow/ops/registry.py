from ...graph.registry import Registry
from ...tables import table

lowers = Registry(ignores=table("tensorflow")["redundant_attributes"])
lowers.one_to_one(table("tensorflow")["one_to_one"])
