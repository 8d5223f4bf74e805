# A small model that uses every key of a manifest. Later releases must read it, and its lock and
# weights, unchanged.
format: 1
seed: 18446744073709551615
dtype: bf16
tensors:
  embed.weight: {shape: [11, 8], init: normal(std=0.02), zero_rows: [0]}
  layers.{0..1}.up.weight: &linear
    shape: 6x8
    init: kaiming_uniform(a=sqrt(5))
    dtype: f32
  layers.{0..1}.down.weight:
    <<: *linear
    stream_name: old.{3..4}.weight
  dt_bias:
    shape: [5]
    init: uniform(log(0.001), log(0.1))
    then: ["max(exp(x), 1e-4)", "x + log(-expm1(-x))"]
  rotation: {shape: [4, 4], init: orthogonal, dtype: f16, seed: 7, stream: 0x2A, offset: 3}
  expert: {shape: [3, 130], init: he_normal, dtype: f8_e4m3fn, scaling: "dynamic:block"}
  steps: {shape: [2], init: "literal([9007199254740993, -1])", dtype: i64}
  head.weight: {same_as: embed.weight}
