#pragma once

// Gloo's headers bring these in, and programs written for it rely on that.
// NOLINTBEGIN(modernize-deprecated-headers)
#include <math.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <climits>
#include <condition_variable>
#include <cstring>
#include <functional>
#include <iostream>
#include <limits>
#include <memory>
#include <mutex>
#include <sstream>
#include <string>
#include <thread>
#include <unordered_map>
#include <vector>
// NOLINTEND(modernize-deprecated-headers)
