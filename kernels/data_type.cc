#include "gloo/data_type.h"

#include "gloo/compression.h"
#include "gloo/short_names.h"

GLOO_NAMESPACE_BEGIN
namespace regloo_api {

namespace {

struct Description {
  const char* name;
  size_t bytes;
};

Description describe(DataType type) {
  switch (type) {
    case DataType::Opaque: return {"opaque", 0};
    case DataType::Bool: return {"bool", 1};
    case DataType::Int8: return {"int8", 1};
    case DataType::UInt8: return {"uint8", 1};
    case DataType::Int16: return {"int16", 2};
    case DataType::UInt16: return {"uint16", 2};
    case DataType::Int32: return {"int32", 4};
    case DataType::UInt32: return {"uint32", 4};
    case DataType::Int64: return {"int64", 8};
    case DataType::UInt64: return {"uint64", 8};
    case DataType::Float16: return {"float16", 2};
    case DataType::BFloat16: return {"bfloat16", 2};
    case DataType::Float32: return {"float32", 4};
    case DataType::Float64: return {"float64", 8};
  }
  return {"invalid", 0};
}

}  // namespace

const char* toString(DataType type) {
  return describe(type).name;
}

size_t sizeOf(DataType type) {
  return describe(type).bytes;
}

const char* toString(Op op) {
  switch (op) {
    case Op::Sum: return "sum";
    case Op::Product: return "product";
    case Op::Min: return "min";
    case Op::Max: return "max";
    case Op::Avg: return "avg";
    case Op::BitAnd: return "band";
    case Op::BitOr: return "bor";
    case Op::BitXor: return "bxor";
    case Op::Custom: return "custom";
  }
  return "invalid";
}

const char* toString(Compression compression) {
  switch (compression) {
    case Compression::Auto: return "auto";
    case Compression::None: return "none";
    case Compression::BFloat16: return "bfloat16";
    case Compression::Int8: return "int8";
  }
  return "invalid";
}

}  // namespace regloo_api
GLOO_NAMESPACE_END
