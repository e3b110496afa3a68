// The entry points for libFuzzer, which scripts/fuzz links: `fuzzer --TARGET CORPUS|FILE
// [FLAG...]`. Without a target, it lists them.

#include <filesystem>
#include <fstream>

#include "tests/fuzz/targets.h"

namespace {

using regloo::fuzz::Target;

const Target* chosen = nullptr;

void sow(const std::filesystem::path& corpus) {
  int count = 0;
  for (const auto& inputs : {chosen->seeds(), chosen->regressions()}) {
    for (const std::string& input : inputs) {
      std::ofstream(corpus / ("seed-" + std::to_string(count++)), std::ios::binary) << input;
    }
  }
}

}  // namespace

extern "C" int LLVMFuzzerInitialize(const int* count, char*** arguments) {
  for (const Target* target : regloo::fuzz::kTargets) {
    if (*count > 2 && (*arguments)[1] == std::string("--") + target->name) {
      chosen = target;
    }
  }
  if (chosen == nullptr) {
    for (const Target* target : regloo::fuzz::kTargets) {
      std::puts(target->name);
    }
    std::exit(*count == 1 ? EXIT_SUCCESS : EXIT_FAILURE);
  }
  if (std::filesystem::is_directory((*arguments)[2])) {
    sow((*arguments)[2]);
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  chosen->run({data, size});
  return 0;
}
