#include "client/c/sameseed.h"

#include <algorithm>
#include <cstring>
#include <new>

#include "core/base/process.h"
#include "core/base/text.h"
#include "core/check/verify.h"
#include "core/engine/memory_sink.h"
#include "core/library/generate.h"

struct sameseed_engine {
  sameseed::Context context() const { return {*generator, *cpu}; }

  std::shared_ptr<sameseed::Engine> generator;
  std::shared_ptr<sameseed::Engine> cpu;
};

struct sameseed_options {
  sameseed::OpenOptions options;
};

struct sameseed_model {
  std::shared_ptr<const sameseed::Weights> weights;
  std::vector<std::vector<sameseed_range>> slices;
  std::vector<sameseed_tensor> tensors;
  absl::flat_hash_map<std::string, size_t> numbers;
};

namespace sameseed {
namespace {

thread_local std::string last_error;

template <typename Work>
sameseed_status Guarded(Work work) noexcept {
  try {
    const absl::Status status = work();
    last_error = std::string(status.message());
    return static_cast<sameseed_status>(ExitStatusOf(status));
  } catch (const std::bad_alloc&) {
    last_error = "out of memory";  // Short enough to need none.
  } catch (const std::exception& error) {
    last_error = error.what();
  }
  return SAMESEED_FAILURE;
}

absl::Status NotNull(std::initializer_list<std::pair<const char*, const void*>> arguments) {
  for (const auto& [name, pointer] : arguments) {
    if (pointer == nullptr) return BadInput(name, ": is NULL");
  }
  return absl::OkStatus();
}

absl::Status CheckRoom(const char* name, uint64_t room, uint64_t needed) {
  if (room >= needed) return absl::OkStatus();
  return BadInput(name, ": has room for ", room, ", but ", needed, " is needed");
}

absl::Status CheckNumber(const sameseed_model& model, size_t tensor) {
  if (tensor < model.tensors.size()) return absl::OkStatus();
  return BadInput("tensor: is ", tensor, ", but the model has ",
                  Count(model.tensors.size(), "tensor"));
}

absl::Status Open(const absl::StatusOr<Manifest>& manifest, const sameseed_options* options,
                  sameseed_model*& out) {
  if (!manifest.ok()) return manifest.status();
  auto model = std::make_unique<sameseed_model>();
  SAMESEED_ASSIGN_OR_RETURN(
      model->weights,
      Weights::Open(*manifest, options != nullptr ? options->options : OpenOptions()));
  for (const Task& task : model->weights->tasks()) {
    std::vector<sameseed_range>& slice = model->slices.emplace_back();
    for (const Range range : task.region.slice) slice.push_back({range.begin, range.end});
    const DtypeInfo& info = Info(task.region.dtype);
    model->tensors.push_back({task.name.c_str(), task.name.size(), info.name.data(), info.bits,
                              slice.size(), task.region.shape.data(), slice.data(), task.bytes()});
  }
  for (const Selection::Row& row : model->weights->selection().Rows())
    model->numbers.emplace(row.name, row.task);
  out = model.release();
  return absl::OkStatus();
}

absl::StatusOr<Task> Sliced(const Task& task, const sameseed_range* ranges, size_t rank) {
  if (ranges == nullptr) return task;
  if (task.part != Part::kValues)
    return BadInput("slice: scales take none; use the \"slice\" or \"shard\" option");
  if (rank != task.slice.size())
    return BadInput("rank: is ", rank, ", but the tensor's is ", task.slice.size());
  Slice slice;
  for (size_t axis = 0; axis < rank; ++axis)
    slice.push_back({ranges[axis].begin, ranges[axis].end});
  SAMESEED_RETURN_IF_ERROR(At("slice", CheckSlice(slice, task.region.shape)));
  return TaskOf(task.plan, task.encoding().Unpacked(slice));
}

absl::Status FillBuffer(const Weights& weights, const Task& task, const sameseed_buffer& buffer,
                        const Context& context) {
  SAMESEED_RETURN_IF_ERROR(At(Label(task.name), CheckRoom("buffer", buffer.size, task.bytes())));
  if (task.bytes() > 0) SAMESEED_RETURN_IF_ERROR(NotNull({{"the buffer's data", buffer.data}}));
  if (buffer.memory == SAMESEED_CUDA_MEMORY || buffer.memory == SAMESEED_HIP_MEMORY) {
    const gpu::Api api = buffer.memory == SAMESEED_HIP_MEMORY ? gpu::Api::kHip : gpu::Api::kCuda;
    return FillDevice(weights, {&task, 1}, {&buffer.data, 1}, {buffer.device, api}, buffer.stream,
                      context);
  }
  if (buffer.memory != SAMESEED_HOST_MEMORY)
    return BadInput("buffer: unknown memory ", buffer.memory);
  MemorySink sink({static_cast<uint8_t*>(buffer.data)});
  return Fill(weights, {&task, 1}, sink, context);
}

}  // namespace
}  // namespace sameseed

using namespace sameseed;  // The interface's functions must be in the global namespace.

const char* sameseed_version() { return Version().data(); }

const char* sameseed_last_error() { return last_error.c_str(); }

sameseed_status sameseed_engine_new(const char* device, int threads, sameseed_engine** engine) {
  return Guarded([&]() -> absl::Status {
    SAMESEED_RETURN_IF_ERROR(NotNull({{"engine", engine}}));
    *engine = nullptr;
    EngineOptions options = {.threads = threads};
    SAMESEED_RETURN_IF_ERROR(
        At("device", ChooseDevice(device != nullptr ? device : "cpu", options)));
    sameseed_engine made;
    SAMESEED_ASSIGN_OR_RETURN(made.generator, Engine::Create(options));
    made.cpu = made.generator;
    if (made.cpu->dispatcher().has_gpus()) {
      SAMESEED_ASSIGN_OR_RETURN(made.cpu, Engine::Create({DeviceChoice::kCpu, threads}));
    }
    *engine = new sameseed_engine(std::move(made));
    return absl::OkStatus();
  });
}

