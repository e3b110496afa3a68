#pragma once

#include <string>

namespace regloo {

/// Whether some host could have this name, or it is an IP address without brackets.
bool isHostName(const std::string& text);

/// Whether it is an IPv6 address that this host cannot dial as written: link-local with no zone,
/// or with a zone that is no interface here.
bool lacksZone(const std::string& host);

/// Whether it means loopback on every host, whatever the name server says.
bool namesLoopback(const std::string& host);

}  // namespace regloo
