"""Opens the source and the target of a comparison."""

from dataclasses import replace

from ...core.errors import ModelportError
from ...core.files import close_unused
from ...core.options import Options, ReadOptions
from ...core.outline import Outline
from ...core.signature import Signature, Source, WrittenModel
from ...formats.access import open_runner, source_context
from ...formats.base import GraphTarget
from ...formats.registry import format_of
from ...formats.runner import Runner
from ...graph.outlining import outline_of
from ..tensor_ids import IN, OUT
from .model import TO_NCHW, Binding, ModelUnderTest


def open_source(source: Source, signature: Signature, options: Options) -> ModelUnderTest:
    """Opens the source in its framework."""
    bindings = {IN + spec.name: Binding(spec.tensor) for spec in signature.inputs}
    bindings |= {OUT + spec.name: Binding(spec.tensor) for spec in signature.outputs}
    runner = open_runner(source, options.reading, options.parity.reference_python)
    return ModelUnderTest(
        format_of(source), runner, bindings, signature.fixed_inputs, signature.preprocessing, outline=signature.outline
    )


def target_runner(files: Source, options: Options, source: Source | None = None) -> Runner:
    """Opens the target without the options that are for `source`. It must run without plugins, for one."""
    python, target = options.parity.reference_python, format_of(files)
    is_for_source = source is not None and format_of(source).takes_reference_python
    if python and is_for_source and not (isinstance(target, GraphTarget) and target.is_installed_in(python)):
        python = None
    return open_runner(files, options.reading.for_both_models(), python)


def open_written(
    written: WrittenModel, signature: Signature, options: Options, source: Source | None = None
) -> ModelUnderTest:
    """Opens a file that modelport has just written."""
    bindings = {
        prefix + spec.name: Binding(spec.name, TO_NCHW if spec.name in written.channels_first else None)
        for prefix, specs in ((IN, signature.inputs), (OUT, signature.outputs))
        for spec in specs
    }
    runner = target_runner(written.files, replace(options, reading=ReadOptions()), source)
    return ModelUnderTest(format_of(written.files), runner, bindings, outline=read_outline(written.files, options))


def read_outline(files: Source, options: Options) -> Outline | None:
    """Returns the graph of a target, or None if only its runtime can read it."""
    try:
        with source_context(files):
            return outline_of(format_of(files).read(files, ReadOptions(assume=options.reading.assume)))
    except ModelportError:
        return None
    finally:
        close_unused(*files.paths)
