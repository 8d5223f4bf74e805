#include <algorithm>
#include <nlohmann/json.hpp>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "core/io/safetensors.h"

namespace sameseed {
namespace {

// Reads JSON as a flat series of scalars, each with the keys that lead to it. Unlike a tree, that
// takes no memory for what is passed over, and shows keys that are repeated.
class Walker : public nlohmann::json_sax<nlohmann::json> {
 public:
  absl::Status Walk(absl::string_view json) {
    nlohmann::json::sax_parse(json.begin(), json.end(), this);
    return status_;
  }

  bool null() override { return Keep(OnOther()); }
  bool boolean(bool /*value*/) override { return Keep(OnOther()); }
  bool number_integer(int64_t /*value*/) override { return Keep(OnOther()); }
  bool number_unsigned(uint64_t value) override { return Keep(OnNumber(value)); }
  bool number_float(double /*value*/, const std::string& /*text*/) override {
    return Keep(OnOther());
  }
  bool string(std::string& value) override { return Keep(OnText(value)); }
  bool binary(binary_t& /*value*/) override { return Keep(OnOther()); }
  bool start_object(size_t /*size*/) override { return Open(); }
  bool start_array(size_t /*size*/) override {
    return path_.empty() ? Keep(BadInput("it is not a JSON object")) : Open();
  }
  bool end_object() override { return Close(); }
  bool end_array() override { return Close(); }
  bool key(std::string& key) override {
    path_.back() = key;
    return Keep(OnKey());
  }
  bool parse_error(size_t position, const std::string& /*token*/,
                   const nlohmann::json::exception& /*error*/) override {
    return Keep(BadInput("it is not valid JSON, at byte ", position));
  }

 protected:
  const std::vector<std::string>& path() const { return path_; }

  virtual absl::Status OnKey() { return absl::OkStatus(); }
  virtual absl::Status OnText(const std::string& text) = 0;
  virtual absl::Status OnNumber(uint64_t /*number*/) { return OnOther(); }
  virtual absl::Status OnOther() { return absl::OkStatus(); }

 private:
  bool Keep(const absl::Status& status) {
    status_.Update(status);
    return status_.ok();
  }
  bool Open() {
    path_.emplace_back();
    return path_.size() <= 32 || Keep(BadInput("its nesting is over the limit of 32 deep"));
  }
  bool Close() {
    path_.pop_back();
    return true;
  }

  std::vector<std::string> path_;
  absl::Status status_;
};

struct Entry {
  std::string name;
  std::string dtype;
  Shape shape;
  bool has_shape = false;
  Shape offsets;
};

class HeaderWalker final : public Walker {
 public:
  std::vector<Entry> entries;
  absl::flat_hash_map<std::string, std::string> parts;

 private:
  bool InTensor() const { return !path().empty() && path()[0] != "__metadata__"; }
  bool InField(size_t depth, absl::string_view field) const {
    return InTensor() && path().size() == depth && path()[1] == field;
  }

  absl::Status OnKey() override {
    if (InTensor() && path().size() == 1) entries.emplace_back().name = path()[0];
    if (InField(2, "shape")) entries.back().has_shape = true;
    return entries.size() > 2000000 ? BadInput("it is over the limit of 2,000,000 tensors")
                                    : absl::OkStatus();
  }

  absl::Status OnText(const std::string& text) override {
    if (InField(2, "dtype")) entries.back().dtype = text;
    if (InTensor() || path().size() != 2) return OnOther();
    absl::string_view name = path()[1];
    if (absl::ConsumePrefix(&name, kPartKey)) parts[name] = text;
    return absl::OkStatus();
  }

  absl::Status OnNumber(uint64_t number) override {
    if (!InField(3, "shape") && !InField(3, "data_offsets")) return OnOther();
    Shape& list = path()[1] == "shape" ? entries.back().shape : entries.back().offsets;
    if (list.size() <= kMaxRank) list.push_back(number);
    return absl::OkStatus();
  }

  absl::Status OnOther() override {
    if (path().empty()) return BadInput("it is not a JSON object");
    if (!InTensor() || path().size() < 2 || (path()[1] != "shape" && path()[1] != "data_offsets")) {
      return absl::OkStatus();
    }
    return BadInput(Excerpt(path()[0]), ": ", path()[1], " must be a list of whole numbers");
  }
};

class IndexWalker final : public Walker {
 public:
  std::vector<std::pair<std::string, std::string>> files;

