"""The public names of Paddle 0.10 and 0.11 exist here, with their arguments, and are documented.

In the tables `x?` is optional, `x=1` has that default, and `=other` marks another name.
"""

import ast
import inspect
import re
import runpy
from operator import attrgetter
from pathlib import Path

import pytest

from paddlish import trainer_config_helpers
from paddlish.config.vocabulary import FUNCTIONS, parameters_of
from paddlish.errors import ConfigError
from paddlish.layers import PRELUDE
from paddlish.trainer import PyDataProvider2

FOR_CONFIGS = """
AbsActivation:
AdaDeltaOptimizer: rho=0.95 epsilon=1e-06
AdaGradOptimizer:
AdamaxOptimizer: beta1 beta2
AdamOptimizer: beta1=0.9 beta2=0.999 epsilon=1e-08
addto_layer: input act? name? bias_attr? layer_attr?
auc_evaluator: input label name? weight?
AvgPooling: strategy='average'
BaseActivation:
BaseGeneratedInput:
BasePoolingType:
BaseRegularization:
BaseSGDOptimizer:
batch_norm_layer: input act? name? num_channels? bias_attr? param_attr? layer_attr? batch_norm_type?
    moving_average_fraction=0.9 use_global_stats?
beam_search: step input bos_id eos_id beam_size max_length=500 name? num_results_per_sample?
bidirectional_gru: input size name? return_seq=False fwd_mixed_param_attr? fwd_mixed_bias_attr?
    fwd_gru_param_attr? fwd_gru_bias_attr? fwd_act? fwd_gate_act? fwd_mixed_layer_attr?
    fwd_gru_cell_attr? bwd_mixed_param_attr? bwd_mixed_bias_attr? bwd_gru_param_attr?
    bwd_gru_bias_attr? bwd_act? bwd_gate_act? bwd_mixed_layer_attr? bwd_gru_cell_attr?
    last_seq_attr? first_seq_attr? concat_attr? concat_act?
bidirectional_lstm: input size name? return_seq=False fwd_mat_param_attr? fwd_bias_param_attr?
    fwd_inner_param_attr? fwd_act? fwd_gate_act? fwd_state_act? fwd_mixed_layer_attr?
    fwd_lstm_cell_attr? bwd_mat_param_attr? bwd_bias_param_attr? bwd_inner_param_attr? bwd_act?
    bwd_gate_act? bwd_state_act? bwd_mixed_layer_attr? bwd_lstm_cell_attr? last_seq_attr?
    first_seq_attr? concat_attr? concat_act?
bilinear_interp_layer: input out_size_x? out_size_y? name? layer_attr?
block_expand_layer: input block_x=0 block_y=0 stride_x=0 stride_y=0 padding_x=0 padding_y=0
    num_channels? name? layer_attr?
BReluActivation:
chunk_evaluator: input label chunk_scheme num_chunk_types name? excluded_chunk_types?
classification_cost: input label weight? name? top_k? evaluator? layer_attr?
classification_error_evaluator: input label name? weight? top_k? threshold?
classification_error_printer_evaluator: input label threshold=0.5 name?
column_sum_evaluator: input name? weight?
concat_layer: input act? name? layer_attr? bias_attr?
context_projection: input context_len context_start? padding_attr?
conv_operator: img filter filter_size num_filters num_channels? stride=1 padding=0 filter_size_y?
    stride_y? padding_y? trans=False
conv_projection: input filter_size num_filters num_channels? stride=1 padding=0 filter_size_y?
    stride_y? padding_y? groups=1 param_attr? trans=False
conv_shift_layer: a b name? layer_attr?
cos_sim: a b scale=1 size=1 name? layer_attr?
crf_decoding_layer: input size label? param_attr? name? layer_attr?
crf_layer: input label size? weight? param_attr? name? layer_attr?
cross_channel_norm_layer: input name? param_attr?
cross_entropy: input label name? coeff=1.0 weight? layer_attr?
cross_entropy_with_selfnorm: input label name? coeff=1.0 softmax_selfnorm_alpha=0.1 layer_attr?
ctc_error_evaluator: input label name?
ctc_layer: input label size? name? norm_by_times=False layer_attr?
CudnnAvgPooling:
CudnnMaxPooling:
data_layer: name size height? width? layer_attr?
DecayedAdaGradOptimizer: rho=0.95 epsilon=1e-06
default_decay_rate: value
default_device: value
default_gradient_clipping_threshold: value
default_initial_mean: value
default_initial_smart: value
default_initial_std: value
default_initial_strategy: value
default_momentum: value
default_num_batches_regularization: value
define_py_data_sources2: train_list test_list module obj args?
dotmul_operator: a? b? scale=1
dotmul_projection: input param_attr?
dropout_layer: input dropout_rate? name?
embedding_layer: input size name? param_attr? layer_attr?
eos_layer: input eos_id name? layer_attr?
evaluator_base: input type label? weight? name? chunk_scheme? num_chunk_types?
    classification_threshold? positive_label? dict_file? result_file? num_results? delimited? top_k?
    excluded_chunk_types?
ExpActivation:
expand_layer: input expand_as name? bias_attr=False expand_level='non-seq' layer_attr?
ExtraLayerAttribute: error_clipping_threshold? drop_rate? device?
fc_layer: input size act? name? param_attr? bias_attr? layer_attr?
first_seq: input name? agg_level='non-seq' stride=-1 layer_attr?
full_matrix_projection: input size=0 param_attr?
GeneratedInput: size embedding_name embedding_size
get_config_arg: name type default?
get_output_layer: input arg_name name? layer_attr?
gradient_printer_evaluator: input name?
gru_group: input size? name? reverse=False gru_bias_attr? gru_param_attr? act? gate_act?
    gru_layer_attr? naive=False
gru_step_layer: input output_mem size? act? name? gate_act? bias_attr? param_attr? layer_attr?
gru_step_naive_layer: input output_mem size? name? act? gate_act? bias_attr? param_attr? layer_attr?
gru_unit: input size? name? gru_bias_attr? gru_param_attr? act? gate_act? gru_layer_attr?
    naive=False
grumemory: input name? reverse=False act? gate_act? size? bias_attr? param_attr? layer_attr?
hsigmoid: input label num_classes? name? bias_attr? param_attr? layer_attr?
huber_cost: input label name? coeff=1.0 layer_attr?
identity_projection: input offset?
IdentityActivation:
img_cmrnorm_layer: input size scale=0.0128 power=0.75 name? num_channels? layer_attr?
img_conv_bn_pool: input filter_size num_filters pool_size name? pool_type? act? groups=1
    conv_stride=1 conv_padding=0 conv_bias_attr? num_channel? conv_param_attr? shared_bias=True
    conv_layer_attr? bn_param_attr? bn_bias_attr? bn_layer_attr? pool_stride=1 pool_padding=0
    pool_layer_attr?
img_conv_group: input conv_num_filter pool_size num_channels? conv_padding=1 conv_filter_size=3
    conv_act? conv_with_batchnorm=False conv_batchnorm_drop_rate=0 pool_stride=1 pool_type?
img_conv_layer: input filter_size num_filters name? num_channels? act? groups=1 stride=1 padding=0
    bias_attr? param_attr? shared_biases=True layer_attr? filter_size_y? stride_y? padding_y?
    trans=False layer_type?
img_pool_layer: input pool_size name? num_channels? pool_type? stride=1 padding=0 layer_attr?
    pool_size_y? stride_y? padding_y? ceil_mode=True
inputs: layers *more
Inputs: *names
interpolation_layer: input weight name? layer_attr?
L2Regularization: rate
lambda_cost: input score name? NDCG_num=5 max_sort_size=-1 layer_attr?
last_seq: input name? agg_level='non-seq' stride=-1 layer_attr?
linear_comb_layer: weights vectors size? name? layer_attr?
LogActivation:
lstm_step_layer: input state size? act? name? gate_act? state_act? bias_attr? layer_attr?
lstmemory: input name? reverse=False act? gate_act? size? state_act? bias_attr? param_attr?
    layer_attr?
lstmemory_group: input size? name? reverse=False param_attr? act? gate_act? state_act?
    mixed_bias_attr? lstm_bias_attr? mixed_layer_attr? lstm_layer_attr? get_output_layer_attr?
lstmemory_unit: input name? size? param_attr? act? gate_act? state_act? mixed_bias_attr?
    lstm_bias_attr? mixed_layer_attr? lstm_layer_attr? get_output_layer_attr?
maxframe_printer_evaluator: input num_results? name?
maxid_layer: input name? layer_attr?
maxid_printer_evaluator: input num_results? name?
maxout_layer: input groups num_channels? name? layer_attr?
MaxPooling: output_max_index?
memory: name size memory_name? is_seq=False boot_layer? boot_bias? boot_bias_active_type?
    boot_with_const_id?
mixed_layer: size=0 input? name? act? bias_attr=False layer_attr?
model_type: name
ModelAverage: average_window max_average_window? do_average_in_cpu=False
MomentumOptimizer: momentum? sparse=False
mse_cost: input label weight? name? layer_attr?
multi_binary_label_cross_entropy: input label name? coeff=1.0 layer_attr?
nce_layer: input label num_classes? act? weight? num_neg_samples=10 neg_distribution? name?
    bias_attr? layer_attr?
out_prod_layer: input1 input2 name? layer_attr?
outputs: layers *more
Outputs: *names
pad_layer: input pad_c? pad_h? pad_w? name? layer_attr?
ParameterAttribute: name? is_static=False initial_std? initial_mean? initial_max? initial_min?
    l1_rate? l2_rate? learning_rate? momentum? gradient_clipping_threshold? sparse_update=False
pnpair_evaluator: input label info? name? weight?
pooling_layer: input pooling_type? name? bias_attr? agg_level='non-seq' layer_attr?
power_layer: input weight name? layer_attr?
precision_recall_evaluator: input label positive_label? weight? name?
print_layer: input name?
priorbox_layer: input image aspect_ratio variance min_size max_size? name?
rank_cost: left right label weight? name? coeff=1.0 layer_attr?
recurrent_group: step input reverse=False name? targetInlink? is_generating=False
recurrent_layer: input act? bias_attr? param_attr? name? reverse=False layer_attr?
ReluActivation:
repeat_layer: input num_repeats name? layer_attr?
RMSPropOptimizer: rho=0.95 epsilon=1e-06
rotate_layer: input height width name? layer_attr?
sampling_id_layer: input name? layer_attr?
scaling_layer: input weight name? layer_attr?
scaling_projection: input param_attr?
selective_fc_layer: input size select? act? name? pass_generation=False has_selected_colums=True
    mul_ratio=0.02 param_attr? bias_attr? layer_attr?
seq_concat_layer: a b act? name? layer_attr? bias_attr?
seq_reshape_layer: input reshape_size act? name? layer_attr? bias_attr?
seqtext_printer_evaluator: input result_file id_input? dict_file? delimited? name?
sequence_conv_pool: input context_len hidden_size name? context_start? pool_type?
    context_proj_layer_name? context_proj_param_attr=False fc_layer_name? fc_param_attr?
    fc_bias_attr? fc_act? pool_bias_attr? fc_attr? context_attr? pool_attr?
SequenceSoftmaxActivation:
settings: batch_size learning_rate=0.001 learning_rate_decay_a=0.0 learning_rate_decay_b=0.0
    learning_rate_schedule='poly' learning_rate_args='' learning_method? regularization?
    is_async=False model_average? gradient_clipping_threshold?
Settings: batch_size
SigmoidActivation:
simple_attention: encoded_sequence encoded_proj decoder_state transform_param_attr?
    softmax_param_attr? weight_act? name?
simple_gru: input size name? reverse=False mixed_param_attr? mixed_bias_param_attr?
    mixed_layer_attr? gru_bias_attr? gru_param_attr? act? gate_act? gru_layer_attr? naive=False
simple_gru2: input size name? reverse=False mixed_param_attr? mixed_bias_attr? gru_param_attr?
    gru_bias_attr? act? gate_act? mixed_layer_attr? gru_cell_attr?
simple_img_conv_pool: input filter_size num_filters pool_size name? pool_type? act? groups=1
    conv_stride=1 conv_padding=0 bias_attr? num_channel? param_attr? shared_bias=True
    conv_layer_attr? pool_stride=1 pool_padding=0 pool_layer_attr?
simple_lstm: input size name? reverse=False mat_param_attr? bias_param_attr? inner_param_attr? act?
    gate_act? state_act? mixed_layer_attr? lstm_cell_attr?
slope_intercept_layer: input name? slope=1.0 intercept=0.0 layer_attr?
small_vgg: input_image num_channels num_classes
SoftmaxActivation:
SoftReluActivation:
spp_layer: input name? num_channels? pool_type? pyramid_height? layer_attr?
SquareActivation:
SquareRootNPooling:
STanhActivation:
StaticInput: input is_seq=False size?
SubsequenceInput: input
sum_cost: input name? layer_attr?
sum_evaluator: input name? weight?
sum_to_one_norm_layer: input name? layer_attr?
SumPooling:
table_projection: input size=0 param_attr?
TanhActivation:
tensor_layer: a b size act? name? param_attr? bias_attr? layer_attr?
trans_full_matrix_projection: input size=0 param_attr?
trans_layer: input name? layer_attr?
value_printer_evaluator: input name?
vgg_16_network: input_image num_channels num_classes=1000
warp_ctc_layer: input label size? name? blank=0 norm_by_times=False layer_attr?
convex_comb_layer: =linear_comb_layer
ExtraAttr: =ExtraLayerAttribute
LinearActivation: =IdentityActivation
ParamAttr: =ParameterAttribute
regression_cost: =mse_cost
text_conv_pool: =sequence_conv_pool
layer_math.abs: input name?
layer_math.exp: input name?
layer_math.log: input name?
layer_math.relu: input name?
layer_math.sigmoid: input name?
layer_math.square: input name?
layer_math.tanh: input name?
"""

