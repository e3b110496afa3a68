// Memory that the ranks of a host share.

#include "python/core/buffer_cache.h"
#include "python/native/parts.h"

namespace regloo::python {
namespace {

struct Memory {
  std::shared_ptr<char> data;
  size_t bytes;
};

}  // namespace

void defineMemory(py::module_& module) {
  const py::call_guard<WithoutGil> unlocked;
  py::class_<Memory>(module, "Memory", py::module_local(), py::buffer_protocol())
      .def(py::init([](gloo::Context& context, size_t bytes, const Stream& stream) {
        const WithoutGil allocating;
        const auto buffer = std::make_shared<gloo::SharedBuffer<char>>(
            context.allocate<char>(bytes, toStream(stream)));
        return Memory{freedWithoutGil<char>({buffer, buffer->data()}), bytes};
      }))
      .def_property_readonly(
          "address",
          [](const Memory& self) { return reinterpret_cast<uintptr_t>(self.data.get()); })
      .def_readonly("nbytes", &Memory::bytes)
      .def_buffer([](const Memory& self) {
        return py::buffer_info(reinterpret_cast<uint8_t*>(self.data.get()),
                               static_cast<py::ssize_t>(self.bytes));
      });
  py::class_<BufferCache, std::shared_ptr<BufferCache>>(module, "BufferCache", py::module_local())
      .def(py::init())
      .def(
          "take",
          [](BufferCache& self, gloo::Context& context, size_t bytes, const Stream& stream,
             int device) {
            return Memory{freedWithoutGil(self.take(context, bytes, toStream(stream), device)),
                          bytes};
          },
          unlocked)
      .def("close", &BufferCache::close, unlocked);
}

}  // namespace regloo::python
