#include "python/backend/errors.h"

#include <c10/util/Exception.h>

#include "gloo/common/error.h"
#include "gloo/common/logging.h"
#include "gloo/common/utils.h"

namespace regloo::pytorch {

std::exception_ptr translateError(const char* call, int rank) {
  const c10::SourceLocation here{__func__, __FILE__, __LINE__};
  try {
    throw;
  } catch (const BadArgument& error) {
    return std::make_exception_ptr(
        c10::ValueError(here, gloo::MakeString(call, " on rank ", rank, " (", gloo::getHostname(),
                                               "): ", error.what(), ".")));
  } catch (const gloo::EnforceNotMet& error) {
    return std::make_exception_ptr(c10::ValueError(here, error.what()));
  } catch (const gloo::Exception& error) {
    return std::make_exception_ptr(c10::DistBackendError(here, error.what()));
  } catch (const std::exception&) {
    return std::current_exception();
  }
}

}  // namespace regloo::pytorch
