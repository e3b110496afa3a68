#include <gmock/gmock.h>

#include "engine/net/dialling/handshake.h"
#include "gloo/transport/tcp/device.h"
#include "gloo/transport/tcp/tls/device.h"
#include "tests/engine/devices.h"
#include "tests/support/certificates.h"
#include "tests/support/environment.h"
#include "tests/support/eventually.h"
#include "tests/support/flow.h"
#include "transport/tcp/transport.h"
#include "transport/tls/transport.h"

namespace regloo::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

Device deviceWith(const tls::Files& files) {
  return gloo::transport::tcp::tls::CreateDevice("127.0.0.1", files.key, files.certificate,
                                                 files.caFile, files.caPath);
}

std::unique_ptr<Transport> plainTransport() {
  return tcp::makeTransport(tcp::chooseAddress("127.0.0.1"));
}

std::unique_ptr<Transport> transportWith(const tls::Files& files) {
  return tls::makeTransport(plainTransport(), tls::loadCredentials(files));
}

/// Lets a handshake run until both ends have failed. Returns what each says.
std::array<std::string, 2> failuresOf(std::array<std::unique_ptr<Link>, 2> ends) {
  std::array<std::string, 2> failures;
  eventually("both ends fail", [&] {
    for (size_t end = 0; end < ends.size(); end++) {
      try {
        EXPECT_TRUE(!ends[end] || ends[end]->peek(1).size == 0);
      } catch (const gloo::IoException& error) {
        failures[end] = error.what();
        ends[end].reset();
      }
    }
    return !ends[0] && !ends[1];
  });
  return failures;
}

std::array<std::string, 2> failuresBetween(const tls::Files& caller, const tls::Files& called) {
  const auto near = transportWith(caller);
  const auto far = transportWith(called);
  return failuresOf({near->dial(far->address()), acceptOne(*far)});
}

class Tls : public testing::Test {
 protected:
  Certificates ours_;
};

TEST_F(Tls, CarriesEveryAllreduceAndLastWordsEvenWithinAHost) {
  const TempDirectory directory;
  Processes ranks(4, [&](int rank) {
    tls::Files files = ours_.files();
    if (rank % 2 == 1) {
      files.caFile = "";
      files.caPath = ours_.path("authorities");
    }
    const Context context = connectOn(deviceWith(files), directory, rank, 4);
    for (const size_t count : {1, 5000, 300001}) {
      for (const auto algorithm : algorithmsFor(gloo::CollectiveKind::Allreduce)) {
        expectSumWorks(context, count, algorithm);
      }
    }
    EXPECT_EQ(context->linkTo((rank + 1) % 4), "tls");
    std::vector<uint32_t> data = termsOf(rank, 2000000);
    gloo::Call broadcast = sumOf(data);
    broadcast.collective = gloo::CollectiveKind::Broadcast;
    context->run(broadcast);
    if (rank == 0) {
      ::_exit(HasFailure() ? 1 : 0);
    }
    EXPECT_TRUE(data == termsOf(0, data.size()));
  });
  for (int rank = 0; rank < 4; rank++) {
    EXPECT_EQ(ranks.wait(rank), 0) << "rank " << rank;
  }
}

TEST_F(Tls, TheDeviceTellsItsFiles) {
  tls::Files files = ours_.files();
  files.caPath = ours_.path("authorities");
  const auto device =
      std::dynamic_pointer_cast<gloo::transport::tcp::tls::Device>(deviceWith(files));
  ASSERT_NE(device, nullptr);
  EXPECT_EQ(device->getPKeyFile(), files.key);
  EXPECT_EQ(device->getCertFile(), files.certificate);
  EXPECT_EQ(device->getCAFile(), files.caFile);
  EXPECT_EQ(device->getCAPath(), files.caPath);
  EXPECT_THAT(device->str(), HasSubstr("[127.0.0.1]"));
}

