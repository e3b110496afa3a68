#include "c/boundary.h"

namespace regloo::c {
namespace {

struct Failure {
  std::exception_ptr error;  // It owns the other two.
  const char* message = "";
  const std::vector<int>* ranks = nullptr;
};

thread_local Failure latest;

regloo_status statusOf(gloo::ErrorCode code) {
  switch (code) {
    case gloo::ErrorCode::Other: break;
    case gloo::ErrorCode::Timeout: return REGLOO_TIMEOUT;
    case gloo::ErrorCode::RankLost: return REGLOO_RANK_LOST;
    case gloo::ErrorCode::Mismatch: return REGLOO_MISMATCH;
    case gloo::ErrorCode::Aborted: return REGLOO_ABORTED;
    case gloo::ErrorCode::LinkBroken: return REGLOO_LINK_BROKEN;
  }
  return REGLOO_FAILED;
}

}  // namespace

regloo_status noteFailure() noexcept {
  const auto note = [](const char* message, regloo_status status,
                       const std::vector<int>* ranks = nullptr) {
    latest = {std::current_exception(), message, ranks};
    return status;
  };
  try {
    throw;
  } catch (const gloo::IoException& error) {
    return note(error.what(), statusOf(error.code()), &error.ranks());
  } catch (const gloo::EnforceNotMet& error) {
    return note(error.what(), REGLOO_BAD_ARGUMENT);
  } catch (const gloo::InvalidOperationException& error) {
    return note(error.what(), REGLOO_UNSUPPORTED);
  } catch (const std::bad_alloc&) {
    return note("There is not enough memory.", REGLOO_NO_MEMORY);
  } catch (const std::exception& error) {
    return note(error.what(), REGLOO_FAILED);
  } catch (...) {
    return note("A function of the program's has thrown.", REGLOO_FAILED);
  }
}

void checkStruct(const void* given, size_t size, size_t known) {
  constexpr size_t kMostBytes = 4096;
  if (size < sizeof size || size > kMostBytes) {
    throwBadArgument(gloo::MakeString("The options' struct_size is ", size,
                                      ". Set it to the size of the struct."));
  }
  const auto* const bytes = static_cast<const char*>(given);
  if (std::any_of(bytes + std::min(size, known), bytes + size,
                  [](char byte) { return byte != 0; })) {
    throwBadArgument("The options set a field that regloo " REGLOO_VERSION
                     " does not have. Upgrade the library.");
  }
}

std::chrono::milliseconds timeoutOf(int64_t milliseconds, std::chrono::milliseconds otherwise) {
  if (milliseconds < REGLOO_NO_TIMEOUT) {
    throwBadArgument(gloo::MakeString("The timeout is ", milliseconds,
                                      " ms, but must be positive, 0 or REGLOO_NO_TIMEOUT."));
  }
  return milliseconds == 0  ? otherwise
         : milliseconds > 0 ? std::chrono::milliseconds(milliseconds)
                            : gloo::kNoTimeout;
}

gloo::DeviceStream streamOf(const regloo_options& options) {
  auto* const stream = static_cast<CUstream_st*>(options.stream);
  if (options.memory == REGLOO_HOST && stream != nullptr) {
    throwBadArgument(
        "The options have a stream, but their memory is REGLOO_HOST. Set it to REGLOO_CUDA.");
  }
  const auto memory = toEnum(options.memory, REGLOO_HOST, REGLOO_CUDA_QUEUED, "memory");
  return memory == REGLOO_HOST   ? gloo::DeviceStream()
         : memory == REGLOO_CUDA ? stream
                                 : gloo::queued(stream);
}

}  // namespace regloo::c

const char* regloo_error_message() {
  return regloo::c::latest.message;
}

size_t regloo_error_ranks(const int** ranks) {
  const std::vector<int>* const culprits = regloo::c::latest.ranks;
  if (ranks != nullptr) {
    *ranks = culprits != nullptr ? culprits->data() : nullptr;
  }
  return culprits != nullptr ? culprits->size() : 0;
}

const char* regloo_version() {
  return REGLOO_VERSION;
}

regloo_status regloo_set_log_callback(void (*callback)(int, const char*, void*), void* user_data) {
  const auto pass = [=](gloo::LogLevel level, const std::string& message) {
    callback(static_cast<int>(level), message.c_str(), user_data);
  };
  return regloo::c::guarded(
      [&] { gloo::setLogCallback(callback != nullptr ? pass : gloo::LogCallback()); });
}
