#include "core/base/document_text.h"

#include <unistd.h>

#include <cstring>
#include <locale>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "core/base/status.h"

namespace sameseed {
namespace {

absl::StatusOr<std::string> FromUtf16(absl::string_view bytes, bool big_endian) {
  if (bytes.size() % 2 != 0) return BadInput("is UTF-16 text that ends in mid-character");
  std::u16string units(bytes.size() / 2, 0);
  std::memcpy(units.data(), bytes.data(), bytes.size());
  if (big_endian) swab(bytes.data(), units.data(), static_cast<ssize_t>(bytes.size()));
  std::u8string text(3 * units.size(), 0);
  std::mbstate_t state = {};
  const char16_t* read = nullptr;
  char8_t* written = nullptr;
  std::use_facet<std::codecvt<char16_t, char8_t, std::mbstate_t>>(std::locale::classic())
      .out(state, units.data(), units.data() + units.size(), read, text.data(),
           text.data() + text.size(), written);
  if (read != units.data() + units.size())
    return BadInput("is UTF-16 text with a broken character");
  return std::string(text.data(), written);
}

std::string Tidy(absl::string_view text) {
  while (absl::ConsumePrefix(&text, "\xEF\xBB\xBF")) {
  }
  absl::ConsumeSuffix(&text, "\x1A");  // The end-of-file mark of DOS.
  std::string tidy;
  tidy.reserve(text.size() + 1);
  const auto end_line = [&] {
    tidy.resize(tidy.find_last_not_of(" \t") + 1);
    tidy += '\n';
  };
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] != '\n' && text[i] != '\r') {
      const size_t first = i;
      while (i + 1 < text.size() && text[i + 1] != '\n' && text[i + 1] != '\r') ++i;
      tidy.append(&text[first], i + 1 - first);
    } else if (text[i] == '\n' || i + 1 == text.size() || text[i + 1] != '\n') {
      end_line();
    }
  }
  if (!tidy.empty() && tidy.back() != '\n') end_line();
  return tidy;
}

}  // namespace

absl::StatusOr<std::string> DecodeText(absl::string_view bytes) {
  if (absl::StartsWith(bytes, absl::string_view("\xFF\xFE\0\0", 4)) ||
      absl::StartsWith(bytes, absl::string_view("\0\0\xFE\xFF", 4))) {
    return BadInput("is UTF-32 text; save it as UTF-8");
  }
  // Without a byte-order mark, UTF-16 shows in the zero half of its first character.
  const bool big = absl::StartsWith(bytes, "\xFE\xFF") || (bytes.size() > 1 && bytes[0] == 0);
  const bool little = absl::StartsWith(bytes, "\xFF\xFE") || (bytes.size() > 1 && bytes[1] == 0);
  if (!big && !little) return Tidy(bytes);
  SAMESEED_ASSIGN_OR_RETURN(const std::string text, FromUtf16(bytes, big));
  return Tidy(text);
}

std::string DescribeImpostor(absl::string_view first_bytes) {
  const auto starts = [&](absl::string_view prefix) {
    return absl::StartsWith(first_bytes, prefix);
  };
  if (starts("version https://git-lfs")) {
    return "is a Git LFS pointer, not the file itself; fetch that with: git lfs pull";
  }
  const bool pickle =
      starts("\x80\x02") || starts("\x80\x03") || starts("\x80\x04") || starts("\x80\x05");
  if (pickle || starts("PK\x03\x04")) {
    return absl::StrCat("is ", pickle ? "a pickle" : "a zip archive (an .npz, or a PyTorch pickle)",
                        ", which sameseed does not open; save the tensors as safetensors, or give "
                        "what torch.load returns to sameseed.torch.check");
  }
  if (starts("\x1F\x8B\x08")) return "is compressed with gzip; unpack it first";
  if (starts("GGUF")) return "is a GGUF file; sameseed reads safetensors and npy";
  if (starts("\x89HDF")) return "is an HDF5 file; sameseed reads safetensors and npy";
  if (absl::StartsWithIgnoreCase(first_bytes, "<!doctype html") || starts("<html")) {
    return "is a web page; the download probably failed";
  }
  return "";
}

}  // namespace sameseed
