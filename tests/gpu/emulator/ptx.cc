#include "tests/gpu/emulator/ptx.h"

#include <fstream>
#include <string_view>
#include <unordered_map>

#include "tests/gpu/emulator/stop.h"

namespace sameseed::emulator {
namespace {

using Words = std::vector<std::string>;

Words Split(std::string_view text, std::string_view separators) {
  Words words;
  for (size_t end = 0, start = 0; (start = text.find_first_not_of(separators, end)) != text.npos;) {
    end = text.find_first_of(separators, start);
    words.emplace_back(text.substr(start, end - start));
  }
  return words;
}

std::optional<Space> SpaceNamed(const std::string& name) {
  if (name == "global") return Space::kGlobal;
  if (name == "shared") return Space::kShared;
  if (name == "local") return Space::kLocal;
  if (name == "param") return Space::kParameter;
  return std::nullopt;
}

// Builds one kernel from its statements.
class KernelReader {
 public:
  void Read(std::string_view statement, int line) {
    statement_ = statement;
    line_ = line;
    Words words = Split(statement, " \t,{}[]()");
    if (words.empty()) return;
    if (words[0][0] == '.') return ReadDirective(words);
    if (words[0].back() == ':') {
      words[0].pop_back();
      labels_[words[0]] = kernel_.code.size();
      return;
    }
    Instruction instruction = {.line = line};
    if (words[0][0] == '@') {
      instruction.guard_value = words[0][1] != '!';
      instruction.guard = RegisterOf(words[0].substr(instruction.guard_value ? 1 : 2));
      words.erase(words.begin());
    }
    const std::string opcode = words[0];
    words.erase(words.begin());
    ReadInstruction(opcode, std::move(words), instruction);
  }

  Kernel Finish() {
    for (const auto& [index, label] : branches_) kernel_.code[index].target = labels_.at(label);
    return std::move(kernel_);
  }

 private:
  [[noreturn]] void Refuse() const {
    Stop("unknown instruction at line " + std::to_string(line_) + ": " + std::string(statement_));
  }

  void ReadDirective(const Words& words) {
    const std::string name = words[0].substr(1);
    if (const std::optional<Space> space = SpaceNamed(name)) {
      // As in `.shared .align 16 .b8 name[4096]`. The address is no better aligned than it must be.
      Variable& variable = kernel_.variables[static_cast<int>(*space)];
      if (words.size() != 6 || words[3] != ".b8" || variable.size != 0) Refuse();
      variable = {3 * std::stoull(words[2]), std::stoull(words[5])};
      kernel_.constants.emplace_back(NewRegister(words[4]), variable.address);
    } else if (name == "maxntid") {
      kernel_.most_threads = std::stoul(words[1]);
    } else if (name == "reg") {
      if (words[2].find('<') == std::string::npos && !registers_.contains(words[2]))
        NewRegister(words[2]);
    } else if (name != "minnctapersm" && name != "pragma") {
      Refuse();
    }
  }

  void ReadInstruction(const std::string& opcode, Words operands, Instruction instruction) {
    const std::string verb = opcode.substr(0, opcode.find('.'));
    if (opcode == "bra" || opcode == "bra.uni") {
      instruction.kind = Instruction::kBranch;
      branches_.emplace_back(kernel_.code.size(), operands.at(0));
      return Add(instruction, {});
    }
    if (opcode == "ret" || (opcode == "bar.sync" && operands == Words{"0"})) {
      instruction.kind = opcode == "ret" ? Instruction::kReturn : Instruction::kBarrier;
      return Add(instruction, {});
    }
    if (verb == "ld" || verb == "st" || verb == "atom") {
      return ReadAccess(Split(opcode, "."), std::move(operands), instruction);
    }
    if (opcode != "mov.b64" || operands.size() != 3)
      return AddArithmetic(opcode, operands, instruction);
    const size_t brace = statement_.rfind('{');
    if (statement_.substr(0, brace).find(',') != statement_.npos) {
      return AddArithmetic("join", operands, instruction);
    }
    AddArithmetic("mov.u32", {operands[0], operands[2]}, instruction);
    AddArithmetic("upper half", {operands[1], operands[2]}, instruction);
  }

