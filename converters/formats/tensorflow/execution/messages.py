"""TensorFlow's own protobuf classes. They are generated code, and need nothing else of its Python package."""

from __future__ import annotations

from typing import Any

from tensorflow.core.framework import attr_value_pb2, graph_pb2, node_def_pb2, op_def_pb2, types_pb2
from tensorflow.core.protobuf import config_pb2, meta_graph_pb2, saved_model_pb2

AttrValue: Any = attr_value_pb2.AttrValue
ConfigProto: Any = config_pb2.ConfigProto
DataType: Any = types_pb2.DataType
GraphDef: Any = graph_pb2.GraphDef
MetaGraphDef: Any = meta_graph_pb2.MetaGraphDef
NodeDef: Any = node_def_pb2.NodeDef
OpDef: Any = op_def_pb2.OpDef
SavedModel: Any = saved_model_pb2.SavedModel
