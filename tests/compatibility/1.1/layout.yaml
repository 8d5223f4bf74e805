# Every term and operation of layout 1.
layout: 1
tensors:
  padded: cat(0, gates, full(0, 2, 8)) | permute(1, 0)
  queries: stack(0, layers.{0..1}.q) | reshape(2, 2, -1)
  blocks.{0..1}.k:
    from: layers.{i}.k
    shape: [2, 32]
    dtype: f4_e2m1fn
    scaling: nvfp4
    amax_of: cat(0, layers.{i}.q, layers.{i}.k)
  interleaved: cat(1, codebook | slice(:, 0:8:2), codebook | slice(:, 1:8:2))
  conv.v: conv.v
  conv.g: conv.g | expand(-1, 2, -1)
  low.{0..13}: low.{i}
