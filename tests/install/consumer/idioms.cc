// What Gloo's clients write, and so what must compile from C++14 on. The includes are sparse on
// purpose: clients rely on what each header brings in.

// NOLINTBEGIN(readability-duplicate-include)
#include "gloo/barrier.h"

static_assert(std::is_abstract<gloo::Barrier>::value && gloo::SUM == 1 && gloo::CUSTOM == 1000 &&
                  gloo::kBarrierSlotPrefix == 7 && sizeof(gloo::float16) == 2,
              "barrier.h brings algorithm.h and types.h");

size_t useSystemHeaders(gloo::transport::Pair& pair, const gloo::transport::RemoteKey& key) {
  const auto mutex = gloo::make_unique<std::mutex>();
  const std::unordered_map<int, std::array<std::atomic<int>, 2>> table;
  std::condition_variable changed;
  std::stringstream text;
  text << std::this_thread::get_id() << getpid() << AF_INET << INT_MAX << log2(4.0);
  std::cout << pair.address().str() << gloo::MakeString(key.rank, gloo::log2ceil(3));
  GLOO_ENFORCE_EQ(strlen("x"), table.size() + 1, "a message");
  return std::min(key.size, std::numeric_limits<size_t>::max());
}

#include <complex>

#include "gloo/allgather.h"
#include "gloo/allgather_ring.h"
#include "gloo/allgatherv.h"
#include "gloo/allreduce.h"
#include "gloo/allreduce_bcube.h"
#include "gloo/allreduce_halving_doubling.h"
#include "gloo/allreduce_local.h"
#include "gloo/allreduce_ring.h"
#include "gloo/allreduce_ring_chunked.h"
#include "gloo/alltoall.h"
#include "gloo/alltoallv.h"
#include "gloo/barrier_all_to_all.h"
#include "gloo/barrier_all_to_one.h"
#include "gloo/broadcast.h"
#include "gloo/broadcast_one_to_all.h"
#include "gloo/gather.h"
#include "gloo/gatherv.h"
#include "gloo/pairwise_exchange.h"
#include "gloo/reduce.h"
#include "gloo/reduce_scatter.h"
#include "gloo/rendezvous/context.h"
#include "gloo/rendezvous/prefix_store.h"
#include "gloo/scatter.h"
#include "gloo/transport/tcp/device.h"
#include "gloo/transport/uv/device.h"
// NOLINTEND(readability-duplicate-include)

using SharedContext = const std::shared_ptr<gloo::Context>&;

// Functions whose addresses are taken must have no overloads.
constexpr auto kCreateTcpDevice = gloo::transport::tcp::CreateDevice;
constexpr auto kCreateUvDevice = &gloo::transport::uv::CreateDevice;

auto members() {
  using gloo::Context;
  using gloo::rendezvous::PrefixStore;
  using gloo::transport::Device;
  return std::make_tuple(&Context::getDevice, &Context::createUnboundBuffer, &Context::nextSlot,
                         &Context::closeConnections, &PrefixStore::set, &PrefixStore::get,
                         &Device::str, &Device::getPCIBusID, &Device::getInterfaceSpeed,
                         &Device::hasGPUDirect, &Device::createContext, kCreateUvDevice);
}

// Subclasses override only these.
struct OwnStore : gloo::rendezvous::Store {
  void set(const std::string& key, const std::vector<char>& data) override;
  std::vector<char> get(const std::string& key) override;
  void wait(const std::vector<std::string>& keys) override;
};

struct OwnDevice : gloo::transport::Device {
  std::string str() const override;
  const std::string& getPCIBusID() const override;
  std::shared_ptr<gloo::transport::Context> createContext(int rank, int size) override;
};

struct OwnAlgorithm : gloo::Algorithm {
  using Algorithm::Algorithm;
  ~OwnAlgorithm() noexcept(false) override = default;
  void run() override { getLeftPair().swap(getPair(contextRank_ + contextSize_ - context_->size)); }
};

struct OwnCopy : gloo::LocalOp<float> {
  void runAsync() override;
  void wait() override;
};

static_assert(!std::is_abstract<OwnStore>::value, "no further pure virtual functions");
static_assert(!std::is_abstract<OwnDevice>::value, "no further pure virtual functions");
static_assert(!std::is_abstract<OwnAlgorithm>::value, "no further pure virtual functions");
static_assert(!std::is_abstract<OwnCopy>::value, "no further pure virtual functions");