TEST_F(Tls, AFileThatCannotBeUsedIsNamed) {
  ours_.run("echo text >text && openssl pkey -in key.pem -aes128 -passout pass:word -out locked");
  const auto expectRejected = [&](std::string tls::Files::*field, const std::string& name,
                                  const char* cause) {
    tls::Files files = ours_.files();
    files.*field = name.empty() ? "" : ours_.path(name);
    EXPECT_THAT(errorOf<gloo::EnforceNotMet>([&] { deviceWith(files); }),
                AllOf(HasSubstr(files.*field), HasSubstr(cause)));
  };
  for (const auto field : {&tls::Files::key, &tls::Files::certificate, &tls::Files::caFile}) {
    expectRejected(field, "", "TLS needs");
    expectRejected(field, "absent", "No such file");
    expectRejected(field, "text", "PEM");
  }
  expectRejected(&tls::Files::key, "locked", "no passphrase");
  expectRejected(&tls::Files::key, "ca.key", "does not match");
  expectRejected(&tls::Files::caPath, "absent", "No such file");
  expectRejected(&tls::Files::caPath, "text", "Not a directory");
}

TEST_F(Tls, BothEndsSayWhoseCertificateIsNotTrusted) {
  const Certificates foreign;
  tls::Files outsider = foreign.files();
  outsider.caFile = ours_.files().caFile;
  const auto distrusts = HasSubstr("its certificate is not trusted here (unable to get local");
  const auto isDistrusted = AllOf(HasSubstr("does not trust our"), HasSubstr("unknown ca"));
  EXPECT_THAT(
      noticesOf([&] {
        EXPECT_THAT(failuresBetween(outsider, ours_.files()), ElementsAre(isDistrusted, distrusts));
        EXPECT_THAT(failuresBetween(ours_.files(), outsider), ElementsAre(distrusts, isDistrusted));
      }),
      ElementsAre(distrusts, isDistrusted));
}

TEST_F(Tls, AnUntrustedRankFailsStartUpWithTheReason) {
  const Certificates foreign;
  const TempDirectory directory;
  Processes ranks(2, [&](int rank) {
    Device device = deviceWith((rank == 0 ? ours_ : foreign).files());
    gloo::rendezvous::FileStore store(directory.path());
    gloo::rendezvous::Context context(rank, 2);
    context.setTimeout(kPatience);
    std::string said;
    const auto notices = noticesOf([&] {
      said = errorOf<gloo::IoException>([&] { context.connectFullMesh(store, device); });
    });
    EXPECT_THAT(said + gloo::MakeString(notices), HasSubstr("certificate"));
    EXPECT_THAT(said, testing::Not(HasSubstr("Timed out")));
  });
  EXPECT_EQ(ranks.wait(0), 0);
  EXPECT_EQ(ranks.wait(1), 0);
}

TEST_F(Tls, ACallerInPlainTextIsDroppedInSilence) {
  const auto far = transportWith(ours_.files());
  const auto plain = plainTransport()->dial(far->address());
  Flow flow(plain.get(), nullptr);
  eventually("the link takes the bytes", [&] { return flow.offer(0, 100) > 0; });
  EXPECT_THAT(noticesOf([&] {
                EXPECT_THAT(failuresOf({nullptr, acceptOne(*far)})[1],
                            HasSubstr("the TLS handshake failed"));
              }),
              testing::IsEmpty());
}

TEST_F(Tls, TheWireHidesTheBytesAndAChangedOneIsNoticed) {
  const auto near = transportWith(ours_.files());
  const auto far = transportWith(ours_.files());
  const auto relay = plainTransport();
  const auto writer = near->dial(relay->address());
  const std::array legs{acceptOne(*relay), relay->dial(far->address())};
  const auto reader = acceptOne(*far);
  std::string seen;
  const auto forward = [&](char change) {
    for (const int from : {0, 1}) {
      if (const ByteSpan arrived = legs[from]->peek(1); arrived.size > 0) {
        std::string bytes(arrived.data, arrived.size);
        seen += bytes;
        bytes.back() ^= change;
        legs[from]->release(legs[1 - from]->send({}, {bytes.data(), bytes.size()}, 0));
      }
    }
  };
  const std::string text = "nobody else may read this";
  eventually("the link opens", [&] {
    forward(0);
    reader->peek(1);
    return writer->send({}, {text.data(), text.size()}, 0) > 0;
  });
  const auto arrives = [&](char change) {
    eventually("the text arrives", [&] { return forward(change), reader->peek(1).size > 0; });
  };
  arrives(0);
  EXPECT_EQ(std::string(reader->peek(1).data, reader->peek(1).size), text);
  EXPECT_THAT(seen, testing::Not(HasSubstr(text)));
  reader->release(text.size());
  writer->send({}, {text.data(), text.size()}, 0);
  EXPECT_THAT(errorOf<gloo::IoException>([&] { arrives(1); }), HasSubstr("stream broke"));
}

