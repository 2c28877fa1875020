"""`confirm` on a CUDA device.

A test asks for "varies" only where thousands of unequal floats meet in shared cells. Elsewhere a racy kernel may
well repeat, so the test asks for what must hold either way.
"""

from __future__ import annotations

import json
import shutil

import pytest
from confirming import confirm_expression, confirm_here, detlint, line_of, only, write_model

from detlint.catalogue.operators import operators
from detlint.catalogue.releases import parse_release

torch = pytest.importorskip("torch")
pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")]

VOLUME = (4, 16, 32, 32, 32)
ON_GPU = {"device": "cuda", "repeats": 20}

KERNEL = '''
from torch.utils.cpp_extension import load_inline

SOURCE = """
__global__ void add_all(const float* values, float* total, int count) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count) atomicAdd(total + i % 16, values[i]);
}

torch::Tensor racy_sums(torch::Tensor values) {
    auto total = torch::zeros({16}, values.options());
    int count = values.numel();
    add_all<<<(count + 255) / 256, 256>>>(values.data_ptr<float>(), total.data_ptr<float>(), count);
    return total;
}
"""
extension = load_inline(
    "detlint_racy_sums", "torch::Tensor racy_sums(torch::Tensor values);", SOURCE, functions=["racy_sums"]
)

class Sums(nn.Module):
    def forward(self, x):
        return extension.racy_sums(x.contiguous())

def build():
    return nn.Sequential(nn.Tanh(), Sums(), nn.Linear(16, 2))
'''


def raises_by_the_table(name):
    (row,) = [row for row in operators() if row.id == name]
    return row.strict_at(parse_release(torch.__version__)) == "raises"


@pytest.mark.parametrize(
    ("expression", "row", "verdict"),
    [
        ("F.max_pool3d(x, 5, 1)", "max_pool3d", "varies"),
        ("F.max_pool3d(x, 2)", "max_pool3d", "stable"),
        ("F.avg_pool3d(x, 3, 1, 1)", "avg_pool3d", "varies"),
        ("F.avg_pool3d(x, 3, 1)", "avg_pool3d", "stable"),
        ("F.avg_pool3d(x, 2)", "avg_pool3d", "stable"),
        ("F.adaptive_avg_pool3d(x, 1)", "global_avg_pool", "stable"),
    ],
)
def test_3d_pools(tmp_path, expression, row, verdict):
    judgement = only(confirm_expression(tmp_path, VOLUME, expression, **ON_GPU), row)
    assert (judgement.verdict, judgement.evidence) == (verdict, "measured")
    assert judgement.strict_raises == raises_by_the_table(row)


@pytest.mark.parametrize(
    ("mode", "row", "verdict"), [("max", "embedding_bag_max", "varies"), ("sum", "embedding_bag", "stable")]
)
def test_embedding_bag(tmp_path, mode, row, verdict):
    model = f"nn.EmbeddingBag(16, 32, mode={mode!r})"
    judgement = only(confirm_here(write_model(tmp_path, ""), model, "20000x4:int64:16", **ON_GPU), row)
    assert (judgement.verdict, judgement.strict_raises) == (verdict, raises_by_the_table(row))


@pytest.mark.parametrize(("frames", "labels", "verdicts"), [(600, 200, {"varies", "stable"}), (30, 8, {"stable"})])
def test_ctc_loss(tmp_path, frames, labels, verdicts):
    targets = f"torch.randint(1, 4, (16, {labels}), device=x.device)"
    loss = f"F.ctc_loss(x.log_softmax(2), {targets}, [{frames}] * 16, [{labels}] * 16)"
    judgement = only(confirm_expression(tmp_path, (frames, 16, 4), loss, **ON_GPU), "ctc_loss")
    assert judgement.evidence == "measured" and judgement.verdict in verdicts
    assert judgement.measurement.phase != "forward"
    assert judgement.strict_raises == raises_by_the_table("ctc_loss")


@pytest.mark.parametrize("flags", ["default", "cudnn", "strict"])
def test_cudnn_convolution(tmp_path, flags):
    model = "nn.Sequential(nn.Conv2d(8, 16, 3), nn.ConvTranspose2d(16, 8, 3))"
    report = confirm_here(write_model(tmp_path, ""), model, "32x8x64x64", flags=flags, **ON_GPU)
    convolutions = [each for each in report.judgements if each.row == "convolution"]
    assert [(each.evidence, each.strict_raises) for each in convolutions] == [("measured", False)] * 2
    if flags != "default":
        assert not report.failed and not report.whole_model.varies


def test_a_real_kernel_with_atomic_add_is_caught_at_its_submodule(tmp_path):
    from torch.utils.cpp_extension import CUDA_HOME, is_ninja_available

    if not (CUDA_HOME and shutil.which("nvcc", path=f"{CUDA_HOME}/bin") and is_ninja_available()):
        pytest.skip("needs nvcc and ninja")
    file = write_model(tmp_path, KERNEL)
    options = ["--input", "1000000", "--device", "cuda", "--format", "json"]
    result = detlint(
        tmp_path, "confirm", "model.py:build", *options, gpu=True, TORCH_EXTENSIONS_DIR=str(tmp_path / "build")
    )
    assert result.returncode == 1, result.stderr
    (culprit,) = [op for op in json.loads(result.stdout)["ops"] if op["verdict"] == "varies"]
    assert (culprit["op"], culprit["module"], culprit["evidence"]) == ("Sums.forward", "1", "measured")
    assert culprit["line"] == line_of(file, "def forward")


def test_the_installed_torch_agrees_with_the_registry(tmp_path):
    result = detlint(tmp_path, "confirm", "--registry", "--device", "cuda", "--format", "json", gpu=True)
    assert result.returncode in (0, 1), result.stderr
    assert [row for row in json.loads(result.stdout)["rows"] if row["status"] == "disagrees"] == []
