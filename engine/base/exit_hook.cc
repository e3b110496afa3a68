#include "engine/base/exit_hook.h"

#include <pthread.h>

#include <cstdlib>
#include <mutex>
#include <new>

namespace regloo {

struct ExitHook::Registry {
  // Never destroyed, as hooks may outlive the static objects. A forked child starts afresh.
  static Registry& instance() {
    static Registry* const registry = [] {
      auto* const made = new Registry;
      ::pthread_atfork(nullptr, nullptr, [] { new (&instance()) Registry; });
      if (std::atexit([] { instance().run(); }) != 0) {
        throw std::bad_alloc();
      }
      return made;
    }();
    return *registry;
  }

  void run() {
    const std::lock_guard guard(mutex);
    hooks.forEach([](ExitHook& hook) { hook.action_(); });
  }

  std::mutex mutex;
  List<ExitHook> hooks;
};

ExitHook::ExitHook(std::function<void()> action)
    : action_(std::move(action)), registry_(Registry::instance()) {
  const std::lock_guard guard(registry_.mutex);
  registry_.hooks.pushBack(hook_);
}

ExitHook::~ExitHook() {
  const std::lock_guard guard(registry_.mutex);
  hook_.unlink();
}

}  // namespace regloo
