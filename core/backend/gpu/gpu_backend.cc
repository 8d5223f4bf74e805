#include "core/backend/gpu/gpu_backend.h"

#include <algorithm>

#include "core/backend/gpu/kernel.h"
#include "core/base/arithmetic.h"
#include "core/base/status.h"

namespace sameseed {
namespace {

// A launch costs microseconds, so slices that break into smaller rectangles are left to the CPU.
constexpr uint64_t kLeastRectangle = 4096;

// A job ends with a CRC shift that costs as much as many rows do.
constexpr uint64_t kLeastRowsWhenSumming = 16;

// The largest rectangle that starts at `range.begin`. A long run is folded into rows of `fold`.
gpu::Rectangle NextRectangle(const Layout& layout, Range range, uint64_t fold) {
  const uint64_t run = layout.run_length();
  const uint64_t within = range.begin % run;
  gpu::Rectangle rectangle = {range.begin, layout.GlobalOf(range.begin), 0, 1, 0};
  if (within == 0 && range.size() >= 2 * run) {
    const Layout::Axis& axis = layout.axes()[0];
    rectangle.rows = std::min(range.size() / run, axis.count - range.begin / run % axis.count);
    rectangle.width = run;
    rectangle.stride = axis.stride;
  }
  if (rectangle.rows == 1 || (rectangle.rows < kLeastRowsWhenSumming && run > 1024 * fold)) {
    const uint64_t length = std::min(run - within, range.size());
    rectangle.width = rectangle.stride = std::min(length, fold);
    rectangle.rows = length / rectangle.width;
  }
  return rectangle;
}

// The groups from the start of a piece's first band to the end of its last.
Range GroupsOf(const format::GroupGrid& grid, Range range) {
  const uint64_t first = GroupAt(grid, range.begin).group;
  const uint64_t last = GroupAt(grid, range.end - 1).group;
  return {first - first % grid.groups_across,
          last - last % grid.groups_across + grid.groups_across};
}

gpu::Launch LaunchFor(const Piece& piece) {
  const Plan& plan = *piece.task->plan;
  const DtypeInfo& info = Info(plan.dtype);
  gpu::Launch launch;
  launch.sequence = plan.sequence;
  launch.distribution = plan.distribution;
  if (info.narrow != nullptr) launch.narrow = *info.narrow;
  launch.element_size = info.size;
  launch.local_end = piece.range.end;
  launch.global_end = Elements(plan.shape);
  if (plan.scaling != Scaling::kNone) launch.grid = GridOf(plan, piece.task->slice);
  return launch;
}

}  // namespace

// Device memory that grows on demand, and loses its contents when it does.
class GpuBackend::Buffer {
 public:
  explicit Buffer(gpu::Device& device) : device_(device) {}
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer() { Release(); }

  gpu::Error Reserve(size_t size) {
    if (size <= size_) return "";
    Release();
    gpu::Error error = device_.Allocate(gpu::Memory::kDevice, size, &address_);
    if (error.empty()) size_ = size;
    return error;
  }

  template <typename T>
  T* As() const {
    return static_cast<T*>(address_);
  }

 private:
  void Release() {
    if (size_ > 0) device_.Free(gpu::Memory::kDevice, address_);
    size_ = 0;
  }

  gpu::Device& device_;
  void* address_ = nullptr;
  size_t size_ = 0;
};

// What one call needs to itself.
struct GpuBackend::Lane {
  explicit Lane(gpu::Device& owner) : device(owner), bytes(owner), groups(owner), sums(owner) {}
  ~Lane() {
    if (stream != nullptr) device.FreeStream(stream);
  }

