"""How a model's tensors depend on each other."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence

from . import ops
from .runners import Step


class Flow:
    def __init__(self, steps: Sequence[Step], pins: Iterable[str] = ()) -> None:
        self.steps = steps
        self.writers = {name: step for step in steps for name in step.outputs}
        self.readers: dict[str, list[Step]] = {}
        self.constants = set(pins)
        """The tensors that follow from the weights and the inputs' shapes alone, as prior boxes do."""
        for step in steps:
            if step.op in ops.IGNORING_VALUES or (step.inputs and self.constants.issuperset(step.inputs)):
                self.constants.update(step.outputs)
            for name in step.inputs:
                self.readers.setdefault(name, []).append(step)
        self._positions = {step: position for position, step in enumerate(steps)}

    def behind(self, tensors: Iterable[str], passes: Callable[[str], bool] = lambda _: True) -> list[Step]:
        """The steps that lead to `tensors`, in order, going back only through tensors that `passes` accepts."""
        found: set[Step] = set()
        pending = list(tensors)
        while pending:
            if (step := self.writers.get(pending.pop())) is not None and step not in found:
                found.add(step)
                pending += filter(passes, step.inputs)
        return sorted(found, key=self._positions.__getitem__)

    def leads_to(self, earlier: str, later: str) -> bool:
        return any(earlier in step.inputs for step in self.behind([later]))

    def span(self, tensor: str, known: Collection[str]) -> list[Step]:
        """The steps between `tensor` and the nearest known tensors before it."""
        return self.behind([tensor], lambda name: name not in known)

    def nearest(self, tensor: str, known: Collection[str]) -> list[str]:
        """The known tensors that `tensor` is computed from."""
        return list(dict.fromkeys(name for step in self.span(tensor, known) for name in step.inputs if name in known))

    def hiding(self, output: str) -> list[Step]:
        """Each softmax, threshold or the like that no weighted layer follows on the way to `output`."""

        def is_in_tail(name: str) -> bool:
            return name in self.writers and self.writers[name].op not in ops.WEIGHTED

        tail = self.behind(filter(is_in_tail, [output]), is_in_tail)
        return [step for step in tail if step.op in ops.HIDING]

    def hidden_by(self, output: str, known: Collection[str]) -> list[str]:
        """The known tensors that are nearest before those steps."""
        read = [name for step in self.hiding(output) for name in step.inputs]
        found = [[name] if name in known else self.nearest(name, known) for name in read]
        return list(dict.fromkeys(name for names in found for name in names))

    def maker(self, tensor: str) -> str:
        """The operator that computed its values, as opposed to moving them."""
        step = self.writers.get(tensor)
        while step is not None and step.op in ops.MOVING and step.inputs:
            step = self.writers.get(step.inputs[0])
        return step.op if step else ""

    def uses(self, tensor: str) -> Iterator[tuple[Step, int, bool]]:
        """The steps that compute with its values: each with the operand's position, and whether a cast lies between."""
        pending, seen = [(tensor, False)], {tensor}
        while pending:
            name, is_cast = pending.pop()
            for step in self.readers.get(name, ()):
                if step.op in ops.CASTS or (step.op in ops.MOVING and step.inputs[0] == name):
                    pending += [(result, is_cast or step.op in ops.CASTS) for result in set(step.outputs) - seen]
                    seen.update(step.outputs)
                elif step.op not in ops.IGNORING_VALUES:
                    yield step, step.inputs.index(name), is_cast