  // As in `ld.shared.v2.u64 {a, b}, [address+16]`, `st.u8 [address], a` or
  // `atom.global.xor.b64 old, [address], a`.
  void ReadAccess(const Words& opcode, Words operands, Instruction instruction) {
    instruction.kind = opcode[0] == "ld"   ? Instruction::kLoad
                       : opcode[0] == "st" ? Instruction::kStore
                                           : Instruction::kAtomic;
    const std::string& type = opcode.back();
    if (type[0] != 'u' && type[0] != 'b' && type != "f32" && type != "f64") Refuse();
    instruction.size = std::stoul(type.substr(1)) / 8;
    for (size_t i = 1; i + 1 < opcode.size(); ++i) {
      if (const std::optional<Space> space = SpaceNamed(opcode[i])) {
        instruction.space = *space;
      } else if (opcode[i] == "v2" || opcode[i] == "v4") {
        instruction.count = opcode[i][1] - '0';
      } else if (opcode[0] == "atom" && (opcode[i] == "xor" || opcode[i] == "max")) {
        instruction.operation = FindOperation(opcode[i] + "." + type);
      } else {
        Refuse();
      }
    }
    const auto place = operands.begin() + (opcode[0] == "st" ? 0 : instruction.count);
    const Words address = Split(*place, "+");
    operands.erase(place);
    instruction.address = RegisterOf(address[0]);
    if (address.size() > 1) instruction.offset = std::stoll(address[1]);
    Add(instruction, operands);
  }

  void AddArithmetic(const std::string& opcode, const Words& operands, Instruction instruction) {
    instruction.operation = FindOperation(opcode);
    if (instruction.operation == nullptr) Refuse();
    Add(instruction, operands);
  }

  void Add(Instruction instruction, const Words& operands) {
    for (size_t i = 0; i < operands.size(); ++i)
      instruction.operands.at(i) = RegisterOf(operands[i]);
    kernel_.code.push_back(instruction);
  }

  uint32_t NewRegister(const std::string& name) { return registers_[name] = kernel_.registers++; }

  // A number gets a register of its own. 0f3F800000 and 0d3FF0000000000000 are the bits of floats.
  uint32_t RegisterOf(const std::string& name) {
    if (const auto known = registers_.find(name); known != registers_.end()) return known->second;
    const bool numbered = name[0] == '%' && std::isdigit(name.back()) != 0;
    if (numbered || name == "_") return NewRegister(name);
    const bool real = name.starts_with("0f") || name.starts_with("0d");
    if (name[0] != '-' && std::isdigit(name[0]) == 0) Refuse();
    const uint64_t value =
        real ? std::stoull(name.substr(2), nullptr, 16) : std::stoull(name, nullptr, 0);
    return kernel_.constants.emplace_back(NewRegister(name), value).first;
  }

  Kernel kernel_;
  std::unordered_map<std::string, uint32_t> registers_ = {{"%tid.x", Kernel::kThreadIndex},
                                                          {"%ctaid.x", Kernel::kBlockIndex}};
  std::unordered_map<std::string, uint32_t> labels_;
  std::vector<std::pair<size_t, std::string>> branches_;
  std::string_view statement_;
  int line_ = 0;
};

}  // namespace

std::string StableName(const std::string& mangled) {
  return mangled.substr(mangled.find("RunKernel"));
}

std::map<std::string, Kernel> LoadPtx(const std::string& path) {
  std::ifstream file(path);
  if (!file) Stop("cannot read " + path);
  std::map<std::string, KernelReader> readers;
  KernelReader* reader = nullptr;
  int number = 1;
  for (std::string line; std::getline(file, line); ++number) {
    line.resize(std::min(line.size(), line.find("//")));
    if (line.find(".entry ") != std::string::npos) {
      reader = &readers[StableName(Split(line, " (").back())];
    } else if (reader != nullptr) {
      for (const std::string& statement : Split(line, ";")) reader->Read(statement, number);
    }
  }
  std::map<std::string, Kernel> kernels;
  for (auto& [name, each] : readers) kernels[name] = each.Finish();
  return kernels;
}

}  // namespace sameseed::emulator