void connect(const std::shared_ptr<OwnStore>& store) {
  auto device = kCreateTcpDevice("localhost");
  auto prefixed = gloo::rendezvous::PrefixStore("job", *store);
  gloo::rendezvous::Context context(0, 1);
  context.connectFullMesh(prefixed, device);
  context.connectFullMesh(store, context.getDevice());
  context.base = 4;
}

template <typename T>
void callFunctions(SharedContext context, T* data, const T* constant) {
  using Unbound = std::unique_ptr<gloo::transport::UnboundBuffer>;
  using Pointer = void (*)(void*, const void*, const void*, size_t);

  gloo::AllreduceOptions allreduce(context);
  allreduce.setInput(constant, 1);
  allreduce.setInputs(std::vector<T*>{data}, 1);
  allreduce.setOutputs(&data, 1, 1);
  allreduce.setOutputs<T>(std::vector<Unbound>());
  allreduce.setOutput<T>(context->createUnboundBuffer(data, sizeof(T)));
  allreduce.setReduceFunction(static_cast<Pointer>(&gloo::sum<T>));
  allreduce.setReduceFunction(gloo::AllreduceOptions::Func(Pointer(&gloo::product<T>)));
  allreduce.setAlgorithm(gloo::AllreduceOptions::Algorithm::RING);
  allreduce.setAlgorithm(gloo::detail::AllreduceOptionsImpl::BCUBE);
  allreduce.setMaxSegmentSize(128);
  const gloo::AllreduceOptions moved = std::move(allreduce);
  gloo::allreduce(moved);

  gloo::ReduceOptions reduce(context);
  reduce.setReduceFunction([](void*, const void*, const void*, size_t) {});
  reduce.setReduceFunction(gloo::ReduceOptions::Func());
  reduce.setRoot(0);
  reduce.setTag(1);
  reduce.setTimeout(std::chrono::seconds(1));

  gloo::GathervOptions gatherv(context);
  gatherv.setInput(constant, 1);
  gatherv.setOutput<T>(nullptr, {0, 1});
  gatherv.setOutput<T>(Unbound(), std::vector<size_t>());

  gloo::ScatterOptions scatter(context);
  scatter.setInputs<T>({data, data}, 1);
  scatter.setInputs(&constant, 1, 1);

  gloo::AlltoallvOptions alltoallv(context);
  alltoallv.setInput(constant, std::vector<int64_t>{1});
  alltoallv.setInput<T>(Unbound(), {1});
  alltoallv.setOutput(data, {1});
  alltoallv.setOutput<T>(Unbound(), std::vector<int64_t>());
}

template <typename T>
void runClasses(SharedContext context, T* data) {
  const gloo::ReductionFunction<T> own(gloo::CUSTOM, &gloo::sum<T>);
  std::unique_ptr<gloo::Algorithm> algorithm(new gloo::AllreduceRing<T>(context, {data}, 1));
  gloo::AllreduceRingChunked<T>(context, {data}, 1, gloo::ReductionFunction<T>::product).run();
  gloo::AllreduceBcube<T>(context, {data}, 1, &own).run();
  gloo::AllreduceLocal<T>(context, {data, data}, 1).run();
  gloo::ReduceScatterHalvingDoubling<T>(context, {data}, 1, {1}).run();
  gloo::AllgatherRing<T>(context, {data}, data, 1).run();
  gloo::BroadcastOneToAll<T>(context, {data}, 1).run();
  gloo::BarrierAllToAll(context).run();
  gloo::BarrierAllToOne(context, 0).run();
  gloo::PairwiseExchange(context, 8, 1).run();

  std::vector<gloo::AllreduceHalvingDoubling<T>> layers;
  layers.emplace_back(context, std::vector<T*>{data}, 1);
  layers.push_back(gloo::AllreduceHalvingDoubling<T>(context, {data}, 1));  // NOLINT(*-emplace)
  layers.erase(layers.begin());
}

template <typename T>
void use(SharedContext context, T* data) {
  callFunctions<T>(context, data, data);
  runClasses(context, data);
}

template void use(SharedContext, bool*);
template void use(SharedContext, gloo::float16*);
template void use(SharedContext, std::complex<float>*);  // It has no order, so no min or max.
