"""Import the target's module, evaluate its expression, and make the inputs."""

from __future__ import annotations

import importlib
import importlib.util
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
from torch import Tensor, nn

from detlint.errors import DetlintError
from detlint.runtime.confirm.child.places import Places
from detlint.runtime.confirm.child.tensors import SEED, Arguments, seed_everything
from detlint.runtime.confirm.job import FLOAT_TYPES, Input, ModelJob


def build(job: ModelJob, places: Places, device: str) -> tuple[nn.Module, Arguments]:
    source = job.target.module
    seed_everything()
    with places.noting_construction():
        with places.reporting(f"importing {source.name if isinstance(source, Path) else source}"):
            module = _import(source, job.root)
        with places.reporting(f"evaluating `{job.target.expression}`"):
            value = eval(job.target.expression, {"torch": torch, **vars(module)})
            if callable(value) and not isinstance(value, nn.Module):
                value = value()
    model, examples = value if isinstance(value, (tuple, list)) and len(value) == 2 else (value, None)
    if not isinstance(model, nn.Module):
        raise DetlintError(
            f"`{job.target.expression}` gives a value of type {type(value).__name__}; it must give an nn.Module, "
            "a class or factory without arguments, or a pair of a module and its example inputs"
        )
    if examples is None and not job.inputs:
        raise DetlintError("the model needs inputs: give a shape such as --input 2x3x32x32, or a (module, inputs) pair")

    with places.reporting("preparing the model and its inputs"):
        model.to(device)
        arguments = _random_inputs(job.inputs) if job.inputs else _as_arguments(examples, device)
        # Raw data needs no gradient, but a model with nothing to train can only be a part of a larger one.
        untrained = not any(parameter.requires_grad for parameter in model.parameters())

        def prepare(tensor: Tensor) -> Tensor:
            needs_gradient = tensor.requires_grad or (untrained and tensor.is_floating_point())
            return tensor.detach().to(device).requires_grad_(needs_gradient)

        return model, arguments.map(prepare)


def _import(source: Path | str, root: Path) -> ModuleType:
    # A module that parses its command line when imported must not see ours.
    sys.argv = [str(source)]
    sys.path[:0] = [str(folder) for folder in (Path.cwd(), root, root / "src") if folder.is_dir()]
    if isinstance(source, str):
        return importlib.import_module(source)

    top = _import_root(source, root)
    sys.path.insert(0, str(top))
    parts = source.relative_to(top).with_suffix("").parts
    if len(parts) > 1:
        # Last, so that the package's own `utils.py` does not shadow the project's.
        sys.path.append(str(source.parent))
        return importlib.import_module(".".join(parts).removesuffix(".__init__"))
    name = parts[0] if parts[0] not in sys.modules else f"_target_{parts[0]}"
    spec = importlib.util.spec_from_file_location(name, source)
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _import_root(file: Path, root: Path) -> Path:
    """The folder to import the file from, so that its relative imports work."""
    folder = file.parent
    if not (folder / "__init__.py").is_file() and re.search(rb"^\s*from\s+\.", file.read_bytes(), re.MULTILINE):
        return root if root in folder.parents else folder.parent
    while (folder / "__init__.py").is_file() and folder.name.isidentifier():
        folder = folder.parent
    return folder


def _random_inputs(inputs: tuple[Input, ...]) -> Arguments:
    generator = torch.Generator().manual_seed(SEED)

    def fill(spec: Input) -> Tensor:
        dtype = getattr(torch, spec.dtype)
        if spec.dtype in FLOAT_TYPES:
            return torch.randn(spec.shape, generator=generator, dtype=dtype, requires_grad=spec.needs_gradient)
        return torch.randint(spec.limit, spec.shape, generator=generator, dtype=dtype)

    return Arguments(tuple(map(fill, inputs)))


def _as_arguments(examples: Any, device: str) -> Arguments:
    """A tuple or list holds positional arguments, a mapping keyword arguments, and anything else is the only one."""

    def move(value: Any) -> Any:
        # Batches such as PyG's `Data` move their own tensors.
        return value.to(device) if hasattr(value, "to") else value

    if isinstance(examples, Mapping):
        return Arguments((), {name: move(value) for name, value in examples.items()})
    is_sequence = type(examples) in (tuple, list)
    return Arguments(tuple(map(move, examples if is_sequence else [examples])))
