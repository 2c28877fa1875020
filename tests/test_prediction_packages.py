"""A package that only predicts hides the backward pass of its private layers, until anything could train them."""

from pathlib import Path

import pytest
from workspace import Workspace

PACKAGE = {
    "app/__init__.py": "",
    "app/depth/__init__.py": "from .predictor import Predictor\n",
    "app/depth/predictor.py": (
        "import torch\nfrom .layers import Decoder\n"
        "class Predictor:\n"
        "    def __init__(self, model: Decoder):\n        self.model = model\n"
        "    @torch.no_grad()\n    def __call__(self, image):\n        return self.model(image)\n"
    ),
    "app/depth/layers.py": (
        "import torch.nn.functional as F\nfrom torch import nn\n"
        "class Decoder(nn.Module):\n    def forward(self, x, bins):\n"
        "        x = F.interpolate(self.conv(x), scale_factor=2, mode='bilinear')\n"
        "        return x.index_add(0, bins, x)\n"
    ),
}
OPENINGS = {
    "exported": {"app/depth/__init__.py": PACKAGE["app/depth/__init__.py"] + "from .layers import Decoder\n"},
    "listed": {"app/depth/layers.py": PACKAGE["app/depth/layers.py"] + "__all__ = ['Decoder']\n"},
    "predictor not offered": {"app/depth/__init__.py": ""},
    "gradients left on": {"app/depth/predictor.py": PACKAGE["app/depth/predictor.py"].replace("no_grad", "compile")},
    "a loss inside": {"app/depth/objectives.py": "class DepthLoss:\n    pass\n"},
    "imported from outside": {"app/zoo.py": "from app.depth.layers import Decoder\n"},
    "wrapped in a model": {"app/net.py": "from app import depth\nclass Net:\n    def forward(self):\n        pass\n"},
    "used by a trainer": {"app/fit.py": "from app import depth\ndef step(x):\n    x.backward()\n"},
    "built by Hydra": {"app/run.py": "import hydra\ndef build(cfg):\n    return hydra.utils.instantiate(cfg)\n"},
    "imported by name": {
        "app/run.py": "import importlib\ndef fit(name):\n    importlib.import_module(name).build()().backward()\n"
    },
}


def codes(root: Path, changes: dict[str, str]) -> list[str]:
    return [finding["code"] for finding in Workspace(root, {"detlint.toml": "", **PACKAGE, **changes}).findings()]


def test_only_the_forward_pass_is_reported(tmp_path: Path) -> None:
    assert codes(tmp_path, {}) == ["DET308"]


def test_a_trainer_of_other_models_changes_nothing(tmp_path: Path) -> None:
    trainer = "def step(x):\n    x.backward()\n    return __import__('psutil').cpu_percent()\n"
    assert codes(tmp_path, {"app/trainer.py": trainer}) == ["DET308"]


@pytest.mark.parametrize("opening", OPENINGS)
def test_a_way_to_train_the_layers_brings_the_warning_back(opening: str, tmp_path: Path) -> None:
    assert codes(tmp_path, OPENINGS[opening]) == ["DET306", "DET308"]
