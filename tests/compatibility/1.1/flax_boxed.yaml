# A JAX model, as its own code initializes it.
format: 1
dtype: f32
tensors:
  params.bias:
    shape: [8]
    init: zeros
  params.kernel.value:
    shape: [4, 8]
    init: truncated_normal(std=0.5684236, low=-1.1368472, high=1.1368472)
