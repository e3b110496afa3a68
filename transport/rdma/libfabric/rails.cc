#include "transport/rdma/libfabric/rails.h"

#include "gloo/common/string.h"
#include "transport/rdma/libfabric/rail.h"

namespace regloo::libfabric {

rdma::Rails openRails(const gloo::transport::libfabric::attr& wanted, const std::string& interface,
                      const rdma::Locality& locality) {
  Nics nics = chooseNics(wanted, interface, locality);
  rdma::Rails rails;
  for (Nic& nic : nics) {
    rails.push_back(openRail(std::move(nic), nics.size()));
  }
  return rails;
}

rdma::Rails openEfaUnasked(const rdma::Locality& locality) {
  if (library().loadedVersion < kEfaInterface) {
    throw gloo::InvalidOperationException(gloo::MakeString(
        "the provider efa needs libfabric ", versionText(kEfaInterface), " or later, and ",
        library().path, " is ", versionText(library().loadedVersion),
        ". Put a newer one, such as /opt/amazon/efa/lib, first in LD_LIBRARY_PATH"));
  }
  return openRails({"efa"}, "", locality);
}

Survey survey() {
  Survey found{
      versionText(kBuiltVersion), versionText(library().loadedVersion), library().path, {}};
  for (const Nics& nics : surveyProviders()) {
    Survey::Provider& provider = found.providers.emplace_back();
    provider.name = nics[0].provider();
    for (const Nic& nic : nics) {
      provider.nics.push_back(nic.domain());
    }
  }
  return found;
}

}  // namespace regloo::libfabric
