"""Other libraries: those that keep generators of their own, and registries of classes."""

from __future__ import annotations

from detlint.catalogue.apis import Api, api_of
from detlint.program.events import CHOICE
from detlint.program.machine import Call, Machine
from detlint.program.models import randomness
from detlint.program.models.registry import methods, role
from detlint.program.values import NONE, UNKNOWN, Map, Thing, Value, contents, is_none, join, reachable, text_of
from detlint.sources.versions import admits_at_least


@role("environment", "space")
def _environment(m: Machine, name: str, api: Api, call: Call) -> Value:
    created = m.thing(name, Call(call.span, []))
    created.state["seeded"] = not is_none(call.keywords.get("seed"))
    if api.role == "environment":
        created.state["spaces"] = {}
        # A vector environment is given the functions that make its parts, and takes its spaces from the first.
        for make in contents(call.first)[:1] if "Vector" in name else ():
            part = m.call(make, Call(call.span, []))
            created.attributes = {"single_" + key: space for key, space in getattr(part, "attributes", {}).items()}
    return created


def note_seeding(m: Machine, name: str, call: Call) -> None:
    """A wrapper may hide which environment is seeded, so all of them count as seeded."""
    receiver = call.node[1][1] if call.node and call.node[1][0] == "attr" else [""]
    if name == "seed" and str(receiver[-1]).endswith("_space"):
        m.notes["gym-space"] = True
    elif (name == "reset" and "seed" in call.keywords) or (name == "seed" and "env" in str(receiver[-1])):
        m.notes["gym"] = True


def attribute(m: Machine, thing: Thing, name: str) -> Value | None:
    if "spaces" not in thing.state:
        return None
    if name in ("unwrapped", "env"):
        return thing
    if not name.endswith("_space"):
        return None
    space = thing.attributes[name] = Thing(name, {}, [], thing.born)
    space.state["role"] = "space"
    return space


@methods("environment", "space")
def _environment_method(m: Machine, thing: Thing, name: str, call: Call) -> Value | None:
    if name == "seed" or (name == "reset" and (call.is_open or not is_none(call.get(0, "seed")))):
        thing.state["seeded"] = True
        m.state_changes += 1
    elif name in ("reset", "sample") and not thing.state.get("seeded") and not thing.state.get("reported"):
        kind = "gym" if name == "reset" else "gym-space"
        thing.state["reported"] = m.mode.level < CHOICE
        if kind not in m.notes and "observation" not in thing.name:
            m.emit("library-generator", kind, call.span, thing)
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


@role("registry")
def _registry(m: Machine, name: str, api: Api, call: Call) -> Value:
    registry = m.thing(name, Call(call.span, []))
    registry.state["entries"] = {}
    return registry


@methods("registry")
def _registry_method(m: Machine, registry: Thing, name: str, call: Call) -> Value | None:
    entries: dict[str, Value] = registry.state["entries"]
    if name.startswith("register"):
        decorator = Thing("registration", {}, [], m.clock)
        decorator.state["entries"] = entries
        return decorator
    if name not in ("get", "build"):
        return None
    wanted = call.first.entries.get("type") if type(call.first) is Map else call.first
    found = entries.get(text_of(wanted) or "") or join([*entries.values(), UNKNOWN])
    return found if name == "get" else m.call(found, Call(call.span, [], is_open=True))


@role("compiled", "kernel")
def _compiler(m: Machine, name: str, api: Api, call: Call) -> Value:
    return m.thing(name, call)
