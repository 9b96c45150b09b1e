"""Caffe's message classes, by name."""

from pathlib import Path

from ....core.protobuf.schemas import load_schema

MESSAGES = load_schema(Path(__file__).with_name("caffe.binpb"))