void sameseed_engine_free(sameseed_engine* engine) { delete engine; }

sameseed_status sameseed_options_new(sameseed_options** options) {
  return Guarded([&] {
    SAMESEED_RETURN_IF_ERROR(NotNull({{"options", options}}));
    *options = new sameseed_options;
    return absl::OkStatus();
  });
}

void sameseed_options_free(sameseed_options* options) { delete options; }

sameseed_status sameseed_options_set(sameseed_options* options, const char* name,
                                     const char* value) {
  return Guarded([&] {
    SAMESEED_RETURN_IF_ERROR(NotNull({{"options", options}, {"name", name}, {"value", value}}));
    return At(Printable(name), options->options.Set(name, value));
  });
}

sameseed_status sameseed_model_open(const char* path, const sameseed_options* options,
                                    sameseed_model** model) {
  return Guarded([&] {
    if (model != nullptr) *model = nullptr;
    SAMESEED_RETURN_IF_ERROR(NotNull({{"path", path}, {"model", model}}));
    return Open(Manifest::Load(path), options, *model);
  });
}

sameseed_status sameseed_model_parse(const char* text, size_t size, const sameseed_options* options,
                                     sameseed_model** model) {
  return Guarded([&] {
    if (model != nullptr) *model = nullptr;
    SAMESEED_RETURN_IF_ERROR(NotNull({{"text", text}, {"model", model}}));
    return Open(Manifest::Parse({text, size}, "<manifest>"), options, *model);
  });
}

void sameseed_model_free(sameseed_model* model) { delete model; }

size_t sameseed_model_size(const sameseed_model* model) {
  return model == nullptr ? 0 : model->tensors.size();
}

sameseed_status sameseed_model_find(const sameseed_model* model, const char* name, size_t* tensor) {
  return Guarded([&] {
    SAMESEED_RETURN_IF_ERROR(NotNull({{"model", model}, {"name", name}, {"tensor", tensor}}));
    const auto found = model->numbers.find(name);
    if (found == model->numbers.end()) {
      std::vector<absl::string_view> names;
      for (const Task& task : model->weights->tasks()) names.emplace_back(task.name);
      return BadInput("there is no tensor ", Excerpt(name), DidYouMean(name, names));
    }
    *tensor = found->second;
    return absl::OkStatus();
  });
}

sameseed_status sameseed_model_tensor(const sameseed_model* model, size_t tensor,
                                      const sameseed_tensor** description) {
  return Guarded([&] {
    SAMESEED_RETURN_IF_ERROR(NotNull({{"model", model}, {"description", description}}));
    SAMESEED_RETURN_IF_ERROR(CheckNumber(*model, tensor));
    *description = &model->tensors[tensor];
    return absl::OkStatus();
  });
}

sameseed_status sameseed_fill(sameseed_engine* engine, const sameseed_model* model, size_t tensor,
                              const sameseed_range* slice, size_t rank,
                              const sameseed_buffer* buffer) {
  return Guarded([&]() -> absl::Status {
    SAMESEED_RETURN_IF_ERROR(NotNull({{"engine", engine}, {"model", model}, {"buffer", buffer}}));
    SAMESEED_RETURN_IF_ERROR(CheckNumber(*model, tensor));
    const Task& chosen = model->weights->tasks()[tensor];
    SAMESEED_ASSIGN_OR_RETURN(const Task task, At(Label(chosen.name), Sliced(chosen, slice, rank)));
    return FillBuffer(*model->weights, task, *buffer, engine->context());
  });
}

sameseed_status sameseed_hash(sameseed_engine* engine, const sameseed_model* model,
                              sameseed_checksum* checksums, size_t count, char* digest,
                              size_t digest_size) {
  return Guarded([&] {
    SAMESEED_RETURN_IF_ERROR(NotNull({{"engine", engine}, {"model", model}}));
    if (checksums != nullptr)
      SAMESEED_RETURN_IF_ERROR(CheckRoom("checksums", count, model->tensors.size()));
    if (digest != nullptr)
      SAMESEED_RETURN_IF_ERROR(CheckRoom("digest", digest_size, SAMESEED_DIGEST_SIZE));
    Checksums made;
    SAMESEED_RETURN_IF_ERROR(Generate(*model->weights, nullptr, engine->context(), made));
    for (size_t i = 0; checksums != nullptr && i < made.of_tasks.size(); ++i) {
      checksums[i] = {made.of_tasks[i].crc64, made.of_tasks[i].share};
    }
    const std::string text = made.digest.value_or("");
    if (digest != nullptr) std::memcpy(digest, text.c_str(), text.size() + 1);
    return absl::OkStatus();
  });
}

sameseed_status sameseed_verify(sameseed_engine* engine, const sameseed_model* model,
                                const char* const* paths, size_t count) {
  return Guarded([&]() -> absl::Status {
    SAMESEED_RETURN_IF_ERROR(NotNull({{"engine", engine}, {"model", model}, {"paths", paths}}));
    if (std::count(paths, paths + count, nullptr) > 0) return BadInput("paths: one is NULL");
    SAMESEED_ASSIGN_OR_RETURN(const Verdict verdict,
                              Verify(model->weights, {paths, paths + count}, engine->context()));
    return verdict.ok() ? absl::OkStatus() : Mismatch(verdict.ToString());
  });
}
