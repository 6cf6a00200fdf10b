#include "sim/hosts/torch/local_device.hpp"

#include <gmock/gmock.h>

namespace ranksim::torch {
namespace {

using server::DeviceStep;
using Step = DeviceStep::Verb;
using ::testing::ElementsAre;
using ::testing::IsEmpty;

class LocalDeviceTest : public ::testing::Test {
 protected:
  static constexpr model::StreamId kDefault = 0;

  std::uint64_t make(Step verb) {
    return static_cast<std::uint64_t>(device_.serve({.verb = verb, .value = 1}));
  }

  LocalDevice::Launched write(model::StreamId stream, std::uint64_t allocation, bool is_kernel) {
    return device_.launch(stream, {{.address = 64,
                                    .bytes = 8,
                                    .writes = true,
                                    .by = {},
                                    .allocation = allocation,
                                    .excuses_reuse = is_kernel}});
  }

  LocalDevice::Tickets waited_;
  LocalDevice device_{{.wait =
                           [this](const LocalDevice::Tickets& tickets, bool /*polls*/) {
                             for (const model::Ticket ticket : waited_ = tickets)
                               device_.settle(ticket);
                             return true;
                           },
                       .launch = {},
                       .serve_other = {}}};
};

TEST_F(LocalDeviceTest, AKernelNeedsOnlyTheCallsOnItsMemory) {
  device_.add_call(7, write(kDefault, 1, false).work);
  EXPECT_THAT(device_.launch(kDefault, {{128, 8, true, {}}}).needs, IsEmpty());
  EXPECT_THAT(write(kDefault, 1, true).needs, ElementsAre(7));
  device_.forgo(7);
  EXPECT_THAT(write(kDefault, 1, true).needs, IsEmpty());
}

TEST_F(LocalDeviceTest, ABlockThatIsGivenOutAgainRacesOnlyWithACallOrOnTheUsersStream) {
  const std::uint64_t side = make(Step::create_stream);
  static_cast<void>(write(side, 1, true));
  EXPECT_THAT(write(kDefault, 2, true).races, IsEmpty());
  EXPECT_EQ(write(kDefault, 1, true).races.size(), 1);
  EXPECT_EQ(write(kDefault, 3, false).races.size(), 1);
  const std::uint64_t own = make(Step::create_stream);
  device_.serve({.verb = Step::sync_device});
  device_.watch_reuse_on(own);
  static_cast<void>(write(own, 4, true));
  EXPECT_EQ(write(kDefault, 5, true).races.size(), 1);
}

TEST_F(LocalDeviceTest, AnEventStaysPendingUntilTheHostWaitsForIt) {
  const std::uint64_t side = make(Step::create_stream);
  const std::uint64_t event = make(Step::create_event);
  device_.add_call(7, write(side, 1, false).work);
  device_.serve({.verb = Step::record_event, .handle = event, .stream = side});
  const DeviceStep query{.verb = Step::sync_event, .handle = event, .value = 1};
  EXPECT_EQ(device_.serve(query), 0);
  device_.serve({.verb = Step::sync_stream});
  EXPECT_THAT(waited_, IsEmpty());
  device_.serve({.verb = Step::sync_event, .handle = event});
  EXPECT_THAT(waited_, ElementsAre(7));
  EXPECT_EQ(device_.serve(query), 1);
  EXPECT_THAT(write(kDefault, 1, true).races, IsEmpty());
}

TEST_F(LocalDeviceTest, AHostThatIsFarAheadWaitsForOldWork) {
  const auto first = write(kDefault, 1, false).work;
  device_.add_call(7, first);
  for (int launches = 0; launches < 10000; ++launches) {
    ASSERT_TRUE(launches > 4000 || !device_.knows(first));
    static_cast<void>(device_.launch(kDefault, {}));
  }
  EXPECT_THAT(waited_, ElementsAre(7));
  EXPECT_TRUE(device_.knows(first));
}

}  // namespace
}  // namespace ranksim::torch
