"""Calls of the project's own functions and classes, and the choice between those and the models of other code."""

from __future__ import annotations

from typing import Any

from detlint.catalogue.apis import name_pattern
from detlint.program import models
from detlint.program.branching import MOST_ROUNDS
from detlint.program.classes import bind, defaults_of, find_member, is_module_class
from detlint.program.definitions import as_annotated
from detlint.program.events import CHOICE, Hop
from detlint.program.imports import module_attribute
from detlint.program.machine import NEXT, Call, Machine
from detlint.program.models import layers, options, randomness
from detlint.program.models.unknown import opaque
from detlint.program.scopes import Frame
from detlint.program.values import (
    NONE,
    ORDER,
    UNKNOWN,
    Class,
    Const,
    Either,
    External,
    Function,
    Instance,
    Map,
    Member,
    Option,
    Partial,
    Seq,
    Site,
    Tensor,
    Thing,
    Unknown,
    Value,
    choices,
    deep_marks,
    is_none,
    join,
    only,
)

MOST_DEPTH = 3000
# How often one function is followed with different arguments: more often, the shorter it is.
_FEWEST_CALLS, _LINES_PER_FUNCTION = 8, 1200
# Objects that stand for each other, such as containers that hold themselves, can form a cycle without any function.
_MOST_INDIRECTIONS = 16
_SMALL_HELPER = 14
_TRACKED = (*ORDER, "kernel", "entropy", "secret")
_COMMON_METHODS = {
    *(name for kind in (list, dict, str, set) for name in dir(kind)),
    *("to", "cuda", "cpu", "eval", "item", "view", "size", "mean", "sum", "max", "min", "write", "read", "close"),
    *("save", "load", "step", "info", "log", "apply", "forward", "state_dict", "load_state_dict", "reset", "backward"),
}


def call(m: Machine, function: Value, arguments: Call) -> Value:
    if type(function) is External:
        return models.call_external(m, function.name, arguments)
    if m.frame.indirections > _MOST_INDIRECTIONS:
        return UNKNOWN
    frame = m.frame
    frame.indirections += 1
    result = _dispatch(m, function, arguments)
    frame.indirections -= 1
    return result


def _dispatch(m: Machine, function: Value, arguments: Call) -> Value:
    if type(function) is Member:
        return _call_member(m, function, arguments)
    if type(function) is Partial:
        merged = arguments.with_arguments([*function.positional, *arguments.positional])
        merged.keywords = {**function.keywords, **arguments.keywords}
        return call(m, function.function, merged)
    if type(function) is Function:
        if "command" in function.traits:
            return options.run_command(m, function, arguments, call_function)
        return call_function(m, function, arguments)
    if type(function) is Class:
        return _instantiate(m, function, arguments)
    if type(function) is Instance:
        return _call_instance(m, function, arguments)
    if type(function) is Thing:
        return models.call_method(m, function, "__call__", arguments)
    if type(function) is Either:
        with m.perhaps():
            return join([call(m, choice, arguments) for choice in function.choices if type(choice) is not Const])
    name = arguments.node[1][-1] if arguments.node and arguments.node[1][0] == "name" else ""
    return opaque(m, name, arguments, function)


