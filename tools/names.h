#pragma once

// Names on the command line, as people type them.

#include <string>
#include <vector>

#include "gloo/call.h"
#include "gloo/data_type.h"
#include "gloo/short_names.h"
#include "tools/bench/settings.h"

namespace regloo::tools {

/// Whether they are alike but for letter case, blanks, hyphens and underscores.
bool sameName(const std::string& first, const std::string& second);

// The parsers throw `std::invalid_argument`, saying what is allowed.

/// The one of `names` that `text` means.
std::string parseChoice(const std::string& text, const std::vector<std::string>& names);

gloo::DataType parseType(const std::string& text);
gloo::Op parseOp(const std::string& text);
gloo::Compression parseCompression(const std::string& text);
Memory parseMemory(const std::string& text);

/// Puts a command line into our own spelling: `RUN -np 2` becomes `run -n 2`, and `help run`
/// becomes `run --help`.
std::vector<std::string> respell(std::vector<std::string> arguments);

}  // namespace regloo::tools
