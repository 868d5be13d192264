"""What a GPU would refuse, wait for or round, found in the operations that a CPU rehearses."""

import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
import torch
from lightning.pytorch import Trainer
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.data import DataLoader

from cauker.generator import Shapes
from cauker.models import Mantis, MantisV2, Moment, Pyramid, load
from cauker.models.fine_tuning import fine_tune
from cauker.models.objectives.contrastive import Contrastive
from cauker.models.objectives.few_shot import FewShot
from cauker.models.objectives.masked import Masked
from cauker.models.objectives.tasks import _running_sum
from cauker.models.operations import median
from cauker.models.optimization import Optimization
from cauker.models.pretraining import Pretraining

SIZES = dict(length=64, width=32, depth=2, heads=1, head_size=16, mlp=32)
NETWORKS = {
    "mantis": partial(Mantis.seeded, 0, **SIZES),
    "mantis_v2": partial(MantisV2.seeded, 0, **SIZES),
    "moment": partial(Moment.seeded, 0, **SIZES),
    "pyramid": partial(Pyramid.seeded, 0, length=64, widths=[32, 32], streams=[32]),
}
OBJECTIVES = {"mantis": Contrastive, "mantis_v2": Contrastive, "moment": Masked, "pyramid": FewShot}
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)]

# The list in the documentation of torch.use_deterministic_algorithms, by the names that torch
# dispatches, and kthvalue, which older versions refuse. NLLLoss is refused for images only.
REFUSED = {
    *("avg_pool3d_backward", "_adaptive_avg_pool2d_backward", "_adaptive_avg_pool3d_backward"),
    *("adaptive_max_pool2d_backward", "max_unpool2d", "max_unpool3d"),
    *("fractional_max_pool2d_backward", "fractional_max_pool3d_backward"),
    *("upsample_linear1d_backward", "upsample_trilinear3d_backward"),
    *("upsample_bilinear2d_backward", "_upsample_bilinear2d_aa_backward"),
    *("upsample_bicubic2d_backward", "_upsample_bicubic2d_aa_backward"),
    *("reflection_pad1d_backward", "reflection_pad2d_backward", "reflection_pad3d_backward"),
    *("grid_sampler_2d_backward", "grid_sampler_3d_backward"),
    *("nll_loss2d_forward", "_ctc_loss_backward", "_embedding_bag_backward"),
    *("put", "histc", "bincount", "median", "nanmedian", "kthvalue", "scatter_reduce"),
    "float cumsum",
}
WAITING = {"_local_scalar_dense", "nonzero", "masked_select", "equal", "_linalg_check_errors"}

pytestmark = pytest.mark.filterwarnings("ignore:::lightning")


class Operations(TorchDispatchMode):
    """The name of each operation that is not a view."""

    def __init__(self):
        super().__init__()
        self.names, self.convolution_formats = [], set()

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        name, result = operation.overloadpacket.__name__, operation(*args, **kwargs or {})
        name = name.removesuffix("_")
        if name == "cumsum" and (result.is_floating_point() or result.is_complex()):
            name = "float cumsum"
        if name == "index" and any(getattr(i, "dtype", None) == torch.bool for i in args[1]):
            name = "masked_select"
        if name == "_fft_c2r":
            # A CPU ignores an imaginary part at DC and Nyquist, and cuFFT may not.
            assert not args[0].imag[..., [0] if args[3] % 2 else [0, -1]].any()
        if name.startswith("convolution"):
            self.convolution_formats.add((name, torch.backends.cudnn.conv.fp32_precision))
        if not operation.is_view:
            self.names.append(name)
        return result


@pytest.fixture
def rehearsing(monkeypatch):
    monkeypatch.setattr("cauker.device.REHEARSING", True)


@pytest.fixture
def deterministic(monkeypatch):
    monkeypatch.setenv("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    torch.use_deterministic_algorithms(True)
    yield
    torch.use_deterministic_algorithms(False)


def walks(*shape):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(0)).cumsum(-1)


def train(module, batches, device="cpu"):
    """The loss and the operations of each of the module's own steps."""
    losses, steps, step = [], [], module.training_step

    def recorded(batch):
        with Operations() as operations:
            losses.append(step(batch))
        steps.append(operations)

    def fast(batch):  # a dispatch mode would keep compiled code from running
        losses.append(step(batch))

    module.training_step = recorded if device == "cpu" else fast
    trainer = Trainer(max_steps=len(batches), accelerator=device, devices=1, barebones=True)
    trainer.fit(module, DataLoader(batches, batch_size=None))
    return torch.stack(losses).cpu(), steps


def best(**settings):
    """The module of experiment=best."""
    optimization = Optimization(name="muon", lr=3e-3, warmup=0.01)
    return FewShot(encoder=Pyramid.seeded(0), optimization=optimization, **settings)


def test_the_record_finds_what_a_gpu_would_refuse_or_wait_for():
    values = walks(3, 8).requires_grad_()
    with Operations() as operations:
        torch.nn.functional.interpolate(values[None], 5, mode="linear").sum().backward()
        values.median(1), values.cumsum(1), values[values > 0], values.sum().item()
    assert REFUSED & {*operations.names} == {"upsample_linear1d_backward", "median", "float cumsum"}
    assert WAITING & {*operations.names} == {"masked_select", "_local_scalar_dense"}


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("network", NETWORKS)
def test_pretraining_is_deterministic_and_never_waits(network, device, rehearsing, deterministic):
    def run():
        optimization = Optimization(name="muon", clip_norm=1.0)
        module = OBJECTIVES[network](encoder=NETWORKS[network](), optimization=optimization)
        return train(module, [walks(32, 96)] * 2, device)

    losses, steps = run()
    assert losses.isfinite().all() and torch.equal(losses, run()[0])
    for operations in steps:
        assert not (REFUSED | WAITING) & {*operations.names}


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("network", NETWORKS)
def test_embedding_and_fine_tuning_are_deterministic(network, device, rehearsing, deterministic):
    encoder, series = NETWORKS[network]().to(device), walks(4, 2, 150)
    settings = {"epochs": 1, "learning_rate": 1e-3, "batch_size": 4, "seed": 0}
    with Operations() as operations:
        encoder.embed(series.to(device), rich=True, channels="mean", batch_size=8)
        fine_tune(encoder, series.numpy(), np.arange(4) % 2, **settings)
    assert "native_batch_norm_backward" in operations.names or device == "cuda"
    assert not REFUSED & {*operations.names}


