#include "python/backend/flat.h"

#include <ATen/ops/empty.h>
#include <ATen/ops/from_blob.h>

#include "python/backend/errors.h"

namespace regloo::pytorch {
namespace {

gloo::DataType dataTypeOf(at::ScalarType dtype) {
  using enum gloo::DataType;
  switch (dtype) {
    case at::kBool: return Bool;
    case at::kChar: return Int8;
    case at::kByte: return UInt8;
    case at::kShort: return Int16;
    case at::kUInt16: return UInt16;
    case at::kInt: return Int32;
    case at::kUInt32: return UInt32;
    case at::kLong: return Int64;
    case at::kUInt64: return UInt64;
    case at::kHalf: return Float16;
    case at::kBFloat16: return BFloat16;
    case at::kFloat: return Float32;
    case at::kDouble: return Float64;
    default: return Opaque;
  }
}

// Torch has no copy kernel for some dtypes that only hold bits.
at::Tensor copyable(const at::Tensor& tensor, at::ScalarType carrier) {
  if (dataTypeOf(c10::toRealValueType(carrier)) != gloo::DataType::Opaque) {
    return tensor;
  }
  return tensor.view(tensor.element_size() == 1 ? at::kByte : at::kShort);
}

}  // namespace

Element::Element(at::ScalarType dtype, bool reduced)
    : dtype(dtype),
      carrier(reduced && c10::isFloat8Type(dtype) ? at::kFloat : dtype),
      type(dataTypeOf(c10::toRealValueType(carrier))),
      size(c10::elementSize(c10::toRealValueType(carrier))),
      scalars(c10::elementSize(carrier) / size) {}

size_t Element::count(at::TensorList tensors) const {
  size_t numel = 0;
  for (const at::Tensor& tensor : tensors) {
    numel += tensor.numel();
  }
  return numel * scalars;
}

Flat::Flat(at::TensorList tensors, const Element& element, at::Device device)
    : tensors_(tensors.begin(), tensors.end()), carrier_(element.carrier) {
  for (const at::Tensor& tensor : tensors) {
    require(tensor.layout() == at::kStrided && !tensor.is_quantized() && !tensor.is_nested(),
            "it takes only dense tensors, except that all_reduce takes sparse COO ones too");
    require(tensor.scalar_type() == element.dtype, "its tensors must have one dtype, but have ",
            element.dtype, " and ", tensor.scalar_type());
    require(tensor.device() == device, "its tensors must be on one device, but are on ", device,
            " and ", tensor.device());
    numel_ += tensor.numel();
  }
  oneRun_ = formOneRun();
}

void Flat::load(Contents contents) {
  if (oneRun_) {
    return;
  }
  if (contents == Contents::Needed) {
    detach();
  } else {
    allocate();
  }
}

bool Flat::formOneRun() const {
  const at::Tensor* last = nullptr;
  for (const at::Tensor& tensor : tensors_) {
    if (tensor.numel() == 0) {
      continue;
    }
    const bool follows =
        last == nullptr || (tensor.is_alias_of(*last) &&
                            tensor.storage_offset() == last->storage_offset() + last->numel());
    if (!follows || !tensor.is_contiguous() || tensor.is_conj() || tensor.is_neg() ||
        tensor.scalar_type() != carrier_) {
      return false;
    }
    last = &tensor;
  }
  return true;
}

const at::Tensor* Flat::start() const {
  if (isCopy()) {
    return &copy_;
  }
  const auto* const found =
      std::find_if(tensors_.begin(), tensors_.end(),
                   [](const at::Tensor& tensor) { return tensor.numel() > 0; });
  return found == tensors_.end() ? nullptr : found;
}

const char* Flat::readable() const {
  return numel_ == 0 ? nullptr : static_cast<const char*>(start()->const_data_ptr());
}

char* Flat::writable() const {
  return numel_ == 0 ? nullptr : static_cast<char*>(start()->mutable_data_ptr());
}

void Flat::allocate() {
  copy_ = at::empty({numel_}, at::dtype(carrier_).device(tensors_.front().device()));
}

template <typename Action>
void Flat::forEachPiece(Action action) const {
  const at::Tensor whole = copyable(copy_, carrier_);
  int64_t offset = 0;
  for (const at::Tensor& tensor : tensors_) {
    action(copyable(tensor, carrier_),
           whole.narrow(0, offset, tensor.numel()).view(tensor.sizes()));
    offset += tensor.numel();
  }
}

void Flat::detach() {
  if (!isCopy() && numel_ > 0) {
    allocate();
    forEachPiece([](const at::Tensor& tensor, const at::Tensor& piece) { piece.copy_(tensor); });
  }
}

void Flat::multiply(const at::Tensor& factor) {
  detach();
  if (isCopy()) {
    copy_.mul_(factor);
  }
}

void Flat::writeBack() const {
  forEachPiece([](const at::Tensor& tensor, const at::Tensor& piece) { tensor.copy_(piece); });
}

void Flat::overwrite(const at::Tensor& bytes) {
  if (bytes.numel() == 0) {
    return;
  }
  load(Contents::Needed);
  at::from_blob(writable(), bytes.sizes(), bytes.options()).copy_(bytes);
  if (isCopy()) {
    writeBack();
  }
}

Region regionOf(const at::Tensor& tensor) {
  const size_t size = tensor.element_size();
  if (tensor.is_contiguous()) {
    return {tensor.const_data_ptr(), tensor.numel() * size};
  }
  std::vector<Region::Dimension> dimensions(tensor.dim());
  for (int64_t i = 0; i < tensor.dim(); i++) {
    dimensions[i] = {static_cast<size_t>(tensor.size(i)), tensor.stride(i) * size};
  }
  return {tensor.const_data_ptr(), size, std::move(dimensions)};
}

}  // namespace regloo::pytorch
