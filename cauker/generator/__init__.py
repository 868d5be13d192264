"""CauKer and the generators that the paper compares it with, as batched torch modules."""

from cauker.generator import activations, kernels, means
from cauker.generator.base import SeriesGenerator
from cauker.generator.causal import CauKer
from cauker.generator.fpfn import FPFN
from cauker.generator.gpytorch_kernel import GPyTorch
from cauker.generator.graph import Graphs
from cauker.generator.kernel_synth import KernelSynth
from cauker.generator.localised import LocalisedCauKer
from cauker.generator.scm import SCM
from cauker.generator.shapes import Shapes

__all__ = [
    "FPFN",
    "SCM",
    "CauKer",
    "GPyTorch",
    "Graphs",
    "KernelSynth",
    "LocalisedCauKer",
    "SeriesGenerator",
    "Shapes",
    "activations",
    "kernels",
    "means",
]
