"""The ops of the IR, a module for each family. `engine.ops` lowers them in modules named alike.

An op's docstring reads "inputs -> outputs", and brackets mark the optional inputs.
"""

from paddlish.graph.ops.asserts import Within
from paddlish.graph.ops.batch_norm import BatchNorm
from paddlish.graph.ops.bmm import Blend, CircularConvolution, Cosine, Dots, Outer
from paddlish.graph.ops.conv.conv2d import Convolve, ConvolveMax, Side
from paddlish.graph.ops.conv.im2col import Unfolded
from paddlish.graph.ops.conv.pool2d import Axis, TransposeEach, Window, WindowMax, WindowSum
from paddlish.graph.ops.data_parallel import Place
from paddlish.graph.ops.effects import Keep, Objective, Total, Watch
from paddlish.graph.ops.elementwise import AsReal, Binary, Dropout, RowSum, Unary
from paddlish.graph.ops.gather_scatter import Bag, BagScale, Gather, GatherOutside, Pooling
from paddlish.graph.ops.labels import Densify, DrawColumn, Equals
from paddlish.graph.ops.matmul import MatMul
from paddlish.graph.ops.ragged import Arrange, Distinct, Sparse
from paddlish.graph.ops.sampled_softmax import DrawNoise, Score
from paddlish.graph.ops.selected_columns import Selected, SpanMisses, SpanRows, SpanTopIds
from paddlish.graph.ops.sequence.beam_search import Extend, Found, Paths
from paddlish.graph.ops.sequence.crf import CrfCost, CrfPath
from paddlish.graph.ops.sequence.ctc import CtcCost
from paddlish.graph.ops.sequence.metrics import ChunkCounts, Differs, EditErrors
from paddlish.graph.ops.sequence.ranking import LambdaRank
from paddlish.graph.ops.sequence.recurrence import (
    Carried,
    Carry,
    GruGates,
    GruOutput,
    LstmCell,
    LstmStep,
    Recall,
)
from paddlish.graph.ops.sequence.segment_max import MaxPool, ProjectMax
from paddlish.graph.ops.softmax import ClipNorm, CrossEntropy, Misses, Softmax, SpanSoftmax, TopIds
from paddlish.graph.ops.sources import Batch, Constant, Feed, TableRows, Weight
from paddlish.graph.ops.strided_copy import Join, Move, Steps
from paddlish.graph.ops.views import Columns, Concat, Detach, Reshape, Transpose

__all__ = [
    "Arrange",
    "AsReal",
    "Axis",
    "Bag",
    "BagScale",
    "Batch",
    "BatchNorm",
    "Binary",
    "Blend",
    "Carried",
    "Carry",
    "ChunkCounts",
    "CircularConvolution",
    "ClipNorm",
    "Columns",
    "Concat",
    "Constant",
    "Convolve",
    "ConvolveMax",
    "Cosine",
    "CrfCost",
    "CrfPath",
    "CrossEntropy",
    "CtcCost",
    "Densify",
    "Detach",
    "Differs",
    "Distinct",
    "Dots",
    "DrawColumn",
    "DrawNoise",
    "Dropout",
    "EditErrors",
    "Equals",
    "Extend",
    "Feed",
    "Found",
    "Gather",
    "GatherOutside",
    "GruGates",
    "GruOutput",
    "Join",
    "Keep",
    "LambdaRank",
    "LstmCell",
    "LstmStep",
    "MatMul",
    "MaxPool",
    "Misses",
    "Move",
    "Objective",
    "Outer",
    "Paths",
    "Place",
    "Pooling",
    "ProjectMax",
    "Recall",
    "Reshape",
    "RowSum",
    "Score",
    "Selected",
    "Side",
    "Softmax",
    "SpanMisses",
    "SpanRows",
    "SpanSoftmax",
    "SpanTopIds",
    "Sparse",
    "Steps",
    "TableRows",
    "TopIds",
    "Total",
    "Transpose",
    "TransposeEach",
    "Unary",
    "Unfolded",
    "Watch",
    "Weight",
    "Window",
    "WindowMax",
    "WindowSum",
    "Within",
]
