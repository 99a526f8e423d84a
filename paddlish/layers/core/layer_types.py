"""`LayerType`, with which a config refers to a layer by name."""

__all__ = ["LayerType"]


class LayerType:
    """Values of a layer's `layer_type`."""

    DATA, MIXED_LAYER, FC_LAYER, COST = "data", "mixed", "fc", "cost"
    ADDTO_LAYER, CONCAT_LAYER, CONCAT_PROJ_LAYER = "addto", "concat", "concat"
    LSTMEMORY, GRUMEMORY, RECURRENT_LAYER, MEMORY = "lstmemory", "grumemory", "recurrent", "memory"
    LSTM_STEP_LAYER, GRU_STEP_LAYER, GET_OUTPUT_LAYER = "lstm_step", "gru_step", "get_output"
    SEQUENCE_LAST_INSTANCE, SEQUENCE_FIRST_INSTANCE = "last_seq", "first_seq"
    SEQUENCE_CONCAT_LAYER, SEQUENCE_RESHAPE, EXPAND_LAYER = "seq_concat", "seq_reshape", "expand"
    POOLING_MAX = POOLING_AVG = "pooling"
    CONV_LAYER = CONVTRANS_LAYER = EXCONV_LAYER = EXCONVTRANS_LAYER = CUDNNCONV_LAYER = "img_conv"
    POOL_LAYER, BATCH_NORM_LAYER, NORM_LAYER = "img_pool", "batch_norm", "img_cmrnorm"
    MAXOUT, SPP_LAYER, PAD_LAYER, BLOCK_EXPAND = "maxout", "spp", "pad", "block_expand"
    BILINEAR_INTERP_LAYER, ROTATE_LAYER, TRANS_LAYER = "bilinear_interp", "rotate", "trans"
    COSINE_SIM = COSINE_SIM_VEC = "cos_sim"
    INTERPOLATION_LAYER, POWER_LAYER, SCALING_LAYER = "interpolation", "power", "scaling"
    OUT_PROD_LAYER, TENSOR_LAYER, SEL_FC_LAYER = "out_prod", "tensor", "selective_fc"
    SLOPE_INTERCEPT_LAYER, LINEAR_COMBINATION_LAYER = "slope_intercept", "linear_comb"
    SUM_TO_ONE_NORM_LAYER, CONV_SHIFT_LAYER = "sum_to_one_norm", "conv_shift"
    MAXID_LAYER, SAMPLING_ID_LAYER, EOSID_LAYER = "maxid", "sampling_id", "eos"
    CRF_LAYER, CRF_DECODING_LAYER = "crf", "crf_decoding"
    CTC_LAYER, WARP_CTC_LAYER, NCE_LAYER, HSIGMOID = "ctc", "warp_ctc", "nce", "hsigmoid"