def test_a_step_of_the_best_recipe_takes_few_operations(rehearsing):
    _, steps = train(best(precision="bfloat16"), [walks(32, 64)] * 2)
    assert 0 < len(steps[1].names) <= 2000


@pytest.mark.parametrize("length", [1, 2, 7, 128])
def test_the_stand_ins_equal_torchs_median_and_cumsum(length, rehearsing):
    values = walks(5, 3, length)
    assert torch.equal(median(values), values.median(2, keepdim=True).values)
    exact = values.double().cumsum(2).float()
    torch.testing.assert_close(_running_sum(values), exact, atol=1e-9, rtol=1e-7)


def test_compiled_float32_regions_have_float32_gradients(monkeypatch):
    class Square(Pretraining):
        def loss(self, series):
            with torch.autocast("cpu", enabled=False):
                return (series @ self.encoder.head.weight).square().mean()

        def on_before_optimizer_step(self, optimizer):
            self.gradient = self.encoder.head.weight.grad.clone()

    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend="aot_eager"))
    module = Square(encoder=NETWORKS["moment"](), precision="bfloat16", compile=True)
    series, weight = walks(16, 8), module.encoder.head.weight.detach().clone()
    trainer = Trainer(max_steps=1, accelerator="cpu", barebones=True)
    trainer.fit(module, DataLoader([series], batch_size=None))
    torch.testing.assert_close(module.gradient, 2 * series.T @ series @ weight / (16 * 32))


@pytest.mark.parametrize(("precision", "expected"), [("float32", "ieee"), ("bfloat16", "tf32")])
def test_float32_training_turns_off_tf32_for_both_passes(precision, expected, rehearsing):
    module = FewShot(encoder=NETWORKS["pyramid"](), precision=precision)
    _, (operations,) = train(module, [walks(32, 64)])
    passes = ("convolution", "convolution_backward")
    assert operations.convolution_formats == {(name, expected) for name in passes}
    assert torch.backends.cudnn.conv.fp32_precision == "tf32" and torch.backends.cudnn.allow_tf32


@pytest.mark.parametrize("users", ["tf32", "ieee"])
def test_tf32_stays_off_until_the_last_thread_has_embedded(users, rehearsing, request):
    setting, encoder = torch.backends.cudnn.conv, NETWORKS["pyramid"]().eval()
    request.addfinalizer(partial(setattr, setting, "fp32_precision", setting.fp32_precision))
    setting.fp32_precision = users
    entered, leave, seen = threading.Semaphore(0), [threading.Event(), threading.Event()], []

    def pooled(batch, levels, experts, layers, poolings):
        entered.release()
        assert leave[layers[0]].wait(60)
        seen.append(setting.fp32_precision)
        return batch

    encoder.pooled = pooled
    with ThreadPoolExecutor(2) as pool:
        calls = []
        for thread in range(2):
            calls.append(
                pool.submit(encoder.embed, walks(1, 64), precision="float32", layer=thread)
            )
            assert entered.acquire(timeout=60)
        for event, call in zip(leave, calls, strict=True):  # the first in is the first out
            event.set()
            call.result()
    assert seen == ["ieee", "ieee"] and setting.fp32_precision == users


@pytest.mark.parametrize("device", DEVICES)
def test_the_shipped_encoder_embeds_as_on_the_cpus_path(device, monkeypatch):
    encoder, series = load("pretrained"), [*walks(3, 200), walks(37), walks(1001)]
    settings = {"rich": True, "pooling": ["mean", "max"], "batch_size": 8}
    expected = encoder.embed(series, precision="float32", **settings)
    monkeypatch.setattr("cauker.device.REHEARSING", True)
    for precision, error in (("float32", 1e-5), ("fast", 3e-2)):
        found = encoder.to(device).embed(series, precision=precision, **settings)
        assert (found - expected).norm() < error * expected.norm()


@pytest.mark.cuda
@pytest.mark.parametrize("compile", [False, True])
def test_the_best_recipe_learns_on_cuda(compile):
    generator, module = Shapes(length=512).cuda(), best(compile=compile, batch_size=128)

    def held_out():
        torch.manual_seed(0)
        with torch.no_grad():
            return module.cuda().loss(generator(1024, seed=1))

    before = held_out()
    losses, _ = train(module, generator(100 * 128, seed=0).split(128), "cuda")
    assert losses.isfinite().all() and held_out() < 0.99 * before


@pytest.mark.cuda
def test_a_step_of_the_best_recipe_never_makes_the_host_wait():
    module, series = best().cuda(), walks(128, 512).cuda()
    optimizers = module.configure_optimizers()
    try:
        for mode in ("default", "error"):
            torch.cuda.set_sync_debug_mode(mode)
            with module._autocast():
                loss = module.loss(series)
            loss.backward()
            for optimizer in optimizers:
                optimizer.step()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert loss.isfinite()
