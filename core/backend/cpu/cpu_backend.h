// The back end that can do everything.
#ifndef SAMESEED_CORE_BACKEND_CPU_CPU_BACKEND_H_
#define SAMESEED_CORE_BACKEND_CPU_CPU_BACKEND_H_

#include "core/backend/backend.h"
#include "core/backend/cpu/kernels.h"

namespace sameseed {

class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(const CpuKernels& kernels) : kernels_(kernels) {}

  const CpuKernels& kernels() const { return kernels_; }

  std::string name() const override { return "cpu:" + std::string(kernels_.target); }
  absl::Status Fill(const Piece& piece, uint8_t* out, Checksum* checksum) override;
  absl::Status FindAmax(const Piece& piece, const AmaxTable& table) override;

 private:
  const CpuKernels kernels_;
};

// Whether the checksum of a task's pieces takes no longer for more elements.
bool HashesWithoutGenerating(const Task& task);

}  // namespace sameseed

#endif  // SAMESEED_CORE_BACKEND_CPU_CPU_BACKEND_H_
