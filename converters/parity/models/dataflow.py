"""How a model's tensors depend on each other."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence

from ...formats.runner import Step, Trait


class Dataflow:
    """The steps of a model, indexed by the tensors that they read and write."""

    def __init__(self, steps: Sequence[Step], fixed_inputs: Iterable[str] = ()) -> None:
        self.steps = steps
        self.writers = {name: step for step in steps for name in step.outputs}
        self.readers: dict[str, list[Step]] = {}
        self.constants = set(fixed_inputs)
        """The tensors that follow from the weights and the inputs' shapes alone, as prior boxes do."""
        for step in steps:
            if step.has(Trait.IGNORES_VALUES) or (step.inputs and self.constants.issuperset(step.inputs)):
                self.constants.update(step.outputs)
            for name in step.inputs:
                self.readers.setdefault(name, []).append(step)
        self.positions = {name: position for position, step in enumerate(steps) for name in step.outputs}

    def upstream(self, tensors: Iterable[str], passes: Callable[[str], bool] = lambda _: True) -> list[Step]:
        """Returns the steps that lead to `tensors`, in order, going back only through those that `passes` accepts."""
        found: set[int] = set()
        pending = list(tensors)
        while pending:
            position = self.positions.get(pending.pop())
            if position is not None and position not in found:
                found.add(position)
                pending += filter(passes, self.steps[position].inputs)
        return [self.steps[position] for position in sorted(found)]

    def leads_to(self, earlier: str, later: str) -> bool:
        """True if `later` is computed from `earlier`."""
        start = self.positions.get(earlier, -1)
        between = self.upstream([later], lambda name: self.positions.get(name, -1) > start)
        return any(earlier in step.inputs for step in between)

    def subgraph(self, tensor: str, known: Collection[str]) -> list[Step]:
        """Returns the steps between `tensor` and the nearest known tensors before it."""
        return self.upstream([tensor], lambda name: name not in known)

    def nearest(self, tensor: str, known: Collection[str]) -> list[str]:
        """Returns the known tensors that `tensor` is directly computed from."""
        return list(
            dict.fromkeys(name for step in self.subgraph(tensor, known) for name in step.inputs if name in known)
        )

    def hiding_steps(self, output: str) -> list[Step]:
        """Returns each softmax, threshold or the like that no weighted layer follows on the way to `output`."""

        def is_in_tail(name: str) -> bool:
            return name in self.writers and not self.writers[name].has(Trait.WEIGHTED)

        tail = self.upstream(filter(is_in_tail, [output]), is_in_tail)
        return [step for step in tail if step.has(Trait.HIDES_ERRORS)]

    def hidden_by(self, output: str, known: Collection[str]) -> list[str]:
        """Returns the nearest known tensors before the `hiding_steps` of `output`."""
        read = [name for step in self.hiding_steps(output) for name in step.inputs]
        between = self.upstream([name for name in read if name not in known], lambda name: name not in known)
        read += [name for step in between for name in step.inputs]
        return list(dict.fromkeys(name for name in read if name in known))

    def after_discontinuity(self, known: Collection[str] = ()) -> set[str]:
        """Returns the tensors that have a discontinuous op between them and the nearest known ones."""
        found: set[str] = set()
        for step in self.steps:
            is_constant = self.constants.issuperset(step.outputs)
            follows_one = any(name in found and name not in known for name in step.inputs)
            if not is_constant and (follows_one or _is_discontinuous(step)):
                found.update(step.outputs)
        return found

    def uses(self, tensor: str) -> Iterator[tuple[Step, int, bool]]:
        """Yields each step that computes with the tensor, the operand's position, and whether a cast lies between."""
        pending, seen = [(tensor, False)], {tensor}
        while pending:
            name, is_cast = pending.pop()
            for step in self.readers.get(name, ()):
                if step.has(Trait.CASTS) or (step.has(Trait.MOVES) and step.inputs[0] == name):
                    pending += [(result, is_cast or step.has(Trait.CASTS)) for result in set(step.outputs) - seen]
                    seen.update(step.outputs)
                elif not step.has(Trait.IGNORES_VALUES):
                    yield step, step.inputs.index(name), is_cast


def _is_discontinuous(step: Step) -> bool:
    return step.has(Trait.DISCONTINUOUS) or (step.has(Trait.UNPOOLS) and len(step.inputs) > 1)