// The relay has a certificate from the same authority, so TLS itself sees nothing wrong.
TEST_F(Tls, AHandshakeCannotBeRelayedFromOneSessionToAnother) {
  for (const bool relayed : {false, true}) {
    const auto near = transportWith(ours_.files());
    const auto far = transportWith(ours_.files());
    const auto relay = transportWith(ours_.files());
    const Secret secret{"secret", "remedy"};
    const Nonce key = randomNonce();
    Handshake dialler(near->dial((relayed ? relay : far)->address()), secret);
    std::array<std::unique_ptr<Link>, 2> legs;
    if (relayed) {
      legs = {acceptOne(*relay), relay->dial(far->address())};
    }
    Handshake acceptor(acceptOne(*far), secret);
    const auto shakeHands = [&] {
      eventually("the dialler is proven", [&] {
        for (int from = 0; relayed && from < 2; from++) {
          legs[from]->release(legs[1 - from]->send({}, legs[from]->peek(1), 0));
        }
        if (dialler.greet(1, 2)) {
          dialler.convince(key, LinkUse::Frames, 0);
        }
        return acceptor.examine(2, {&key, 1});
      });
    };
    if (relayed) {
      EXPECT_THAT(errorOf<Refusal>(shakeHands), HasSubstr("a proxy decrypts the link"));
    } else {
      shakeHands();
    }
  }
}

TEST_F(Tls, PyTorchsVariablesGiveTlsOrAnError) {
  const tls::Files files = ours_.files();
  const Environment request{{"GLOO_DEVICE_TRANSPORT", "TCP_TLS"}, {"REGLOO_IFNAME", "lo"}};
  const Environment complete =
      request + Environment{{"GLOO_DEVICE_TRANSPORT_TCP_TLS_PKEY", files.key},
                            {"GLOO_DEVICE_TRANSPORT_TCP_TLS_CERT", files.certificate},
                            {"GLOO_DEVICE_TRANSPORT_TCP_TLS_CA_FILE", files.caFile}};
  const auto deviceUnder = [](const Environment& variables) {
    const ScopedEnvironment environment(variables);
    return gloo::transport::tcp::CreateDevice({});
  };
  runOn(
      2, [&](int) { return deviceUnder(complete); },
      [](const Context& context) { EXPECT_EQ(context->linkTo(1 - context->rank), "tls"); });
  const auto refusalOf = [&](const Environment& variables) {
    return errorOf<gloo::EnforceNotMet>([&] { deviceUnder(variables); });
  };
  EXPECT_THAT(refusalOf(request), HasSubstr("GLOO_DEVICE_TRANSPORT_TCP_TLS_PKEY"));
  EXPECT_THAT(refusalOf(complete + Environment{{"REGLOO_TRANSPORT", "tcp"}}),
              HasSubstr("does not encrypt"));
  EXPECT_THAT(refusalOf(complete + Environment{{"GLOO_DEVICE_TRANSPORT", "TLS"}}),
              HasSubstr("must be TCP, TCP_TLS"));
}

TEST_F(Tls, AnAnswerThatComesJustBeforeSleepStillWakesTheCaller) {
  const auto near = transportWith(ours_.files());
  const auto far = transportWith(ours_.files());
  const auto dialled = near->dial(far->address());
  const auto accepted = acceptOne(*far);
  for (Flow flow(dialled.get(), nullptr); flow.offer(1, 0) == 0;) {
    pollfd wakeUp = dialled->arm(true);
    EXPECT_EQ(wakeUp.events, POLLIN) << "it would spin on a socket that is writable";
    eventually("the answer comes", [&] { return accepted->peek(1), ::poll(&wakeUp, 1, 0) == 1; });
    dialled->peek(1);
    EXPECT_EQ(::poll(&wakeUp, 1, 0), 1);
    dialled->disarm(true);
  }
}

}  // namespace
}  // namespace regloo::test
