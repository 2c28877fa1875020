"""Libraries that keep generators of their own."""

from __future__ import annotations

from detlint.catalogue.apis import Api, api_of
from detlint.program.events import CHOICE
from detlint.program.machine import Call, Machine
from detlint.program.models import randomness
from detlint.program.models.registry import methods, role
from detlint.program.values import NONE, UNKNOWN, Thing, Value, is_none, reachable
from detlint.sources.versions import admits_at_least


@role("environment", "space")
def _environment(m: Machine, name: str, api: Api, call: Call) -> Value:
    created = m.thing(name, Call(call.span, []))
    created.state["seeded"] = not is_none(call.keywords.get("seed"))
    if api.role == "environment":
        created.state["spaces"] = {}
    return created


def attribute(m: Machine, thing: Thing, name: str) -> Value | None:
    if "spaces" not in thing.state:
        return None
    if name in ("unwrapped", "env"):
        return thing
    if not name.endswith("_space"):
        return None
    space = thing.attributes[name] = Thing(thing.name, {}, [], thing.born)
    space.state["role"] = "space"
    return space


@methods("environment", "space")
def _environment_method(m: Machine, thing: Thing, name: str, call: Call) -> Value | None:
    if name == "seed" or (name == "reset" and (call.is_open or not is_none(call.get(0, "seed")))):
        thing.state["seeded"] = True
        m.state_changes += 1
    elif name in ("reset", "sample") and not thing.state.get("seeded") and not thing.state.get("reported"):
        thing.state["reported"] = m.mode.level < CHOICE
        m.emit("library-generator", "gym" if name == "reset" else "gym-space", call.span, thing)
    return UNKNOWN


@role("agent")
def _agent(m: Machine, name: str, api: Api, call: Call) -> Value:
    value = call.keywords.get("seed", UNKNOWN if call.is_open else NONE)
    agent = m.thing(name, Call(call.span, []))
    if is_none(value):
        m.emit("library-generator", "agent", call.span, agent, api=name)
    else:
        randomness.seed(m, api.row["generators"], name, value, call.span)
    return agent


@role("pipeline")
def _pipeline(m: Machine, name: str, api: Api, call: Call) -> Value:
    pipeline = m.thing(name, call)
    row = api.row
    steps = [
        part.name for part in reachable(pipeline)[1:] if type(part) is Thing and part.name.startswith(row["library"])
    ]
    names = [step.rpartition(".")[2] for step in steps if api_of(step) is None]
    if "random_steps" in row:
        is_random = any(step.startswith(row["random_steps"]) for step in names)
    else:
        is_random = any(step not in row["fixed_steps"] for step in names)
    specifier = m.codebase.project.requirements.get(row["library"], "") if "since" in row else ""
    if is_random and specifier and not admits_at_least(specifier, row["since"]):
        pipeline.state["draws"] = row["before"]
    elif is_random and is_none(call.keywords.get("seed")) and not call.is_open:
        m.emit("library-generator", row["library"], call.span, pipeline, api=name, remedy=row["remedy"])
    for part in reachable(pipeline)[1:]:
        if type(part) is Thing:
            # The outer pipeline hands its generator to those inside it.
            part.state["seeded"] = True
    return pipeline


@methods("pipeline")
def _pipeline_method(m: Machine, pipeline: Thing, name: str, call: Call) -> Value | None:
    api = api_of(pipeline.name)
    if api is not None and name in api.row["seeders"]:
        pipeline.state["seeded"] = True
        return pipeline
    if name == "__call__":
        for generator in pipeline.state.get("draws", ()):
            randomness.draw(m, generator, pipeline.name, call.span)
        loader = m.mode.loader
        if m.mode.in_worker and type(loader) is Thing and loader.name.startswith("monai.") and "monai" in pipeline.name:
            pipeline.state["seeded"] = True
    return None


@role("study")
def _study(m: Machine, name: str, api: Api, call: Call) -> Value:
    sampler = call.keywords.get("sampler", UNKNOWN if call.is_open else NONE)
    is_unseeded = is_none(sampler) or (
        type(sampler) is Thing
        and sampler.name.startswith("optuna.")
        and sampler.name.rpartition(".")[2] not in api.row["repeatable"]
        and not sampler.is_open
        and is_none(
            sampler.arguments.get("seed", sampler.parts[0] if "Random" in sampler.name and sampler.parts else NONE)
        )
    )
    study = m.thing(name, Call(call.span, []))
    if is_unseeded:
        m.emit("library-generator", "optuna", call.span, study, api=name)
    return study


@role("augmenter")
def _augmenter(m: Machine, name: str, api: Api, call: Call) -> Value:
    augmenter = m.thing(name, call)
    if all(is_none(call.keywords.get(key)) for key in api.row["unless"]) and not call.is_open:
        augmenter.state["built"] = m.emit("augmenter", name, call.span, augmenter)
    else:
        for part in reachable(augmenter):
            if type(part) is Thing:
                part.state["seeded"] = True
    return augmenter


@role("compiled", "kernel")
def _compiler(m: Machine, name: str, api: Api, call: Call) -> Value:
    return m.thing(name, call)
