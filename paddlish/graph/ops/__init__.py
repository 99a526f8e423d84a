"""The ops of the IR, a module for each family. `engine.ops` lowers them in modules named alike.

An op's docstring says what its outputs are.
"""

from paddlish.graph.ops.asserts import AssertInRange
from paddlish.graph.ops.batch_norm import BatchNorm
from paddlish.graph.ops.bmm import (
    BatchedMatVec,
    BatchedOuter,
    BatchedVecMat,
    CircularConvolution,
    CosineSimilarity,
)
from paddlish.graph.ops.conv.conv2d import Conv2d, Conv2dMaxPool, ConvAxis
from paddlish.graph.ops.conv.pool2d import (
    BatchedTranspose,
    MaxPool2d,
    Window,
    WindowAxis,
    WindowSum,
)
from paddlish.graph.ops.conv.response_norm import LocalResponseNorm
from paddlish.graph.ops.data_parallel import GlobalRowIndex
from paddlish.graph.ops.effects import Accumulate, HostCallback, Loss, Output
from paddlish.graph.ops.elementwise import Binary, Cast, Dropout, RowSum, Unary
from paddlish.graph.ops.gather_scatter import (
    EmbeddingBag,
    EmbeddingBagScale,
    Gather,
    LoopInvariantGather,
    Pooling,
)
from paddlish.graph.ops.labels import Equal, Multinomial, ToDense
from paddlish.graph.ops.layer_norm import LayerNorm
from paddlish.graph.ops.matmul import Int8MatMul, MatMul
from paddlish.graph.ops.ragged import IndexOp, Sparse, Unique
from paddlish.graph.ops.sampled_softmax import NegativeSample, SampledDot
from paddlish.graph.ops.selected_columns import (
    SegmentRows,
    SegmentTopK,
    SegmentTopKError,
    SelectedColumns,
)
from paddlish.graph.ops.sequence.attention import Attention, Sinusoids
from paddlish.graph.ops.sequence.beam_search import BeamResult, BeamState, BeamStep
from paddlish.graph.ops.sequence.crf import CrfCost, CrfDecode
from paddlish.graph.ops.sequence.ctc import CtcCost
from paddlish.graph.ops.sequence.metrics import ChunkCounts, EditDistance, NotEqual
from paddlish.graph.ops.sequence.ranking import LambdaRank
from paddlish.graph.ops.sequence.recurrence import (
    Delay,
    GruGates,
    GruOutput,
    LoadState,
    LstmCell,
    LstmStep,
    StoreState,
)
from paddlish.graph.ops.sequence.segment_max import MatMulSegmentMax, SegmentMax
from paddlish.graph.ops.softmax import (
    ClipNorm,
    CrossEntropy,
    SegmentSoftmax,
    SmoothedCrossEntropy,
    Softmax,
    TopK,
    TopKError,
)
from paddlish.graph.ops.sources import Batch, Constant, Input, TableRows, Weight
from paddlish.graph.ops.strided_copy import LoopDim, SequenceConcat, StridedCopy
from paddlish.graph.ops.views import Concat, Detach, Reshape, Slice, Transpose

__all__ = [
    "Accumulate",
    "AssertInRange",
    "Attention",
    "Batch",
    "BatchNorm",
    "BatchedMatVec",
    "BatchedOuter",
    "BatchedTranspose",
    "BatchedVecMat",
    "BeamResult",
    "BeamState",
    "BeamStep",
    "Binary",
    "Cast",
    "ChunkCounts",
    "CircularConvolution",
    "ClipNorm",
    "Concat",
    "Constant",
    "Conv2d",
    "Conv2dMaxPool",
    "ConvAxis",
    "CosineSimilarity",
    "CrfCost",
    "CrfDecode",
    "CrossEntropy",
    "CtcCost",
    "Delay",
    "Detach",
    "Dropout",
    "EditDistance",
    "EmbeddingBag",
    "EmbeddingBagScale",
    "Equal",
    "Gather",
    "GlobalRowIndex",
    "GruGates",
    "GruOutput",
    "HostCallback",
    "IndexOp",
    "Input",
    "Int8MatMul",
    "LambdaRank",
    "LayerNorm",
    "LoadState",
    "LocalResponseNorm",
    "LoopDim",
    "LoopInvariantGather",
    "Loss",
    "LstmCell",
    "LstmStep",
    "MatMul",
    "MatMulSegmentMax",
    "MaxPool2d",
    "Multinomial",
    "NegativeSample",
    "NotEqual",
    "Output",
    "Pooling",
    "Reshape",
    "RowSum",
    "SampledDot",
    "SegmentMax",
    "SegmentRows",
    "SegmentSoftmax",
    "SegmentTopK",
    "SegmentTopKError",
    "SelectedColumns",
    "SequenceConcat",
    "Sinusoids",
    "Slice",
    "SmoothedCrossEntropy",
    "Softmax",
    "Sparse",
    "StoreState",
    "StridedCopy",
    "TableRows",
    "ToDense",
    "TopK",
    "TopKError",
    "Transpose",
    "Unary",
    "Unique",
    "Weight",
    "Window",
    "WindowAxis",
    "WindowSum",
]
