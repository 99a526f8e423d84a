# CMUdict, from spelling to sound, with a small Transformer in place of encoder_decoder.py's GRUs.
# With is_predict=1, a beam search writes pronunciations of the words in `predict` to `result`.
from pathlib import Path

from paddle.trainer_config_helpers import *

from dataproviders.pronunciations import END, LETTERS, START

data = get_config_arg("data", str, "data/cmudict")
is_predict = get_config_arg("is_predict", bool, False)
phonemes = Path(data, "phonemes.txt").read_text().split()
size = 128
shape = {"num_layers": 2, "num_heads": 4, "feed_forward_size": 256, "max_length": 64}

test = f"{data}/test.txt"
define_py_data_sources2(
    None if is_predict else [f"{data}/train.txt"],
    [get_config_arg("predict", str, test) if is_predict else test],
    module="dataproviders.pronunciations",
    obj="process",
    args={"phonemes": phonemes},
)
settings(
    batch_size=128,
    learning_method=AdamWOptimizer(beta2=0.98),
    learning_rate=3e-3,
    learning_rate_schedule="linear_decay",
    warmup_ratio=0.05,
)

letters = embedding_layer(input=data_layer(name="letters", size=len(LETTERS)), size=size)
encoded = transformer_encoder(letters, name="encoder", dropout_rate=0, **shape)


def next_phoneme(previous, encoded):
    decoded = transformer_decoder(previous, encoded, name="decoder", dropout_rate=0, **shape)
    attrs = {"param_attr": ParamAttr(name="output.w"), "bias_attr": ParamAttr(name="output.b")}
    return fc_layer(input=decoded, size=len(phonemes), act=SoftmaxActivation(), **attrs)


if is_predict:
    previous = GeneratedInput(
        size=len(phonemes), embedding_name="phoneme_table", embedding_size=size
    )
    found = beam_search(
        step=next_phoneme,
        input=[previous, StaticInput(input=encoded, is_seq=True)],
        bos_id=START,
        eos_id=END,
        beam_size=3,
        max_length=40,
    )
    seqtext_printer_evaluator(
        input=found,
        id_input=data_layer(name="number", size=1),
        dict_file=f"{data}/phonemes.txt",
        result_file=get_config_arg("result", str, "output/pronunciations.txt"),
    )
    outputs(found)
else:
    previous = embedding_layer(
        input=data_layer(name="previous", size=len(phonemes)),
        size=size,
        param_attr=ParamAttr(name="phoneme_table"),
    )
    label = data_layer(name="next", size=len(phonemes))
    outputs(classification_cost(input=next_phoneme(previous, encoded), label=label))
