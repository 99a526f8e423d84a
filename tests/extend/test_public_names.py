"""Users' code and saved models depend on these names and parameters, so none may change."""

import inspect

from paddlish import extend
from paddlish.extend import LayerBuilder, fn, testing

EXTEND = """
Array BaseActivation BaseSGDOptimizer BinaryFormula CatchUp ConfigError Kind LayerBuilder
LayerOutput Op OptionalInput Out RequiredInput UnaryFormula Value VariadicInput
apply(op,inputs,rows,width,kind=) backward(*ops,cuda=False) clamp(x,low,high) exp(x) fn
forward(*ops,cuda=False) inline(function) kernel(function) lane_sum(x) lanes(count) layer(function)
log(x) log1p(x) sign(x) splat(number,like) sqrt(x) tanh(x) thread_range(part,count)
where(condition,yes,no)
"""
FN = """
abs(x) add(*terms) affine(x,slope,intercept=0.0) binary(formula,a,b)
check_dense(x,width=None,role=) check_ids_below(ids,limit,reason,may_skip=False,role=)
concat(parts) constant(values,rows=None) context(x,start,count) cross_entropy(p,label)
dense_label(label,like) detach(x) div(a,b) dropout(x,rate) exp(x) expand(x,like) first(x) last(x)
log(x) lookup(table,x) matmul(x,w,transposed=False) mul(a,b) pool(x,method) pow(a,b) relu(x)
reshape(x,rows,width,offset=0) row_sum(x) sequence_softmax(x) sigmoid(x)
slice_columns(x,start,width) softmax(x) softplus(x) sqrt(x) square(x) sub(a,b) tanh(x) to_float(ids)
topk(x,count=1) transpose(x) unary(formula,x) weight(parameter)
"""
LAYER_BUILDER = """
__init__(function,name,*inputs,name_prefix=,output_type=,seed=None)
activation_arg(act,default=,argument=) add_input_list(inputs) add_inputs(*inputs)
common_size(*layers) create_bias(attr,size,default,std=None)
create_weight(index,shape,attr=None,std=None,decays=True)
create_weights(shapes,attrs=None,std=None)
error(message)
finish(size,compute,bias=None,act=None,attr=None,keep_image_shape=True,register_name=True)
finish_cost(compute,weight=None,coeff=1.0,attr=None) float_arg(value,argument,**bounds)
int_arg(value,argument,minimum=1) require(condition,message)
"""
TESTING = "Input check_gradients(build,batches=,samples=None,**inputs)"


def spelling(parameter):
    """With its default, if that is None or a number."""
    default = parameter.default
    name = str(parameter.replace(annotation=parameter.empty, default=parameter.empty))
    if default is parameter.empty:
        return name
    return f"{name}={default if isinstance(default, int | float | None) else ''}"


def listing(owner, names):
    for name in sorted(names):
        if inspect.isfunction(member := getattr(owner, name)):
            parameters = inspect.signature(member).parameters.values()
            yield f"{name}({','.join(spelling(x) for x in parameters if x.name != 'self')})"
        else:
            yield name


def test_the_public_names_and_parameters():
    methods = ["__init__", *(name for name in vars(LayerBuilder) if name[0] != "_")]

    assert list(listing(extend, extend.__all__)) == EXTEND.split()
    assert list(listing(fn, fn.__all__)) == FN.split()
    assert list(listing(LayerBuilder, methods)) == LAYER_BUILDER.split()
    assert list(listing(testing, testing.__all__)) == TESTING.split()


def test_every_public_function_is_traced():
    """One that is not would be saved as what it calls, which may be internal."""
    assert [name for name in fn.__all__ if not hasattr(getattr(fn, name), "__wrapped__")] == []
