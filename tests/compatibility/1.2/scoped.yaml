# ModuleDict, as its own code initializes it.
format: 1
dtype: f32
tensors:
  a.embed.weight:
    shape: [50, 16]
    init: normal(std=1)
    zero_rows: [0]
  a.norm.weight:
    shape: [16]
    init: ones
  a.norm.bias:
    shape: [16]
    init: zeros
  a.hidden.weight:
    shape: [32, 16]
    init: uniform(low=-0.25, high=0.25)
  a.hidden.bias:
    shape: [32]
    init: uniform(low=-0.25, high=0.25)
  a.out.weight:
    shape: [1, 32]
    init: truncated_normal(std=0.01, low=-2, high=2)
  a.out.bias:
    shape: [1]
    init: uniform(low=-0.176776695297, high=0.176776695297)
  b.embed.weight:
    shape: [50, 16]
    init: normal(std=1)
    zero_rows: [0]
  b.norm.weight:
    shape: [16]
    init: ones
  b.norm.bias:
    shape: [16]
    init: zeros
  b.hidden.weight:
    shape: [32, 16]
    init: uniform(low=-0.25, high=0.25)
  b.hidden.bias:
    shape: [32]
    init: uniform(low=-0.25, high=0.25)
  b.out.weight:
    shape: [1, 32]
    init: truncated_normal(std=0.01, low=-2, high=2)
  b.out.bias:
    shape: [1]
    init: uniform(low=-0.176776695297, high=0.176776695297)