FROM_0_11 = """
clip_layer: input min max name?
crop_layer: input offset axis=2 shape? name? layer_attr?
dot_prod_layer: input1 input2 name? layer_attr?
dot_product_attention: encoded_sequence attended_sequence transformed_state softmax_param_attr?
    name?
factorization_machine: input factor_size act? name? param_attr? layer_attr?
gated_unit_layer: input size act? name? gate_attr? gate_param_attr? gate_bias_attr=True inproj_attr?
    inproj_param_attr? inproj_bias_attr=True layer_attr?
HookAttr: =HookAttribute
HookAttribute: type sparsity_ratio?
huber_classification_cost: input label name? coeff=1.0 layer_attr?
huber_regression_cost: input label name? delta=1.0 coeff=1.0 layer_attr?
kmax_seq_score_layer: input name? beam_size=1
l2_distance_layer: x y name? layer_attr?
layer_math.reciprocal: input name?
layer_math.sqrt: input name?
multi_head_attention: query key value key_proj_size value_proj_size head_num attention_type
    softmax_param_attr? name?
multiplex_layer: input name? layer_attr?
prelu_layer: input name? partial_sum=1 channel_shared? num_channels? param_attr? layer_attr?
printer_layer: input format? name?
reset_parser:
resize_layer: input size name?
row_conv_layer: input context_len act? name? param_attr? layer_attr?
row_l2_norm_layer: input name? layer_attr?
scale_shift_layer: input name? param_attr? bias_attr?
seq_slice_layer: input starts ends name?
slice_projection: input slices
smooth_l1_cost: input label name? coeff=1.0 layer_attr?
square_error_cost: input label weight? name? coeff=1.0 layer_attr?
sub_nested_seq_layer: input selected_indices name?
sub_seq_layer: input offsets sizes act? bias_attr? name?
CudnnAvgInclPadPooling:
MaxWithMaskPooling:
ReciprocalActivation:
SoftSignActivation:
SqrtActivation:
"""
KEYWORDS_OF_0_11 = {
    "batch_norm_layer": {"img3D": False, "epsilon": 1e-5, "mean_var_names": None},
    "classification_cost": {"coeff": 1.0},
    "crf_layer": {"coeff": 1.0},
    "data_layer": {"depth": None},
    "evaluator_base": dict.fromkeys(
        ["overlap_threshold", "background_id", "evaluate_difficult", "ap_type"]
    ),
    "gru_group": {"memory_boot": None},
    "gru_unit": {"memory_boot": None},
    "identity_projection": {"size": None},
    "img_conv_group": {"param_attr": None},
    "img_conv_layer": {"dilation": 1, "dilation_y": None},
    "img_pool_layer": {"exclude_mode": None},
    "lstm_step_layer": {"size": None},
    **{
        name: dict.fromkeys(["out_memory", "input_proj_bias_attr", "input_proj_layer_attr"])
        for name in ("lstmemory_group", "lstmemory_unit")
    },
    "nce_layer": {"num_classes": None, "param_attr": None},
    "ParamAttr": {"initializer": None, "update_hooks": None},
    "pnpair_evaluator": {"query_id": None},
    "pooling_layer": {"stride": -1},
    "print_layer": {"format": None},
    "regression_cost": {"coeff": 1.0},
    "repeat_layer": {"as_row_vector": True, "act": None},
}
REFUSED = """BeamInput cross_entropy_over_beam detection_map_evaluator detection_output_layer
img_conv3d_layer img_pool3d_layer multibox_loss_layer roi_pool_layer scale_sub_region_layer
switch_order_layer"""
FOR_PROVIDERS = """
Block: columns lines?
Column: values offsets? weights?
dense_vector: dim seq_type=0
dense_vector_sequence: dim
dense_vector_sub_sequence: dim
integer_value: dim seq_type=0
integer_value_sequence: dim
integer_value_sub_sequence: dim
provider: input_types? should_shuffle? pool_size=-1 min_pool_size=-1 can_over_batch_size=True
    calc_batch_size? cache=0 check=False check_fail_continue=False init_hook?
sparse_binary_vector: dim seq_type=0
sparse_binary_vector_sequence: dim
sparse_binary_vector_sub_sequence: dim
sparse_vector: dim seq_type=0
sparse_vector_sequence: dim
sparse_vector_sub_sequence: dim
dense_slot: =dense_vector
index_slot: =integer_value
integer_sequence: =integer_value_sequence
sparse_float_vector: =sparse_vector
sparse_float_vector_sequence: =sparse_vector_sequence
sparse_float_vector_sub_sequence: =sparse_vector_sub_sequence
sparse_non_value_slot: =sparse_binary_vector
sparse_value_slot: =sparse_vector
"""

