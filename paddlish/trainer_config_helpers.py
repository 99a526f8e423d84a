"""Every name that a config can import: `paddle.trainer_config_helpers`, under paddlish's name."""

# ruff: noqa: F401, F403

from paddlish.layers import layer_math
from paddlish.layers import unsupported as _unsupported
from paddlish.layers.activations import *
from paddlish.layers.core.attributes import *
from paddlish.layers.core.layer_types import *
from paddlish.layers.core.tracing import trace_calls as _trace_calls
from paddlish.layers.costs.basic import *
from paddlish.layers.costs.crf import *
from paddlish.layers.costs.ctc import *
from paddlish.layers.costs.one_vs_rest import *
from paddlish.layers.costs.ranking import *
from paddlish.layers.costs.sampled import *
from paddlish.layers.dense.arithmetic import *
from paddlish.layers.dense.basic import *
from paddlish.layers.dense.bilinear import *
from paddlish.layers.dense.distances import *
from paddlish.layers.dense.dropout import *
from paddlish.layers.dense.embedding import *
from paddlish.layers.dense.ids import *
from paddlish.layers.dense.layer_norm import *
from paddlish.layers.dense.mixed import *
from paddlish.layers.dense.numeric import *
from paddlish.layers.dense.pointwise import *
from paddlish.layers.evaluators.basic import *
from paddlish.layers.evaluators.by_type import *
from paddlish.layers.evaluators.pairwise import *
from paddlish.layers.evaluators.printers import *
from paddlish.layers.evaluators.regression import *
from paddlish.layers.evaluators.structured import *
from paddlish.layers.image.convolution import *
from paddlish.layers.image.geometry import *
from paddlish.layers.image.normalization import *
from paddlish.layers.image.pooling import *
from paddlish.layers.networks.attention import *
from paddlish.layers.networks.ensemble import *
from paddlish.layers.networks.image import *
from paddlish.layers.networks.pretrained import *
from paddlish.layers.networks.recurrent import *
from paddlish.layers.networks.text import *
from paddlish.layers.networks.transformer import *
from paddlish.layers.pooling_types import *
from paddlish.layers.sequence.attention import *
from paddlish.layers.sequence.basic import *
from paddlish.layers.sequence.generation import *
from paddlish.layers.sequence.recurrent import *
from paddlish.layers.sequence.recurrent_group import *
from paddlish.layers.sequence.slices import *
from paddlish.layers.settings.data_sources import *
from paddlish.layers.settings.optimization import *
from paddlish.layers.settings.optimizers import *
from paddlish.trainer.python2 import cPickle, xrange

_trace_calls(globals())
globals().update({name: _unsupported.Unsupported(name) for name in _unsupported.REASONS})
