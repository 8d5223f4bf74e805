#include "core/io/npy.h"

#include <algorithm>
#include <cstring>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "core/base/status.h"
#include "core/base/text.h"

namespace sameseed {
namespace {

// What follows 'key': in the header's Python dictionary.
absl::string_view After(absl::string_view header, absl::string_view key) {
  const size_t at = header.find(key);
  const size_t colon = at == absl::string_view::npos ? at : header.find(':', at);
  if (colon == absl::string_view::npos) return "";
  return absl::StripLeadingAsciiWhitespace(header.substr(colon + 1));
}

}  // namespace

absl::StatusOr<FileHeader> NpyHeader(const Task& task) {
  const DtypeInfo& info = Info(task.region.dtype);
  if (info.npy.empty()) {
    return BadInput("npy cannot hold ", info.name, ", since NumPy has no such dtype; write a ",
                    ".safetensors file, or use --dtype f32 or f16");
  }
  const Shape shape = LocalShape(task.region.slice);
  std::string text = absl::StrCat("{'descr': '", info.npy, "', 'fortran_order': False, 'shape': (",
                                  absl::StrJoin(shape, ", "), shape.size() == 1 ? "," : "", "), }");
  // NumPy leaves room for the first axis to grow to 21 digits, and aligns the data to 64 bytes.
  if (!shape.empty()) text.append(21 - absl::StrCat(shape[0]).size(), ' ');
  text.append(64 - (text.size() + 11) % 64, ' ');
  text += '\n';
  std::string header(kNpyMagic);
  header += {1, 0, static_cast<char>(text.size() & 255), static_cast<char>(text.size() >> 8)};
  header += text;
  return FileHeader{header, {header.size()}, header.size() + task.bytes()};
}

absl::StatusOr<StoredSlice> ParseNpy(absl::string_view start, uint64_t file_size) {
  if (start.size() < 12) return BadInput("the file is truncated within its npy header");
  const size_t length_bytes = start[6] == 1 ? 2 : 4;
  uint32_t length = 0;
  std::memcpy(&length, &start[8], length_bytes);
  const uint64_t offset = 8 + length_bytes + length;
  if (offset > kMaxNpyHeader) return BadInput("its npy header is over the limit of 64 KiB");
  if (offset > start.size()) return BadInput("the file is truncated within its npy header");
  const absl::string_view header = start.substr(8 + length_bytes, length);

  absl::string_view descr = After(header, "descr");
  const absl::string_view sizes = After(header, "shape");
  if (descr.empty() || !absl::StartsWith(sizes, "(")) return BadInput("bad npy header");
  descr = descr.substr(1, descr.find(descr[0], 1) - 1);
  if (descr == "|O") return BadInput("is a pickle of Python objects, which sameseed does not open");
  const auto* info = std::find_if(AllDtypes().begin(), AllDtypes().end(), [&](const DtypeInfo& i) {
    return !i.npy.empty() && descr.find_first_of("<>|") == 0 && i.npy.substr(1) == descr.substr(1);
  });
  if (info == AllDtypes().end()) {
    return BadInput("holds the npy dtype ", Excerpt(descr), ", which sameseed does not make");
  }
  SAMESEED_ASSIGN_OR_RETURN(const Shape shape,
                            At("bad npy header", ParseShape(sizes.substr(0, sizes.find(')') + 1))));
  StoredSlice part = {"", "", Region::All(info->dtype, shape), offset};
  part.big_endian = descr[0] == '>';
  part.column_major = shape.size() > 1 && absl::StartsWith(After(header, "fortran_order"), "True");
  const uint64_t wanted = offset + part.region.bytes();
  if (wanted == file_size) return part;
  return BadInput(wanted > file_size ? "the file is truncated" : "bytes follow the array",
                  ": its header describes ", wanted, " bytes, but it holds ", file_size);
}

}  // namespace sameseed
