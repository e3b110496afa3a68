#pragma once

// All that a new program needs: gloo::connect(), Context and the half types.
#include "gloo/connect.h"
#include "gloo/context.h"
#include "gloo/log.h"
#include "gloo/short_names.h"
#include "gloo/types.h"
