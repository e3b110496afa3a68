#pragma once

#include "gloo/common/abi.h"
#include "gloo/common/linux.h"

GLOO_NAMESPACE_BEGIN

constexpr PCIClassMatch kPCIClass3D = {0x030200, 0xffff00};
constexpr PCIClassMatch kPCIClassNetwork = {0x020000, 0xff0000};

GLOO_NAMESPACE_END
