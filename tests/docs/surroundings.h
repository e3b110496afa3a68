#pragma once

// What the manual's samples use without declaring it.

#include <memory>
#include <string>
#include <vector>

#include "gloo/gloo.h"
#include "gloo/rendezvous/context.h"
#include "gloo/transport/link.h"
#include "gloo/transport/tcp/device.h"

extern std::shared_ptr<gloo::Context> world;
extern std::shared_ptr<gloo::rendezvous::Context> context;
extern std::shared_ptr<gloo::rendezvous::Store> store;
extern std::shared_ptr<gloo::transport::Device> device;
extern int rank;

extern std::vector<float> loss;
extern float* data;
extern float* gradient;
extern size_t count;

extern std::unique_ptr<gloo::transport::UnboundBuffer> buffer;
extern std::unique_ptr<gloo::transport::UnboundBuffer> local;
extern size_t offset;
extern size_t remoteOffset;
extern size_t bytes;

void train(const std::shared_ptr<gloo::Context>& group);

class MyTransport : public gloo::transport::Transport {
 public:
  std::string name() const override;
  std::vector<char> address() const override;
  std::unique_ptr<gloo::transport::Link> dial(const std::vector<char>& address) override;
  std::unique_ptr<gloo::transport::Link> accept() override;
  int descriptor() const override;
};

#ifdef __CUDACC__
extern float* weights;
extern int blocks;
extern int threads;
extern cudaStream_t stream;

__global__ void backward(float* gradient);
__global__ void update(float* weights, const float* gradient);
#endif
