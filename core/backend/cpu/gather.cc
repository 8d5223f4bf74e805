#include "core/backend/cpu/gather.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "core/base/arithmetic.h"
#include "core/base/status.h"

namespace sameseed {
namespace {

using Axis = IndexMap::Axis;

// An axis that repeats one element is the worst to read along, not the best.
bool IsCloserInSource(const Axis& a, const Axis& b) {
  return a.source_stride - 1 < b.source_stride - 1;
}

// A brick's values were read along its second axis. They are written along whichever is closer in
// the target, since a long stride would put every store in one set of the cache.
template <size_t kSize>
void Scatter(Axis across, Axis along, const uint8_t* values, uint8_t* out) {
  const auto copy = [&](uint64_t i, uint64_t j) {
    std::memcpy(out + (i * across.target_stride + j * along.target_stride) * kSize,
                values + (i * along.size + j) * kSize, kSize);
  };
  if (along.target_stride == 1) {
    for (uint64_t i = 0; i < across.size; ++i) {
      std::memcpy(out + i * across.target_stride * kSize, values + i * along.size * kSize,
                  along.size * kSize);
    }
  } else if (across.size > 1 && across.target_stride < along.target_stride) {
    for (uint64_t j = 0; j < along.size; ++j) {
      for (uint64_t i = 0; i < across.size; ++i) copy(i, j);
    }
  } else {
    for (uint64_t i = 0; i < across.size; ++i) {
      for (uint64_t j = 0; j < along.size; ++j) copy(i, j);
    }
  }
}

class Gatherer {
 public:
  Gatherer(const CpuKernels& kernels, const Reading& reading, uint64_t first, uint8_t* out)
      : kernels_(kernels),
        reading_(reading),
        size_(BytesOf(PlainDtype(reading.encoding), 1)),
        first_(first),
        out_(out) {}

  absl::Status Add(IndexMap map) {
    auto& axes = map.axes;
    while (axes.size() < 2) axes.insert(axes.begin(), {1, 0, 0});
    const auto closest = std::min_element(axes.begin(), axes.end(), IsCloserInSource);
    std::rotate(closest, closest + 1, axes.end());
    return AddFrom(0, map);
  }

 private:
  // The last two axes are cut into bricks, and those before them are taken an index at a time.
  absl::Status AddFrom(size_t outer, IndexMap map) {
    if (outer + 2 == map.axes.size()) {
      return IsTransposedDraw(map) ? AddTransposedDraw(map) : AddBricks(map);
    }
    const Axis axis = map.axes[outer];
    for (uint64_t i = 0; i < axis.size; ++i) {
      SAMESEED_RETURN_IF_ERROR(AddFrom(outer + 1, map));
      map.source += axis.source_stride;
      map.target += axis.target_stride;
    }
    return absl::OkStatus();
  }

  // Whether a block's four words go to four rows of the target, at the same place in each.
  bool IsTransposedDraw(const IndexMap& map) const {
    const Axis across = map.axes[map.axes.size() - 2];
    const Axis along = map.axes.back();
    return reading_.source->values_follow_words() && !reading_.source->gives_words() &&
           along.source_stride == 1 && across.source_stride % 4 == 0 &&
           across.target_stride < along.target_stride && across.size >= kKernelStride / 4;
  }

  // Vectors run along the target's rows, four at a time, so that no value is moved on its own.
  absl::Status AddTransposedDraw(const IndexMap& map) {
    constexpr uint64_t kWidth = kTileElements / 4;
    const Source& source = *reading_.source;
    const Axis across = map.axes[map.axes.size() - 2];
    const Axis along = map.axes.back();
    const uint64_t step = across.source_stride / 4;
    for (uint64_t j = 0; j < along.size;) {
      const auto [block, lane] = PositionOf(source.sequence, map.source + j);
      const uint64_t rows = std::min<uint64_t>(4 - lane, along.size - j);
      for (uint64_t i = 0; i < across.size; i += kWidth) {
        const uint64_t count = std::min(kWidth, across.size - i);
        kernels_.transposed_words(source.sequence, block + i * step, step,
                                  CeilDivide(count, kKernelStride) * kKernelStride, tile_.bits,
                                  kWidth);
        for (uint64_t row = 0; row < rows; ++row) {
          uint32_t* words = tile_.bits + (lane + row) * kWidth;
          uint8_t* out = out_ + 4 * (map.target - first_ + i * across.target_stride +
                                     (j + row) * along.target_stride);
          if (across.target_stride == 1 && count % kKernelStride == 0) {
            kernels_.values(*source.distribution(), words, count, out);
            continue;
          }
          kernels_.values(*source.distribution(), words, count, values_.data());
          Scatter<4>({1, 0, 0}, {count, 0, across.target_stride}, values_.data(), out);
        }
      }
      j += rows;
    }
    return absl::OkStatus();
  }

  absl::Status AddBricks(const IndexMap& map) {
    const Axis across = map.axes[map.axes.size() - 2];
    const Axis along = map.axes.back();
    const uint64_t longest = along.target_stride == 1
                                 ? kTileElements
                                 : std::max<uint64_t>(kTileElements / across.size, 128);
    const uint64_t length = std::min(along.size, longest);
    const uint64_t width = kTileElements / length;
    for (uint64_t i = 0; i < across.size; i += width) {
      for (uint64_t j = 0; j < along.size; j += length) {
        const IndexMap brick = {
            map.source + i * across.source_stride + j * along.source_stride,
            map.target + i * across.target_stride + j * along.target_stride,
            {{std::min(width, across.size - i), across.source_stride, across.target_stride},
             {std::min(length, along.size - j), along.source_stride, along.target_stride}}};
        SAMESEED_RETURN_IF_ERROR(
            TileReader(kernels_, reading_, brick).Next(brick.size(), tile_, values_.data()));
        const auto scatter = size_ == 4 ? Scatter<4> : size_ == 8 ? Scatter<8> : Scatter<1>;
        scatter(brick.axes[0], brick.axes[1], values_.data(),
                out_ + (brick.target - first_) * size_);
      }
    }
    return absl::OkStatus();
  }

  const CpuKernels& kernels_;
  const Reading& reading_;
  const size_t size_;
  const uint64_t first_;
  uint8_t* const out_;
  Tile tile_;
  alignas(64) std::array<uint8_t, kTileElements * sizeof(int64_t)> values_;
};

}  // namespace

bool ReadsInOrder(const Patch& patch) {
  const auto& axes = patch.map.axes;
  return patch.map.contiguous() && std::none_of(axes.begin(), axes.end(), [&](const Axis& axis) {
           return IsCloserInSource(axis, axes.back());
         });
}

absl::Status Gather(const CpuKernels& kernels, const Reading& reading, IndexMap map, uint64_t first,
                    uint8_t* out) {
  return Gatherer(kernels, reading, first, out).Add(std::move(map));
}

}  // namespace sameseed
