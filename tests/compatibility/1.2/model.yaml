# Every dtype and scaling that release 1.2 added. Later releases must read it, and the files beside
# it, unchanged.
seed: 12
tensors:
  int4.0: {shape: [3, 256], init: normal, dtype: i4, scaling: "group32:bf16"}
  int4.1: {shape: [3, 256], init: normal, dtype: i4, scaling: "group32:f16"}
  int4.2: {shape: [3, 256], init: normal, dtype: i4, scaling: "group32:f32"}
  int4.3: {shape: [3, 256], init: he_uniform, dtype: i4, scaling: "group128:bf16"}
  int4.4: {shape: [3, 256], init: he_uniform, dtype: i4, scaling: "group128:f16"}
  int4.5: {shape: [3, 256], init: he_uniform, dtype: i4, scaling: "group128:f32", zero_rows: [1]}
  experts_blocks: {shape: [2, 3, 4, 32], init: normal(std=0.02), dtype: f4_e2m1fn, scaling: "mx:blocks"}