def call_function(m: Machine, function: Function, arguments: Call) -> Value:
    code = function.code
    if m.codebase.seed_functions and randomness.is_configured(m, f"{function.frame.module.name}.{code.name}"):
        randomness.seed_everything(m, code.name, arguments)
    if not _follows(m, function, arguments):
        return opaque(m, code.name, arguments, UNKNOWN, calls_back=False)
    is_kept = arguments.node is not None and (arguments.node is m.stored or arguments.node is m.dropped)
    if is_kept and not m.is_library and code.node[6]:
        # A generator's body runs when it is iterated.
        waiting = Thing("generator", {}, [], m.clock)
        waiting.state["body"] = lambda span: call_function(
            m, function, Call(span, arguments.positional, arguments.keywords, arguments.is_open)
        )
        return waiting
    mode = m.mode
    receiver = arguments.positional[0] if function.owner and arguments.positional else None
    setting = (mode.level >= CHOICE, mode.no_grad, mode.in_worker, mode.process.number, mode.silent)
    key = (function, setting, mode.math_attention, mode.order, mode.loader, *map(_summary, arguments.values))
    key += (mode.in_unknown_iterable, arguments.from_batch, *arguments.keywords)
    if key in m.summaries:
        return m.summaries[key][0]
    counts = m.call_counts.setdefault(code, {})
    counts[setting] = counts.get(setting, 0) + 1
    if counts[setting] > max(_FEWEST_CALLS, _LINES_PER_FUNCTION // (code.size + 4)):
        return _reuse_latest(m, function, receiver)
    if m.active.get(code, 0) >= 3 or m.depth > MOST_DEPTH:
        return UNKNOWN
    changes = m.state_changes
    result = _run(m, function, arguments, receiver)
    m.latest_results[code] = (result, receiver)
    if m.state_changes == changes:
        # The arguments are kept, so that their identities are not used again.
        m.summaries[key] = (result, arguments)
    return result


def _run(m: Machine, function: Function, arguments: Call, receiver: Value | None) -> Value:
    code, caller, mode = function.code, m.frame, m.mode
    node = code.node
    outer = function.frame
    frame = Frame(outer.module, (outer.outer or outer) if outer.defines else outer, m.tick())
    frame.function, frame.receiver, frame.statement = function, receiver, node[1]
    frame.names = _bind(m, function, arguments)
    if m.active.get(code):
        # Loops that are unrolled at each level of a recursion would multiply.
        frame.unrolled = MOST_ROUNDS
    if node[6]:
        frame.yields = m.sequence([])
    if not mode.silent:
        m.run.reached.add((code.facts.path, code.first))
    name = f"{function.owner.name}.{code.name}" if function.owner else code.name
    stack = m.stack
    m.stack = Hop(stack, caller.module.facts.path, arguments.span, caller.statement, f"calls {name}", code, receiver)
    if function.traits:
        traits = function.traits
        m.mode = mode._replace(
            no_grad=traits.get("no_grad", mode.no_grad), compiled=mode.compiled or "compiled" in traits
        )
    m.frame = frame
    m.depth += 1
    m.run.size += code.size
    m.active[code] = m.active.get(code, 0) + 1
    if m.execute(node[5]) == NEXT:
        frame.returns.append(NONE)
    m.active[code] -= 1
    m.depth -= 1
    m.frame, m.stack = caller, stack
    # `torch.set_grad_enabled(False)` outlives the function that calls it.
    if m.mode is not mode:
        m.mode = mode if function.traits else mode._replace(no_grad=m.mode.no_grad)
    if frame.yields is not None:
        return frame.yields
    returns = frame.returns
    if frame.other_returns and len(returns) == 1 and type(known := returns[0]) is Const and known.option is None:
        return Const(known.value, known.marks, Option(code.name, None, is_switch=False), known.is_path)
    return join(returns or frame.other_returns)


def _bind(m: Machine, function: Function, arguments: Call) -> dict[str, Value]:
    names: dict[str, Value] = {}
    positional, keywords = arguments.positional, dict(arguments.keywords)
    taken = 0
    for name, kind, default, annotation, span in function.code.node[3]:
        value: Value
        if kind == "*":
            value, taken = m.sequence(positional[taken:], not arguments.is_open, kind="tuple"), len(positional)
        elif kind == "**":
            value = Map(keywords, m.clock)
            if arguments.is_open:
                value.rest.append((UNKNOWN, Tensor(grad=False) if arguments.from_batch else UNKNOWN))
        elif name in keywords:
            value = keywords.pop(name)
        elif kind == "positional" and taken < len(positional):
            value, taken = positional[taken], taken + 1
        elif arguments.from_batch and default in (None, ["const", None]):
            value = Tensor(grad=False) if default is None else join((NONE, Tensor(grad=False)))
        elif default is None or arguments.is_open:
            value = UNKNOWN
        else:
            value = options.default_of(defaults_of(m, function).get(name, UNKNOWN))
            if "seed" in name.lower() and type(value) is Const and value.option is None:
                value = options.as_option(value, name, Site(function.code.facts.path, *span))
        if (
            m.is_library
            and type(value) in (Unknown, Tensor, Member, Either)
            and name_pattern("raw_tensors").search(name)
        ):
            value = Tensor(value.marks, grad=False)
        names[name] = as_annotated(m, value, annotation) if annotation and type(value) is Unknown else value
    return names


def _summary(value: Value) -> Any:
    """What a function's behaviour may depend on."""
    if type(value) is Const:
        return (value.value, type(value.value), value.option, value.marks)
    if type(value) is Unknown:
        return (value.kind, value.hint, value.marks)
    if type(value) is Tensor:
        return (value.integer, value.grad, value.rank, value.device, value.traits, value.marks)
    if isinstance(value, Instance | Thing):
        return (value, value.training, len(value.attributes))
    if type(value) is External:
        return value.name
    if type(value) is Member:
        return (value.name, value.marks)
    if type(value) is Seq:
        is_plain = value.kind == "tuple" and len(value.items) < 8 and all(type(item) is not Seq for item in value.items)
        return (value.exact, *map(_summary, value.items)) if is_plain else (value, len(value.items), value.marks)
    return value


def _reuse_latest(m: Machine, function: Function, receiver: Value | None) -> Value:
    result, earlier = m.latest_results.get(function.code, (UNKNOWN, None))
    if function.code.name == "__init__" and type(receiver) is Instance and type(earlier) is Instance:
        for name, value in earlier.attributes.items():
            receiver.attributes.setdefault(name, UNKNOWN if type(value) is Const else value)
        receiver.base = receiver.base or earlier.base
    if type(result) is Tensor:
        return Tensor()
    return result if all(isinstance(each, Instance | Thing | Function) for each in choices(result)) else UNKNOWN


def _follows(m: Machine, function: Function, arguments: Call) -> bool:
    code = function.code
    if "kernel" in function.traits:
        return m.is_library and (code.facts.path, code.first) in m.wanted
    if m.follows_everything or (code.facts.path, code.first) in m.wanted:
        return True
    if m.depth > 5:
        return False
    if code.item is None or only(deep_marks(arguments.values, 1), *_TRACKED):
        return True
    if any(type(value) is Thing and value.events for value in arguments.values):
        return True
    is_helper = function.owner is None and code.size <= _SMALL_HELPER and m.depth < 3
    return is_helper and all(type(value) in (Const, Seq) for value in arguments.values)


def _instantiate(m: Machine, of: Class, arguments: Call) -> Value:
    instance = Instance(of, m.clock)
    if "torch.autograd.Function" in of.externals or any(name.endswith("Enum") for name in of.externals):
        return instance if "torch.autograd.Function" in of.externals else UNKNOWN
    initialiser = find_member(m, of, "__init__")
    if initialiser is not None:
        call(m, bind(initialiser, instance), arguments)
    elif any(owner.fields for owner in of.order) and not is_module_class(of):
        options.fill_fields(m, instance, arguments)
    else:
        layers.initialise_base(m, instance, arguments)
    return instance


def _call_instance(m: Machine, instance: Instance, arguments: Call) -> Value:
    for name in ("__call__", "forward"):
        if method := instance.attributes.get(name) or find_member(m, instance.of, name):
            if name == "forward":
                m.emit("forward", instance.of.name, arguments.span, instance)
                layers.mark_used(m, arguments)
            result = call(m, bind(method, instance), arguments)
            return (
                Tensor(result.marks) if name == "forward" and (type(result) is Unknown or is_none(result)) else result
            )
    return call(m, instance.base, arguments) if instance.base else opaque(m, "", arguments, instance)


def _call_member(m: Machine, member: Member, arguments: Call) -> Value:
    owner, name = member.owner, member.name
    if type(owner) is Class and name == "apply" and (forward := find_member(m, owner, "forward")):
        call(m, forward, arguments.with_arguments([Thing("context", {}, [], m.clock), *arguments.positional]))
        return Tensor()
    if type(owner) is Unknown and owner.kind is None and not m.is_library and name not in _COMMON_METHODS:
        if (result := _call_by_name(m, name, arguments)) is not None:
            return result
    return models.call_method(m, owner, name, arguments)


def _call_by_name(m: Machine, name: str, arguments: Call) -> Value | None:
    """For a receiver that was lost: if few of the program's classes have such a method, it is one of those."""
    index: dict[str, list[tuple[str, str]]] = m.notes.setdefault("methods", {})
    indexed: set[str] = m.notes.setdefault("indexed", set())
    if len(indexed) != len(m.run.files):
        for path in sorted(m.run.files - indexed):
            for item in m.modules.get(path, m.modules.get("__main__", m.frame.module)).facts.outline.items:
                for member in item.members:
                    if member.kind == "def":
                        index.setdefault(member.names[0], []).append((path, item.names[0]))
        indexed |= m.run.files
    owners = index.get(name, [])
    if not 0 < len(owners) <= 3 or (name == "train" and len(arguments.values) < 2 and not _names_a_runner(arguments)):
        return None
    results = []
    seeds = name_pattern("seeding").search(name)
    # A guess is enough to excuse a program, but not to accuse it.
    with m.under(level=m.mode.level if seeds or _names_a_runner(arguments) else CHOICE, region=m.tick()):
        for path, class_name in owners:
            of = module_attribute(m, m.modules.get(path) or m.modules["__main__"], class_name)
            if type(of) is Class:
                if ("sample", of) not in m.notes:
                    m.notes["sample", of] = UNKNOWN
                    m.notes["sample", of] = _instantiate(m, of, Call(arguments.span, [], is_open=True))
                if type(sample := m.notes["sample", of]) is Instance:
                    results.append(call(m, bind(find_member(m, of, name) or UNKNOWN, sample), arguments))
    return join([*results, UNKNOWN]) if results and _names_a_runner(arguments) else None


def _names_a_runner(arguments: Call) -> bool:
    function = arguments.node[1] if arguments.node else None
    receiver = function[1][-1] if function and function[0] == "attr" and function[1][0] in ("name", "attr") else ""
    return name_pattern("runner").search(receiver) is not None
