#include "c/boundary.h"

using namespace regloo::c;
using enum gloo::CollectiveKind;

static_assert(REGLOO_FLOAT64 == static_cast<int>(gloo::DataType::Float64) &&
              REGLOO_CUSTOM == static_cast<int>(gloo::Op::Custom) &&
              REGLOO_COMPRESSION_INT8 == static_cast<int>(gloo::Compression::Int8) &&
              REGLOO_ANY_SOURCE == gloo::kAnySource);

namespace {

struct Arguments {
  gloo::CollectiveKind kind;
  const void* input = nullptr;
  void* output = nullptr;
  size_t count = 0;
  const size_t* counts = nullptr;
  const size_t* receiveCounts = nullptr;
  regloo_type type = REGLOO_UINT8;
  regloo_op op = REGLOO_SUM;
  int root = 0;
};

gloo::DataType typeOf(regloo_type type) {
  return toEnum(type, REGLOO_BOOL, gloo::DataType::Float64, "type");
}

// The handle comes first, since nothing may fail once the call is in flight.
template <typename Start>
void launch(regloo_work*& work, Start start) {
  auto handle = std::make_unique<regloo_work>();
  handle->work = start();
  work = handle.release();
}

void clear(regloo_work** work) {
  if (work != nullptr) {
    *work = nullptr;
  }
}

regloo_status collective(regloo_context* handle, const Arguments& arguments,
                         const regloo_options* given, regloo_work** work) {
  clear(work);
  return guarded([&] {
    gloo::Context& context = contextOf(handle);
    const regloo_options options = complete(given);
    if (options.tag > UINT32_MAX) {
      regloo::throwBadArgument(
          gloo::MakeString("The tag of a collective is ", options.tag, ", but must fit 32 bits."));
    }
    gloo::Call call;
    call.collective = arguments.kind;
    call.type = typeOf(arguments.type);
    call.elementSize = gloo::sizeOf(call.type);
    call.input = arguments.input;
    call.output = arguments.output;
    call.count = arguments.count;
    call.counts = arguments.counts;
    call.receiveCounts = arguments.receiveCounts;
    call.root = arguments.root;
    call.op = toEnum(arguments.op, REGLOO_SUM, gloo::Op::Custom, "op");
    call.tag = options.tag;
    call.timeout = timeoutOf(options.timeout_ms, call.timeout);
    call.stream = streamOf(options);
    call.compression = toEnum(options.compression, REGLOO_COMPRESSION_AUTO, gloo::Compression::Int8,
                              "compression");
    if (options.algorithm != nullptr) {
      call.algorithm = gloo::parseAlgorithm(options.algorithm);
    }
    gloo::ReduceFunction function;
    if (options.reduce != nullptr) {
      function = [reduce = options.reduce, data = options.user_data](
                     void* out, const void* left, const void* right, size_t count) {
        reduce(out, left, right, count, data);
      };
      call.function = &function;
    }
    work != nullptr ? launch(*work, [&] { return context.start(call); }) : context.run(call);
  });
}

template <typename Start>
regloo_status message(regloo_context* handle, regloo_type type, const regloo_options* given,
                      regloo_work** work, Start start) {
  clear(work);
  return guarded([&] {
    const regloo_options options = complete(given);
    const gloo::DeviceStream stream = streamOf(options);
    const auto timeout = timeoutOf(options.timeout_ms, contextOf(handle).getTimeout());
    const auto timed = [&] {
      gloo::Work started = start(contextOf(handle), typeOf(type), options.tag, stream);
      if (options.timeout_ms != 0) {
        started.setTimeout(timeout);
      }
      return started;
    };
    if (work != nullptr) {
      launch(*work, timed);
    } else if (const gloo::Work started = timed();
               !stream.isQueued() && !gloo::isCapturing(stream)) {
      started.wait();
    }
  });
}

}  // namespace

regloo_status regloo_allreduce(regloo_context* context, const void* input, void* output,
                               size_t count, regloo_type type, regloo_op op,
                               const regloo_options* options, regloo_work** work) {
  return collective(
      context,
      {.kind = Allreduce, .input = input, .output = output, .count = count, .type = type, .op = op},
      options, work);
}

regloo_status regloo_reduce(regloo_context* context, const void* input, void* output, size_t count,
                            regloo_type type, regloo_op op, int root, const regloo_options* options,
                            regloo_work** work) {
  return collective(context,
                    {.kind = Reduce,
                     .input = input,
                     .output = output,
                     .count = count,
                     .type = type,
                     .op = op,
                     .root = root},
                    options, work);
}

regloo_status regloo_reduce_scatter(regloo_context* context, const void* input, void* output,
                                    size_t count, regloo_type type, regloo_op op,
                                    const regloo_options* options, regloo_work** work) {
  return collective(context,
                    {.kind = ReduceScatter,
                     .input = input,
                     .output = output,
                     .count = count,
                     .type = type,
                     .op = op},
                    options, work);
}

