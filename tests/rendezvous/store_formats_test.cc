// Store URLs and the TCP store's messages.

#include "rendezvous/store/store_url.h"
#include "rendezvous/store/tcp/protocol.h"
#include "tests/rendezvous/store_checks.h"

namespace regloo::tcp_store {
namespace {

std::string partsOf(const char* url) {
  const StoreUrl parts = parseStoreUrl(url);
  return gloo::MakeString(parts.path, "|", parts.user, "|", parts.password, "|", parts.host, "|",
                          parts.port, "|", parts.database);
}

TEST(StoreUrl, IsTakenApart) {
  EXPECT_EQ(partsOf("file:///a b/%41@"), "/a b/%41@||||0|0");
  EXPECT_EQ(partsOf("tcp://node-0.example:29500"), "|||node-0.example|29500|0");
  EXPECT_EQ(partsOf("tcp://[fe80::1%25eth0]:1"), "|||fe80::1%eth0|1|0");
  EXPECT_EQ(partsOf("redis://host/"), "|||host|6379|0");
  EXPECT_EQ(partsOf("redis://:p@s/s:@[::1]/15"), "||p@s/s:|::1|6379|15");
  EXPECT_EQ(partsOf("redis://a%3ab:%25%2F@host:65535/2"), "|a:b|%/|host|65535|2");
}

TEST(StoreUrl, MayHaveCapitalsInTheSchemeBlanksAroundItAndASlashAtTheEnd) {
  EXPECT_EQ(partsOf(" File:///A/\r\n"), "/A/||||0|0");
  EXPECT_EQ(partsOf("TCP://Host:1/ "), "|||Host|1|0");
  EXPECT_EQ(partsOf("\tRedis://:Word@host/2/"), "||Word|host|6379|2");
}

TEST(StoreUrl, ListsTheAllowedForms) {
  for (const std::string url : {"",
                                "/dir",
                                "file://dir",
                                "ftp:///dir",
                                "tcp://host",
                                "tcp://:1",
                                "tcp://host:0",
                                "tcp://host:65536",
                                "tcp://host:-1",
                                "tcp://host:1/x",
                                "tcp://::1:1",
                                "tcp://[::1:1",
                                "tcp://a%00b:1",
                                "redis://",
                                "redis://host:",
                                "redis://host/x",
                                "redis://[::1]x",
                                "redis://host/99999999999",
                                "redis://h%4",
                                "redis://host/1/2",
                                " "}) {
    const std::string message =
        test::expectError<gloo::EnforceNotMet>([&] { parseStoreUrl(url); }, '"' + url + '"');
    EXPECT_NE(message.find("file:///DIR"), std::string::npos);
  }
}

TEST(StoreUrl, BlamesAQueryOrAnImpossibleHost) {
  for (const char* url : {"tcp://host:1?rank=0", "tcp://host:1/?x", "redis://host?db=1",
                          "redis://:word@host/1?x=1", "file:///dir?rank=0"}) {
    test::expectError<gloo::EnforceNotMet>([&] { parseStoreUrl(url); }, "it has a query");
  }
  for (const char* url : {"tcp://$HEAD:1", "tcp://a,b:1", "redis://10.0.0.256", "tcp://224.0.0.1:1",
                          "tcp://255.255.255.255:1", "tcp://[ff02::1]:1"}) {
    test::expectError<gloo::EnforceNotMet>([&] { parseStoreUrl(url); }, "needs a host name");
  }
  test::expectError<gloo::EnforceNotMet>([] { parseStoreUrl("tcp://host:1#x"); }, "fragment");
  test::expectError<gloo::EnforceNotMet>([] { parseStoreUrl("tcp://u:p@host:1"); }, "no user");
  EXPECT_EQ(partsOf("file:///why?"), "/why?||||0|0");
}

TEST(StoreUrl, NeverQuotesAPassword) {
  for (const char* url : {"redis://:hunter2@host:x", "redis://hunter2@host", "rediss://u:hunter2@h",
                          "redis://:hunter2%@host", "redis:/:hunter2@host", "tcp://:hunter2@host:1",
                          "redis://host?password=hunter2", ":hunter2://@host"}) {
    const std::string message =
        test::expectError<gloo::EnforceNotMet>([&] { parseStoreUrl(url); }, "***");
    EXPECT_EQ(message.find("hunter2"), std::string::npos) << message;
  }
}

TEST(TcpStoreProtocol, DecodesARequestOnlyOnceItIsWhole) {
  const std::string bytes = encode(Request{Verb::Replace, 70000, "key", "value"});
  for (size_t size = 0; size < bytes.size(); size++) {
    const auto part = decodeRequest({bytes.data(), size}, 5);
    EXPECT_TRUE(part.verdict == Verdict::Incomplete && part.size > size &&
                part.size <= bytes.size());
  }
  const auto [verdict, size, request] = decodeRequest(bytes, 5);
  EXPECT_TRUE(verdict == Verdict::Complete && size == bytes.size());
  EXPECT_EQ(encode(request), bytes);
}

TEST(TcpStoreProtocol, JudgesLengthsByTheHeaderAlone) {
  const auto verdictOn = [](const Request& request) {
    const std::string header = encode(request).substr(0, encode(Request()).size());
    return decodeRequest(header, 4).verdict;
  };
  EXPECT_EQ(verdictOn({Verb::Create, 0, "key", "value"}), Verdict::TooLarge);
  EXPECT_EQ(verdictOn({Verb::Get, 0, "key", "v"}), Verdict::Malformed);
  EXPECT_EQ(verdictOn({Verb::Get, 0, std::string(kMaxKeyBytes + 1, 'k')}), Verdict::Malformed);
  EXPECT_EQ(verdictOn({static_cast<Verb>(200)}), Verdict::Malformed);
  EXPECT_EQ(decodeReply(std::string("\0\xff\xff\xff\xff", 5)).verdict, Verdict::Malformed);
  EXPECT_EQ(decodeHello(std::string("G")).verdict, Verdict::Malformed);
}

}  // namespace
}  // namespace regloo::tcp_store
