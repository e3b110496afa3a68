// Usage: host PLUGIN...
// Loads all plugins into the global scope, where their symbols could clash, and then runs each.

#include <dlfcn.h>

#include <iostream>
#include <vector>

int main(int argc, char** argv) {
  std::vector<void*> entries;
  for (int index = 1; index < argc; index++) {
    void* const plugin = dlopen(argv[index], RTLD_NOW | RTLD_GLOBAL);
    entries.push_back(plugin != nullptr ? dlsym(plugin, "runRanks") : nullptr);
    if (entries.back() == nullptr) {
      std::cerr << dlerror() << "\n";
      return 1;
    }
  }
  for (void* entry : entries) {
    reinterpret_cast<void (*)()>(entry)();
  }
  return 0;
}
