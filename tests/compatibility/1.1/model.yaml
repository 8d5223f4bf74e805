# Every key and scaling that release 1.1 added. Later releases must read it, and the files beside
# it, unchanged.
seed: 11
tensors:
  gates:
    shape: [4, 8]
    init: uniform(-0.25, 0.25)
    parts:
      - {slice: "1:2", init: ones}
      - {view: [4, 4, 2], slice: ":, :, 1", then: x / 4}
      - {start: 0, shape: [4], strides: [9], init: normal(std=2)}
  layers.{0..1}.q: {shape: [4, 32], init: "normal(std=0.02 / sqrt(2 * (i + 1)))"}
  layers.{0..1}.k: {shape: [2, 32], init: xavier_uniform}
  conv.v: {shape: [4, 2, 3], init: he_normal}
  conv.g: {shape: [4, 1, 1], norm: {of: conv.v, axes: [1, 2]}}
  codebook: {shape: [3, 8], init: normal, normalize: {axes: [1], to: 0.5}}
  mask: {shape: [4, 4], dtype: bool, computed: true}
  low.0: {shape: [2, 64], init: normal, dtype: f8_e4m3fn, scaling: "ue8m0"}
  low.1: {shape: [2, 64], init: normal, dtype: f8_e4m3fn, scaling: "ue8m0:row"}
  low.2: {shape: [2, 64], init: normal, dtype: f8_e4m3fn, scaling: "ue8m0:block"}
  low.3: {shape: [2, 64], init: normal, dtype: f8_e4m3fn, scaling: "compressed"}
  low.4: {shape: [2, 64], init: normal, dtype: f8_e4m3fn, scaling: "compressed:row"}
  low.5: {shape: [2, 64], init: normal, dtype: f8_e4m3fn, scaling: "compressed:block"}
  low.6: {shape: [2, 64], init: normal, dtype: f8_e4m3fn, scaling: "mx"}
  low.7: {shape: [2, 64], init: normal, dtype: f8_e4m3fn, scaling: "mx:rceil"}
  low.8: {shape: [2, 64], init: normal, dtype: f8_e4m3fn, scaling: "mx:compressed"}
  low.9: {shape: [2, 64], init: normal, dtype: f4_e2m1fn, scaling: "mx"}
  low.10: {shape: [2, 64], init: normal, dtype: f4_e2m1fn, scaling: "mx:rceil"}
  low.11: {shape: [2, 64], init: normal, dtype: f4_e2m1fn, scaling: "mx:compressed"}
  low.12: {shape: [2, 64], init: normal, dtype: f4_e2m1fn, scaling: "nvfp4"}
  low.13: {shape: [2, 64], init: normal, dtype: f4_e2m1fn, scaling: "nvfp4:compressed"}