  gpu::Device& device;
  gpu::Stream stream = nullptr;
  Buffer bytes;
  Buffer groups;
  Buffer sums;
};

GpuBackend::GpuBackend(std::unique_ptr<gpu::Device> device)
    : device_(std::move(device)), tables_(std::make_unique<Buffer>(*device_)) {}

GpuBackend::~GpuBackend() = default;

absl::Status GpuBackend::Check(const gpu::Error& error) const {
  return error.empty() ? absl::OkStatus() : absl::InternalError(absl::StrCat(name(), ": ", error));
}

template <typename Work>
absl::Status GpuBackend::OnLane(Work work) {
  std::unique_ptr<Lane> lane;
  if (const std::lock_guard lock(mutex_); !idle_lanes_.empty()) {
    lane = std::move(idle_lanes_.back());
    idle_lanes_.pop_back();
  }
  if (lane == nullptr) {
    lane = std::make_unique<Lane>(*device_);
    SAMESEED_RETURN_IF_ERROR(Check(device_->NewStream(&lane->stream)));
  }
  absl::Status status = work(*lane);
  // Waits even after an error: a copy still under way must not land on what the CPU redoes.
  status.Update(Check(device_->Wait(lane->stream)));
  const std::lock_guard lock(mutex_);
  if (status.ok()) idle_lanes_.push_back(std::move(lane));
  return status;
}

absl::StatusOr<std::shared_ptr<GpuBackend>> GpuBackend::Create(
    std::unique_ptr<gpu::Device> device) {
  std::shared_ptr<GpuBackend> backend(new GpuBackend(std::move(device)));
  const gpu::Tables tables = {format::kQuantileTable, CrcPowers()};
  SAMESEED_RETURN_IF_ERROR(backend->Check(backend->tables_->Reserve(sizeof(tables))));
  SAMESEED_RETURN_IF_ERROR(backend->OnLane([&](Lane& lane) {
    return backend->Upload(backend->tables_->As<void>(), &tables, sizeof(tables), lane.stream);
  }));
  return backend;
}

bool GpuBackend::Supports(const Task& task) const {
  if (task.part != Part::kValues || !task.plan->values_follow_words()) return false;
  const Layout layout(task.region.shape, task.region.slice);
  return layout.axes().size() < 2 || task.range.size() <= kLeastRectangle ||
         layout.run_length() * layout.axes()[0].count >= kLeastRectangle;
}

absl::Status GpuBackend::RunRectangles(const Piece& piece, gpu::Launch launch, gpu::Stream stream) {
  const Layout layout(piece.task->region.shape, piece.task->region.slice);
  const gpu::LaunchShape full = device_->full_shape();
  const uint64_t size = launch.element_size;
  const uint64_t unit = gpu::UnitElements(launch.element_size);
  launch.tables = tables_->As<gpu::Tables>();
  for (Range left = piece.range; left.size() > 0;) {
    const gpu::Rectangle rectangle = NextRectangle(layout, left, full.threads * unit);
    launch.rectangle = rectangle;
    launch.units_across = CeilDivide(rectangle.width, unit);
    launch.row_step = std::clamp<uint64_t>(
        uint64_t{full.blocks} * full.threads / launch.units_across, 1,
        CeilDivide(rectangle.rows, launch.sums != nullptr ? kLeastRowsWhenSumming : 1));
    const auto factor = [&](uint64_t stride) {
      return CrcShift(CrcPowers(), format::kCrcOne, launch.row_step * stride * size);
    };
    if (launch.sums != nullptr) launch.local_factor = factor(rectangle.width);
    if (launch.sum_global) launch.global_factor = factor(rectangle.stride);
    const auto blocks = static_cast<uint32_t>(std::min<uint64_t>(
        full.blocks, CeilDivide(launch.units_across * launch.row_step, full.threads)));
    SAMESEED_RETURN_IF_ERROR(Check(device_->Run(launch, {blocks, full.threads}, stream)));
    left.begin += rectangle.rows * rectangle.width;
    if (launch.out != nullptr) launch.out += rectangle.rows * rectangle.width * size;
  }
  return absl::OkStatus();
}

absl::Status GpuBackend::UploadScales(const Piece& piece, Lane& lane, gpu::Stream stream,
                                      gpu::Launch& launch) {
  const Range groups = GroupsOf(launch.grid, piece.range);
  const size_t size = groups.size() * sizeof(float);
  SAMESEED_RETURN_IF_ERROR(Check(lane.groups.Reserve(size)));
  launch.first_group = groups.begin;
  launch.scales = lane.groups.As<float>();
  const float* scales = &piece.scales->values[groups.begin - piece.scales->first_group];
  return Check(device_->Copy(lane.groups.As<float>(), scales, size, stream));
}

absl::Status GpuBackend::Fill(const Piece& piece, uint8_t* out, Checksum* checksum) {
  const Region& region = piece.task->region;
  const Layout layout(region.shape, region.slice);
  gpu::Launch launch = LaunchFor(piece);
  gpu::Sums sums = {0, 0};
  SAMESEED_RETURN_IF_ERROR(OnLane([&](Lane& lane) {
    if (piece.scales != nullptr) {
      SAMESEED_RETURN_IF_ERROR(UploadScales(piece, lane, lane.stream, launch));
    }
    if (out != nullptr) {
      SAMESEED_RETURN_IF_ERROR(Check(lane.bytes.Reserve(piece.bytes())));
      launch.out = lane.bytes.As<uint8_t>();
    }
    if (checksum != nullptr) {
      SAMESEED_RETURN_IF_ERROR(Check(lane.sums.Reserve(sizeof(sums))));
      launch.sums = lane.sums.As<gpu::Sums>();
      launch.sum_global = !layout.contiguous();
      SAMESEED_RETURN_IF_ERROR(Check(device_->Zero(launch.sums, sizeof(sums), lane.stream)));
    }
    SAMESEED_RETURN_IF_ERROR(RunRectangles(piece, launch, lane.stream));
    if (out != nullptr) {
      SAMESEED_RETURN_IF_ERROR(Check(device_->Copy(out, launch.out, piece.bytes(), lane.stream)));
    }
    if (checksum == nullptr) return absl::OkStatus();
    return Check(device_->Copy(&sums, launch.sums, sizeof(sums), lane.stream));
  }));
  if (checksum == nullptr) return absl::OkStatus();
  if (layout.contiguous()) {
    const uint64_t after = launch.global_end - (layout.GlobalOf(0) + piece.range.end);
    sums.global = CrcShift(CrcPowers(), sums.local, after * launch.element_size);
  }
  *checksum = FromRawCrcs(region, piece.range, sums.local, sums.global);
  return absl::OkStatus();
}

absl::Status GpuBackend::FindAmax(const Piece& piece, const AmaxTable& table) {
  gpu::Launch launch = LaunchFor(piece);
  const Range groups = GroupsOf(launch.grid, piece.range);
  std::vector<uint32_t> found(groups.size());
  const size_t size = found.size() * sizeof(uint32_t);
  SAMESEED_RETURN_IF_ERROR(OnLane([&](Lane& lane) {
    SAMESEED_RETURN_IF_ERROR(Check(lane.groups.Reserve(size)));
    launch.first_group = groups.begin;
    launch.amax = lane.groups.As<uint32_t>();
    SAMESEED_RETURN_IF_ERROR(Check(device_->Zero(launch.amax, size, lane.stream)));
    SAMESEED_RETURN_IF_ERROR(RunRectangles(piece, launch, lane.stream));
    return Check(device_->Copy(found.data(), launch.amax, size, lane.stream));
  }));
  for (size_t i = 0; i < found.size(); ++i) table.Raise(groups.begin + i, found[i]);
  return absl::OkStatus();
}

absl::Status GpuBackend::FillDevice(const Piece& piece, uint8_t* out, gpu::Stream stream) {
  gpu::Launch launch = LaunchFor(piece);
  launch.out = out;
  if (piece.scales == nullptr) return RunRectangles(piece, launch, stream);
  return OnLane([&](Lane& lane) {
    absl::Status status = UploadScales(piece, lane, stream, launch);
    if (status.ok()) status = RunRectangles(piece, launch, stream);
    status.Update(Check(device_->Wait(stream)));  // The lane's scales are in use until then.
    return status;
  });
}

absl::Status GpuBackend::Upload(void* to, const void* from, size_t size, gpu::Stream stream) {
  SAMESEED_RETURN_IF_ERROR(Check(device_->Copy(to, from, size, stream)));
  return Check(device_->Wait(stream));
}

}  // namespace sameseed
