#include "tools/names.h"

#include <algorithm>
#include <map>
#include <stdexcept>

#include "common/text.h"
#include "gloo/common/string.h"

namespace regloo::tools {

namespace {

using Words = std::vector<std::string>;

std::string folded(const std::string& name) {
  std::string letters = lowerCase(withoutBlanks(name));
  std::erase_if(letters,
                [](char letter) { return letter == '-' || letter == '_' || letter == ' '; });
  return letters;
}

// What C, NumPy, PyTorch, MPI and nccl-tests call things.
std::string ownNameFor(const std::string& text) {
  static const std::map<std::string, std::string> kOwnNames{
      {"bf16", "bfloat16"}, {"half", "float16"},  {"fp16", "float16"},  {"f16", "float16"},
      {"float", "float32"}, {"fp32", "float32"},  {"f32", "float32"},   {"double", "float64"},
      {"fp64", "float64"},  {"f64", "float64"},   {"i8", "int8"},       {"i16", "int16"},
      {"i32", "int32"},     {"i64", "int64"},     {"u8", "uint8"},      {"u16", "uint16"},
      {"u32", "uint32"},    {"u64", "uint64"},    {"byte", "uint8"},    {"short", "int16"},
      {"int", "int32"},     {"long", "int64"},    {"add", "sum"},       {"prod", "product"},
      {"mul", "product"},   {"minimum", "min"},   {"maximum", "max"},   {"mean", "avg"},
      {"average", "avg"},   {"bitand", "band"},   {"bitor", "bor"},     {"bitxor", "bxor"},
      {"xor", "bxor"},      {"host", "cpu"},      {"gpu", "cuda"},      {"off", "none"},
      {"ib", "ibverbs"},    {"verbs", "ibverbs"}, {"ofi", "libfabric"}, {"tcptls", "tls"}};
  const auto found = kOwnNames.find(folded(text));
  return found != kOwnNames.end() ? found->second : text;
}

// The value from `first` to `last` that `gloo::toString` has that name for.
template <typename Enum>
Enum parseName(const std::string& text, Enum first, Enum last) {
  Words names;
  for (int value = static_cast<int>(first); value <= static_cast<int>(last); value++) {
    names.emplace_back(gloo::toString(static_cast<Enum>(value)));
  }
  const auto index = std::ranges::find(names, parseChoice(text, names)) - names.begin();
  return static_cast<Enum>(static_cast<int>(first) + index);
}

}  // namespace

bool sameName(const std::string& first, const std::string& second) {
  return folded(first) == folded(second);
}

std::string parseChoice(const std::string& text, const Words& names) {
  for (const std::string& name : names) {
    if (sameName(name, ownNameFor(text))) {
      return name;
    }
  }
  throw std::invalid_argument("'" + text + "' is not one of " + gloo::MakeString(names, ", "));
}

gloo::DataType parseType(const std::string& text) {
  return parseName(text, gloo::DataType::Bool, gloo::DataType::Float64);
}

gloo::Op parseOp(const std::string& text) {
  return parseName(text, gloo::Op::Sum, gloo::Op::BitXor);
}

gloo::Compression parseCompression(const std::string& text) {
  return parseName(text, gloo::Compression::Auto, gloo::Compression::Int8);
}

Memory parseMemory(const std::string& text) {
  return parseChoice(text, {"cpu", "cuda"}) == "cuda" ? Memory::Cuda : Memory::Host;
}

Words respell(Words arguments) {
  if (arguments.empty()) {
    return arguments;
  }
  const std::string command = lowerCase(arguments.front());
  if (command == "help") {
    return arguments.size() > 1 ? respell({arguments[1], "--help"}) : Words{"--help"};
  }
  arguments.front() = command == "version" ? "--version" : command;
  // Only the first that gives the number of ranks is ours. A later one is the launched program's.
  for (std::string& word : arguments) {
    const std::string flag = word.substr(0, word.find('='));
    if (flag == "-np" || flag == "--np" ||
        (flag.starts_with("--") && sameName(flag, "nprocpernode"))) {
      word.replace(0, flag.size(), "--ranks");
    }
    if (word == "--" || word.starts_with("--ranks") || word.starts_with("-n")) {
      break;
    }
  }
  return arguments;
}

}  // namespace regloo::tools
