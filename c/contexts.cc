#include "c/boundary.h"

using namespace regloo::c;

namespace {

gloo::ConnectOptions convert(const regloo_connect_options* given) {
  const regloo_connect_options options = complete(given);
  const auto text = [](const char* field) { return field != nullptr ? field : ""; };
  if (options.size == 0 && options.rank != 0) {
    regloo::throwBadArgument("The options give a rank but no size. Give both, or neither.");
  }
  return {options.size != 0 ? options.rank : -1,
          options.size != 0 ? options.size : -1,
          text(options.store),
          text(options.transport),
          timeoutOf(options.timeout_ms, gloo::defaultTimeout()),
          text(options.run_id)};
}

template <typename Make>
regloo_status makeContext(regloo_context** result, const char* name, Make make) {
  return guarded([&] {
    required(result, name) = nullptr;
    auto handle = std::make_unique<regloo_context>();
    handle->context = make();
    *result = handle->context ? handle.release() : nullptr;
  });
}

}  // namespace

regloo_status regloo_connect(const regloo_connect_options* options, regloo_context** context) {
  return makeContext(context, "context", [&] { return gloo::connect(convert(options)); });
}

void regloo_context_free(regloo_context* context) {
  delete context;
}

int regloo_rank(const regloo_context* context) {
  return context != nullptr ? context->context->rank : -1;
}

int regloo_size(const regloo_context* context) {
  return context != nullptr ? context->context->size : -1;
}

regloo_status regloo_set_timeout(regloo_context* context, int64_t timeout_ms) {
  return guarded(
      [&] { contextOf(context).setTimeout(timeoutOf(timeout_ms, gloo::defaultTimeout())); });
}

regloo_status regloo_split(regloo_context* context, int color, int key, regloo_context** part) {
  return makeContext(part, "part", [&] { return contextOf(context).split(color, key); });
}

regloo_status regloo_abort(regloo_context* context, const char* reason) {
  return guarded([&] { contextOf(context).abort(reason != nullptr ? reason : ""); });
}

regloo_status regloo_shrink(regloo_context* context, regloo_context** survivors) {
  return makeContext(survivors, "survivors", [&] { return contextOf(context).shrink(); });
}

regloo_status regloo_grow(regloo_context* context, int newcomers, regloo_context** grown) {
  return makeContext(grown, "grown", [&] {
    gloo::Context& present = contextOf(context);
    return newcomers == REGLOO_THOSE_WAITING ? present.grow() : present.grow(newcomers);
  });
}

regloo_status regloo_join(const regloo_connect_options* options, regloo_context** context) {
  return makeContext(context, "context", [&] { return gloo::join(convert(options)); });
}

const int* regloo_parent_ranks(const regloo_context* context) {
  const bool has = context != nullptr && !context->context->parentRanks().empty();
  return has ? context->context->parentRanks().data() : nullptr;
}

regloo_status regloo_allocate(regloo_context* context, size_t bytes, const regloo_options* options,
                              regloo_buffer** buffer) {
  return guarded([&] {
    required(buffer, "buffer") = nullptr;
    *buffer =
        new regloo_buffer{contextOf(context).allocate<char>(bytes, streamOf(complete(options)))};
  });
}

void* regloo_buffer_data(const regloo_buffer* buffer) {
  return buffer != nullptr ? buffer->memory.data() : nullptr;
}

void regloo_buffer_free(regloo_buffer* buffer) {
  delete buffer;
}
