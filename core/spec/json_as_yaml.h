// The few places where JSON is not YAML as libyaml reads it.
#ifndef SAMESEED_CORE_SPEC_JSON_AS_YAML_H_
#define SAMESEED_CORE_SPEC_JSON_AS_YAML_H_

#include <string>

#include "absl/strings/string_view.h"

namespace sameseed {

// Respells JSON's strings, in valid UTF-8, so that YAML gives them the same values. Lines keep
// their numbers.
std::string JsonAsYaml(absl::string_view json);

}  // namespace sameseed

#endif  // SAMESEED_CORE_SPEC_JSON_AS_YAML_H_
