#include "rendezvous/store/store_url.h"

#include <algorithm>
#include <charconv>
#include <limits>
#include <optional>

#include "common/errors.h"
#include "common/text.h"
#include "os/net/host_name.h"

namespace regloo {
namespace {

constexpr int kRedisPort = 6379;
constexpr int kLastPort = 65535;
constexpr size_t kNowhere = std::string_view::npos;
constexpr const char* kNoQuery = "it has a query, which no store takes, so remove all from the '?'";

std::optional<int> numberIn(std::string_view text, int base = 10) {
  unsigned number = 0;
  const char* const end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, number, base);
  if (error != std::errc() || stop != end || number > std::numeric_limits<int>::max()) {
    return std::nullopt;
  }
  return static_cast<int>(number);
}

class Parser {
 public:
  explicit Parser(std::string_view url) : url_(url), rest_(withoutBlanks(url)) {}

  StoreUrl parse() {
    if (url_.find('\0') != kNowhere) {
      reject("it holds a null character");
    } else if (skip("file://")) {
      readPath();
    } else if (skip("redis://")) {
      result_ = {.scheme = StoreUrl::Scheme::Redis, .port = kRedisPort};
      readCredentials();
      readServer();
      readDatabase();
    } else if (skip("tcp://")) {
      result_.scheme = StoreUrl::Scheme::Tcp;
      readServer();
      skip("/");
      if (!rest_.empty()) {
        reject("nothing may follow the port");
      }
    } else {
      reject(rest_.find("://") == kNowhere ? "it has no scheme" : "its scheme is unknown");
    }
    return result_;
  }

 private:
  [[noreturn]] void reject(const char* reason) const {
    throwBadArgument(gloo::MakeString(
        "\"", withoutPassword(url_), "\" is not a store URL: ", reason,
        ". The forms are file:///DIR, redis://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE] and "
        "tcp://HOST:PORT."));
  }

  /// `text` is in lower case, and matches either.
  bool skip(std::string_view text) {
    const bool present = lowerCase(rest_.substr(0, text.size())) == text;
    rest_.remove_prefix(present ? text.size() : 0);
    return present;
  }

  std::string_view takeUpTo(size_t position) {
    const std::string_view taken = rest_.substr(0, position);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  std::string decode(std::string_view text) const {
    std::string decoded;
    for (size_t i = 0; i < text.size(); i++) {
      if (text[i] != '%') {
        decoded += text[i];
        continue;
      }
      const auto byte = text.size() - i > 2 ? numberIn(text.substr(i + 1, 2), 16) : std::nullopt;
      if (!byte) {
        reject("a '%' must be followed by two hexadecimal digits, as in %25 for '%' itself");
      }
      decoded += static_cast<char>(*byte);
      i += 2;
    }
    return decoded;
  }

  void readPath() {
    if (!rest_.starts_with('/')) {
      reject("the path must be absolute");
    }
    if (rest_.find('=', rest_.rfind('?')) != kNowhere) {  // A path may have a '?' of its own.
      reject(kNoQuery);
    }
    result_.path = rest_;
  }

  void readCredentials() {
    const size_t at = rest_.rfind('@');
    if (at == kNowhere) {
      return;
    }
    const std::string_view credentials = takeUpTo(at);
    skip("@");
    const size_t colon = credentials.find(':');
    if (colon == kNowhere) {
      reject("a ':' must come before the password");
    }
    result_.user = decode(credentials.substr(0, colon));
    result_.password = decode(credentials.substr(colon + 1));
  }

  void readServer() {
    if (rest_.find('?') != kNowhere) {
      reject(kNoQuery);
    }
    if (rest_.find('#') != kNowhere) {
      reject("it has a fragment, which no store takes, so remove all from the '#'");
    }
    if (rest_.find('@') != kNowhere) {
      reject("a TCP store takes no user or password; give it and the ranks a REGLOO_SECRET");
    }
    const bool bracketed = skip("[");
    result_.host = decode(takeUpTo(rest_.find_first_of(bracketed ? "]" : ":/")));
    if (bracketed && !skip("]")) {
      reject("the '[' is not closed");
    }
    if (!isHostName(result_.host)) {
      reject("it needs a host name, an IPv4 address, or an IPv6 address in brackets");
    }
    if (skip(":")) {
      result_.port = numberIn(takeUpTo(rest_.find('/'))).value_or(0);
    }
    if (result_.port < 1 || result_.port > kLastPort) {
      reject("it needs a port from 1 to 65535");
    }
  }

  void readDatabase() {
    if (!rest_.empty() && rest_ != "/") {
      const auto database = skip("/") ? numberIn(takeUpTo(rest_.find('/'))) : std::nullopt;
      skip("/");
      if (!database || !rest_.empty()) {
        reject("only the number of a database may follow the server");
      }
      result_.database = *database;
    }
  }

  const std::string_view url_;
  std::string_view rest_;
  StoreUrl result_;
};

}  // namespace

// A malformed URL may have a password anywhere before its last '@', or in a query.
std::string withoutPassword(std::string_view url) {
  const size_t separator = url.find("://");
  const size_t start = separator < url.find('@') && separator == url.find(':') ? separator + 3 : 0;
  std::string shown(url);
  if (const size_t at = shown.rfind('@'); at != kNowhere) {
    shown.replace(start, at - start, "***");
  }
  if (const size_t query = shown.find('?'); query != kNowhere) {
    shown.replace(query + 1, kNowhere, "***");
  }
  return shown;
}

StoreUrl parseStoreUrl(std::string_view url) {
  return Parser(url).parse();
}

}  // namespace regloo