 private:
  absl::Status OnText(const std::string& text) override {
    if (path().size() == 2 && path()[0] == "weight_map") files.emplace_back(path()[1], text);
    return absl::OkStatus();
  }
};

absl::StatusOr<Slice> SliceOf(absl::string_view text, const Shape& shape) {
  SAMESEED_ASSIGN_OR_RETURN(const SlicePattern pattern, SlicePattern::Parse(text));
  return pattern.Of(shape);
}

absl::Status PlaceInWhole(absl::string_view metadata, Region& region) {
  const std::vector<absl::string_view> fields = absl::StrSplit(metadata, absl::MaxSplits(';', 3));
  if (fields.size() != 3) return BadInput("is not SHAPE;SLICE;OWNED");
  const Shape local = region.shape;
  SAMESEED_ASSIGN_OR_RETURN(region.shape, ParseShape(fields[0]));
  SAMESEED_ASSIGN_OR_RETURN(region.slice, SliceOf(fields[1], region.shape));
  SAMESEED_ASSIGN_OR_RETURN(region.owned, SliceOf(fields[2], region.shape));
  if (LocalShape(region.slice) == local && Intersect(region.owned, region.slice) == region.owned) {
    return absl::OkStatus();
  }
  return BadInput("does not fit the stored shape ", FormatShape(local));
}

absl::StatusOr<StoredSlice> PartOf(const Entry& entry, const std::string* metadata) {
  if (entry.dtype.empty() || !entry.has_shape || entry.offsets.size() != 2 ||
      entry.offsets[0] > entry.offsets[1]) {
    return BadInput("needs a dtype, a shape and two rising data_offsets");
  }
  SAMESEED_RETURN_IF_ERROR(CheckShape(entry.shape));
  const uint64_t size = entry.offsets[1] - entry.offsets[0];
  StoredSlice part = {entry.name, "", Region::All(Dtype::kU8, {size}), entry.offsets[0]};
  const auto* info = std::find_if(AllDtypes().begin(), AllDtypes().end(),
                                  [&](const DtypeInfo& i) { return i.safetensors == entry.dtype; });
  if (info == AllDtypes().end()) {
    part.foreign_type = absl::StrCat(Printable(entry.dtype), FormatShape(entry.shape));
    return part;
  }
  part.region = Region::All(info->dtype, entry.shape);
  if (part.region.bytes() != size) {
    return BadInput(info->name, " ", FormatShape(entry.shape), " takes ", part.region.bytes(),
                    " bytes, but its data_offsets span ", size);
  }
  if (metadata != nullptr) {
    SAMESEED_RETURN_IF_ERROR(At("its slice's metadata", PlaceInWhole(*metadata, part.region)));
  }
  return part;
}

absl::Status CheckPacking(std::vector<StoredSlice>& parts, uint64_t data_size) {
  std::sort(parts.begin(), parts.end(),
            [](const auto& a, const auto& b) { return a.name < b.name; });
  std::vector<std::pair<uint64_t, uint64_t>> spans;
  for (size_t i = 0; i < parts.size(); ++i) {
    if (i > 0 && parts[i].name == parts[i - 1].name) {
      return BadInput("the header names ", Excerpt(parts[i].name), " twice");
    }
    spans.emplace_back(parts[i].offset, parts[i].offset + parts[i].region.bytes());
  }
  std::sort(spans.begin(), spans.end());
  uint64_t end = 0;
  for (const auto& span : spans) {
    if (span.first != end)
      return BadInput("the tensors overlap or leave a gap, at data byte ", end);
    end = span.second;
  }
  if (end > data_size) {
    return BadInput("the file is truncated: its header describes ", end, " bytes of tensors, but ",
                    "it holds ", data_size);
  }
  if (end < data_size) return BadInput(Count(data_size - end, "byte"), " follow the last tensor");
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<StoredSlice>> ParseSafetensors(absl::string_view json,
                                                          uint64_t file_size) {
  HeaderWalker walker;
  SAMESEED_RETURN_IF_ERROR(At("bad safetensors header", walker.Walk(json)));
  std::vector<StoredSlice> parts;
  parts.reserve(walker.entries.size());
  for (const Entry& entry : walker.entries) {
    const auto metadata = walker.parts.find(entry.name);
    absl::StatusOr<StoredSlice> part =
        PartOf(entry, metadata == walker.parts.end() ? nullptr : &metadata->second);
    if (!part.ok()) return At(Excerpt(entry.name), part.status());
    parts.push_back(*std::move(part));
  }
  const uint64_t data_start = 8 + json.size();
  SAMESEED_RETURN_IF_ERROR(CheckPacking(parts, file_size - std::min(file_size, data_start)));
  for (StoredSlice& part : parts) part.offset += data_start;
  return parts;
}

absl::StatusOr<std::vector<std::pair<std::string, std::string>>> ParseIndex(
    absl::string_view json) {
  IndexWalker walker;
  SAMESEED_RETURN_IF_ERROR(At("bad index", walker.Walk(json)));
  if (walker.files.empty()) return BadInput("bad index: it has no weight_map");
  return std::move(walker.files);
}

}  // namespace sameseed
