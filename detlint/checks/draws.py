"""Which of a program's random draws can change its result, and which of those no seed covers."""

from __future__ import annotations

from detlint.catalogue.apis import name_pattern
from detlint.checks.evidence import Evidence, reaches
from detlint.program.events import CHOICE, Event
from detlint.program.values import Instance, Tensor, Thing, Value, choices, is_none, only, reachable, truth


def generator_of(draw: Event) -> str | None:
    """DataLoader seeds every generator in its workers from torch's, or from its own `generator`."""
    loader = draw.mode.loader
    if not draw.mode.in_worker or type(loader) is not Thing or draw.name == "numba":
        return draw.name
    return "torch" if is_none(loader.arguments.get("generator")) else None


def is_seeded(evidence: Evidence, draw: Event) -> bool:
    generator = generator_of(draw)
    if generator is None:
        return True
    on_gpu = draw.details.get("device") == "cuda" or (draw.details["purpose"] == "dropout" and evidence.gpu_sign)
    for seed in evidence.run.of("seed"):
        if seed.index > draw.index:
            return False
        if seed.mode.compiled != (generator == "numba"):
            continue
        matches = seed.name == generator or (seed.name == "cuda" and generator == "torch" and on_gpu)
        matches = matches or (seed.mode.in_worker and seed.name == draw.name) or generator == "numba"
        is_made = seed.mode.level < CHOICE or seed.mode.level <= draw.mode.level
        if matches and is_made and reaches(seed, draw, generator) and not seed.excludes(draw):
            return True
    return False


def _is_conditional(load: Event, draw: Event) -> bool:
    """Resuming, if there is a checkpoint: the first run still starts from the drawn weights."""
    shared = {branch.fork for branch in draw.branches()}
    return any(branch.fork not in shared and truth(branch.test) is None for branch in load.branches())


class Draws:
    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence
        run = evidence.run
        self._loads = [(load, self._parts(load.value)) for load in run.of("load")]
        self._for_seeds = {mark.event for seed in run.of("seed") for mark in only(seed.value.marks, "drawn")}
        self._lost_eval = next(
            (e for e in run.of("train-mode") if e.name == "eval" and self._parts(e.value) is None), None
        )
        self.unseeded = [draw for draw in run.of("draw") if not is_seeded(evidence, draw) and self._matters(draw)]

    @staticmethod
    def _parts(model: Value) -> set[int] | None:
        """None for a model that the analysis lost sight of."""
        if is_none(model):
            return set()
        if not all(isinstance(choice, Instance | Thing) for choice in choices(model)):
            return None
        return {id(part) for part in reachable(model)}

    def _matters(self, draw: Event) -> bool:
        if draw in self._for_seeds:
            return False
        if draw.details["purpose"] == "dropout":
            return self._lost_eval is None or self._lost_eval.index > draw.index or self.evidence.trains
        if draw.name != "torch" and name_pattern("incidental").search(self.evidence.statement_text(draw)):
            return False
        return self.replaced_by(draw, by_default=True) is None

    def replaced_by(self, draw: Event, by_default: bool) -> Event | None:
        """The load that overwrites the weights that were drawn."""
        hops = draw.hops() if self._loads else []
        builders = [hop.receiver for hop in hops if hop.code is not None and hop.code.name == "__init__"]
        is_weights = draw.details["purpose"] == "weights"
        for load, parts in self._loads:
            if (
                load.index < draw.index
                or (by_default and not load.by_default and draw.by_default)
                or load.excludes(draw)
            ):
                continue
            if self.evidence.trains and (load.details.get("is_partial") or _is_conditional(load, draw)):
                continue
            if parts is None:
                if is_weights or (builders and draw.name == "torch"):
                    return load
            elif (
                id(draw.value) in parts
                or any(id(builder) in parts for builder in builders)
                or (
                    is_weights
                    and parts
                    and type(draw.value) is not Thing
                    and (type(draw.value) is not Tensor or not builders)
                )
            ):
                return load
        return None
