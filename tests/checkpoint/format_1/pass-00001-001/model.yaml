format: 1
input_types:
  x: {dense_vector: 3}
  label: {integer_value: 2}
settings:
  batch_size: 4
  learning_rate: 0.1
  learning_method: adam
  model_average: {average_window: 0.5}
layers:
  x: {data: 3}
  out: {fc: x, size: 2, act: softmax, param_attr: {initial_std: 0}}
  label: {data: 2}
  _classification_cost_0: {classification_cost: out, label: label}
outputs: _classification_cost_0