regloo_status regloo_reduce_scatterv(regloo_context* context, const void* input, void* output,
                                     const size_t* counts, regloo_type type, regloo_op op,
                                     const regloo_options* options, regloo_work** work) {
  return collective(context,
                    {.kind = ReduceScatterv,
                     .input = input,
                     .output = output,
                     .counts = counts,
                     .type = type,
                     .op = op},
                    options, work);
}

regloo_status regloo_broadcast(regloo_context* context, void* data, size_t count, regloo_type type,
                               int root, const regloo_options* options, regloo_work** work) {
  return collective(context,
                    {.kind = Broadcast,
                     .input = data,
                     .output = data,
                     .count = count,
                     .type = type,
                     .root = root},
                    options, work);
}

regloo_status regloo_allgather(regloo_context* context, const void* input, void* output,
                               size_t count, regloo_type type, const regloo_options* options,
                               regloo_work** work) {
  return collective(
      context, {.kind = Allgather, .input = input, .output = output, .count = count, .type = type},
      options, work);
}

regloo_status regloo_allgatherv(regloo_context* context, const void* input, void* output,
                                const size_t* counts, regloo_type type,
                                const regloo_options* options, regloo_work** work) {
  return collective(
      context,
      {.kind = Allgatherv, .input = input, .output = output, .counts = counts, .type = type},
      options, work);
}

regloo_status regloo_gather(regloo_context* context, const void* input, void* output, size_t count,
                            regloo_type type, int root, const regloo_options* options,
                            regloo_work** work) {
  return collective(context,
                    {.kind = Gather,
                     .input = input,
                     .output = output,
                     .count = count,
                     .type = type,
                     .root = root},
                    options, work);
}

regloo_status regloo_gatherv(regloo_context* context, const void* input, size_t count, void* output,
                             const size_t* counts, regloo_type type, int root,
                             const regloo_options* options, regloo_work** work) {
  return collective(context,
                    {.kind = Gatherv,
                     .input = input,
                     .output = output,
                     .count = count,
                     .counts = counts,
                     .type = type,
                     .root = root},
                    options, work);
}

regloo_status regloo_scatter(regloo_context* context, const void* input, void* output, size_t count,
                             regloo_type type, int root, const regloo_options* options,
                             regloo_work** work) {
  return collective(context,
                    {.kind = Scatter,
                     .input = input,
                     .output = output,
                     .count = count,
                     .type = type,
                     .root = root},
                    options, work);
}

regloo_status regloo_alltoall(regloo_context* context, const void* input, void* output,
                              size_t count, regloo_type type, const regloo_options* options,
                              regloo_work** work) {
  return collective(
      context, {.kind = Alltoall, .input = input, .output = output, .count = count, .type = type},
      options, work);
}

regloo_status regloo_alltoallv(regloo_context* context, const void* input,
                               const size_t* send_counts, void* output,
                               const size_t* receive_counts, regloo_type type,
                               const regloo_options* options, regloo_work** work) {
  return collective(context,
                    {.kind = Alltoallv,
                     .input = input,
                     .output = output,
                     .counts = send_counts,
                     .receiveCounts = receive_counts,
                     .type = type},
                    options, work);
}

regloo_status regloo_barrier(regloo_context* context, const regloo_options* options,
                             regloo_work** work) {
  return collective(context, {.kind = Barrier}, options, work);
}

regloo_status regloo_send(regloo_context* context, const void* data, size_t count, regloo_type type,
                          int to_rank, const regloo_options* options, regloo_work** work) {
  return message(
      context, type, options, work, [&](auto& group, auto element, auto tag, auto stream) {
        return group.startSend(data, count, sizeOf(element), element, to_rank, tag, stream);
      });
}

regloo_status regloo_recv(regloo_context* context, void* data, size_t count, regloo_type type,
                          int from_rank, const regloo_options* options, regloo_work** work) {
  return message(
      context, type, options, work, [&](auto& group, auto element, auto tag, auto stream) {
        return group.startRecv(data, count, sizeOf(element), element, from_rank, tag, stream);
      });
}

regloo_status regloo_work_wait(regloo_work* work) {
  return guarded([&] { required(work, "work").work.wait(); });
}

regloo_status regloo_work_test(regloo_work* work, int64_t patience_ms, int* finished) {
  return guarded([&] {
    const gloo::Work& call = required(work, "work").work;
    required(finished, "finished") = 1;  // So it is if it has failed.
    if (patience_ms == REGLOO_NO_TIMEOUT) {
      call.wait();
    } else if (patience_ms > 0 ? !call.waitFor(std::chrono::milliseconds(patience_ms))
                               : !call.test()) {
      *finished = 0;
    }
  });
}

regloo_status regloo_work_received(regloo_work* work, int* rank, size_t* bytes) {
  return guarded([&] {
    const gloo::Work& call = required(work, "work").work;
    call.wait();
    if (rank != nullptr) {
      *rank = call.sourceRank();
    }
    if (bytes != nullptr) {
      *bytes = call.receivedBytes();
    }
  });
}

void regloo_work_free(regloo_work* work) {
  delete work;
}