CONSTANTS = {
    "AggregateLevel.TO_NO_SEQUENCE": "non-seq",
    "AggregateLevel.TO_SEQUENCE": "seq",
    "ExpandLevel.FROM_NO_SEQUENCE": "non-seq",
    "AggregateLevel.EACH_TIMESTEP": "non-seq",
    "AggregateLevel.EACH_SEQUENCE": "seq",
    "ExpandLevel.FROM_TIMESTEP": "non-seq",
    "ExpandLevel.FROM_SEQUENCE": "seq",
    "AvgPooling.STRATEGY_AVG": "average",
    "AvgPooling.STRATEGY_SUM": "sum",
    "AvgPooling.STRATEGY_SQROOTN": "squarerootn",
    "SequenceType.NO_SEQUENCE": 0,
    "SequenceType.SEQUENCE": 1,
    "SequenceType.SUB_SEQUENCE": 2,
    "DataType.Dense": 0,
    "DataType.SparseNonValue": 1,
    "DataType.SparseValue": 2,
    "DataType.Index": 3,
    "CacheType.NO_CACHE": 0,
    "CacheType.CACHE_PASS_IN_MEM": 1,
}

ROOT = Path(__file__).parents[2]
ROWS = dict(
    re.findall(r"^(\S+):(.*(?:\n .*)*)", FOR_CONFIGS + FROM_0_11 + FOR_PROVIDERS, re.MULTILINE)
)


