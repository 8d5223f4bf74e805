// What the parts of sameseed._core share. _core.pyi documents the module. Numbers that users give
// arrive as text, so that they meet the same parsers, and the same errors, as flags and manifests.
#ifndef SAMESEED_CLIENT_PYTHON_BINDINGS_H_
#define SAMESEED_CLIENT_PYTHON_BINDINGS_H_

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "client/python/calls.h"
#include "core/engine/engine.h"

namespace sameseed::python {

using Text = std::optional<std::string>;
using Numbers = std::vector<uint64_t>;
using Addresses = std::vector<uintptr_t>;
using Pair = std::pair<uint64_t, uint64_t>;
using Box = std::vector<Pair>;

// What Python holds. Work on another thread can share the object without needing the GIL to let go.
template <typename T>
struct Handle {
  T* operator->() const { return shared.get(); }
  T& operator*() const { return *shared; }

  std::shared_ptr<T> shared;
};

inline Slice SliceOf(const Box& box) {
  Slice slice;
  for (const auto& [begin, end] : box) slice.push_back({begin, end});
  return slice;
}

template <typename Ranges>
Box BoxOf(const Ranges& ranges) {
  Box box;
  for (const Range range : ranges) box.emplace_back(range.begin, range.end);
  return box;
}

inline Numbers NumbersOf(const Shape& shape) { return {shape.begin(), shape.end()}; }

inline std::string StringOf(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

inline std::vector<Pair> PairsOf(const std::vector<Checksum>& checksums) {
  std::vector<Pair> pairs(checksums.size());
  for (size_t i = 0; i < pairs.size(); ++i) pairs[i] = {checksums[i].crc64, checksums[i].share};
  return pairs;
}

// The addresses, once the system has been told that they are about to be filled.
std::vector<uint8_t*> HostMemory(const std::vector<Task>& tasks, const Addresses& addresses);

void BindPlans(nb::module_& m);
void BindIndexMaps(nb::module_& m);
void BindEngine(nb::module_& m);
void BindLibrary(nb::module_& m);
void BindAudit(nb::module_& m);
void BindClient(nb::module_& m);

}  // namespace sameseed::python

#endif  // SAMESEED_CLIENT_PYTHON_BINDINGS_H_
