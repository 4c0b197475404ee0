#include "kernels/machine/cpu_quota.h"

#include <gtest/gtest.h>

#include <climits>
#include <filesystem>
#include <fstream>
#include <map>

namespace topcell::kernels {
namespace {

int quota_among(const std::map<std::string, std::string>& files) {
  std::string root = ::testing::TempDir() + "topcell_quota_XXXXXX";
  EXPECT_NE(mkdtemp(root.data()), nullptr);
  for (const auto& [name, text] : files) {
    std::filesystem::create_directories(std::filesystem::path(root + name).parent_path());
    std::ofstream(root + name) << text << '\n';
  }
  const int quota = cpu_quota(root);
  std::filesystem::remove_all(root);
  return quota;
}

TEST(CpuQuota, IsTheLeastOfTheGroupsAboveTheProcess) {
  EXPECT_EQ(quota_among({}), INT_MAX);
  EXPECT_EQ(quota_among({{"/proc/self/cgroup", "0::/"}, {"/sys/fs/cgroup/cpu.max", "max 100000"}}), INT_MAX);
  EXPECT_EQ(quota_among({{"/proc/self/cgroup", "0::/"}, {"/sys/fs/cgroup/cpu.max", "50000 100000"}}), 1);
  EXPECT_EQ(quota_among({{"/proc/self/cgroup", "0::/a/b"},
                         {"/sys/fs/cgroup/a/cpu.max", "250000 100000"},
                         {"/sys/fs/cgroup/a/b/cpu.max", "800000 100000"}}),
            3);
}

TEST(CpuQuota, ReadsVersion1InAContainer) {
  const auto with_quota = [](const char* quota) {
    return quota_among({{"/proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/docker/1f"},
                        {"/sys/fs/cgroup/cpu/cpu.cfs_quota_us", quota},
                        {"/sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000"}});
  };
  EXPECT_EQ(with_quota("200000"), 2);
  EXPECT_EQ(with_quota("-1"), INT_MAX);
}

}  // namespace
}  // namespace topcell::kernels