def star_import(module):
    names = {}
    exec(f"from {module.__name__} import *", names)
    return names


CONFIG_NAMES = star_import(trainer_config_helpers) | PRELUDE
PROVIDER_NAMES = star_import(PyDataProvider2)


def find(name):
    first, _, rest = name.partition(".")
    value = (CONFIG_NAMES | PROVIDER_NAMES)[first]
    return attrgetter(rest)(value) if rest else value


@pytest.mark.parametrize("name", ROWS)
def test_a_name_has_paddles_signature(name):
    specs = ROWS[name].split()
    if specs and specs[0].startswith("="):
        assert find(name) is find(specs[0][1:])
        return
    parameters = list(inspect.signature(find(name)).parameters.values())
    positional = [x for x in parameters if x.kind not in (x.KEYWORD_ONLY, x.VAR_KEYWORD)]

    assert [x.name for x in positional] == [re.search(r"\w+", spec)[0] for spec in specs]
    for parameter, spec in zip(positional, specs, strict=True):
        if "=" in spec:
            assert parameter.default == ast.literal_eval(spec.partition("=")[2])
        elif spec.endswith("?"):
            assert parameter.default is not parameter.empty


@pytest.mark.parametrize(("name", "defaults"), KEYWORDS_OF_0_11.items())
def test_a_name_takes_the_keywords_of_0_11(name, defaults):
    parameters = inspect.signature(find(name)).parameters
    assert {key: parameters[key].default for key in defaults} == defaults


@pytest.mark.parametrize("name", REFUSED.split())
def test_the_rest_of_0_11_is_refused_by_name(name):
    with pytest.raises(ConfigError, match=f"^{name} is for .*, which paddlish does not support"):
        find(name)(input=None)


def test_the_constants_have_paddles_values():
    assert {name: find(name) for name in CONSTANTS} == CONSTANTS


def test_every_function_is_traced_and_has_types_that_yaml_can_read():
    for name, function in FUNCTIONS.items():
        assert function.__doc__, name
        # Its `LayerBuilder` records the call of this one, as it does a user's layer.
        assert hasattr(function, "__wrapped__") or function is FUNCTIONS["traced"], name
        assert set(inspect.signature(function).parameters) - {"others"} <= set(
            parameters_of(function)
        )


def test_the_reference_page_is_current_and_complete():
    page = runpy.run_path(ROOT / "scripts" / "write_vocabulary.py")["page"]()
    saved = (ROOT / "docs" / "vocabulary.md").read_text(encoding="utf-8")

    assert saved == page, "run: python scripts/write_vocabulary.py"
    for name in (CONFIG_NAMES | PROVIDER_NAMES).keys() - {"__builtins__"}:
        assert re.search(rf"#### {name}\b|`{name}`", page), name
