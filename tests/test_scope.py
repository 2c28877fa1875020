"""Which findings belong to the paths that were given."""

import pytest

import detlint

ATOMIC = "__global__ void add(float* total, const float* x) { atomicAdd(total, x[threadIdx.x]); }\n"
POOL = "from torch import nn\n\n\ndef stem():\n    return nn.MaxPool3d(3, 2)\n"
FILES = {
    "setup.py": (
        "from setuptools import setup\nfrom torch.utils.cpp_extension import CUDAExtension\n\n"
        "setup(ext_modules=[CUDAExtension('fast_ops', ['csrc/used.cu']), CUDAExtension('other', ['csrc/other.cu'])])\n"
    ),
    "csrc/used.cu": ATOMIC,
    "csrc/other.cu": ATOMIC,
    "src/package/__init__.py": "",
    "src/package/ops.py": "import fast_ops\n",
    "model.py": POOL,
    "unused.py": POOL,
    "train.py": "import torch\nfrom model import stem\n\ntorch.manual_seed(0)\nprint(stem())\n",
    "sample.py": "import torch\nfrom model import stem\n\nprint(stem(), torch.rand(1))\n",
}


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("src", [("csrc/used.cu", "DET401")]),
        ("train.py", [("model.py", "DET301")]),
        ("model.py", [("model.py", "DET301")]),
        ("sample.py", [("model.py", "DET301"), ("sample.py", "DET101")]),
        ("setup.py", [("csrc/other.cu", "DET401"), ("csrc/used.cu", "DET401")]),
        ("csrc/other.cu", [("csrc/other.cu", "DET401")]),
    ],
)
def test_findings_of_a_path(tmp_path, monkeypatch, path, expected):
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)
    assert [(finding.path, finding.code) for finding in detlint.lint_paths([path])] == expected
