#include "kernels/machine/cpu_quota.h"

#include <algorithm>
#include <climits>
#include <cstdint>
#include <fstream>
#include <locale>

namespace topcell::kernels {
namespace {

/// Number `index` of a file. It is 0 if there is no such file, or if a word such as "max" comes first.
int64_t number_in_file(const std::string& path, int index = 0) {
  std::ifstream file(path);
  file.imbue(std::locale::classic());
  int64_t number = 0;
  for (int i = 0; i <= index; ++i) file >> number;
  return file ? number : 0;
}

int64_t quota_of_group(const std::string& folder, bool is_version_2) {
  const int64_t quota = number_in_file(folder + (is_version_2 ? "/cpu.max" : "/cpu.cfs_quota_us"));
  const int64_t period =
      is_version_2 ? number_in_file(folder + "/cpu.max", 1) : number_in_file(folder + "/cpu.cfs_period_us");
  return quota > 0 && period > 0 ? (quota - 1) / period + 1 : INT_MAX;
}

}  // namespace

int cpu_quota(const std::string& root) {
  int64_t least = INT_MAX;
  std::ifstream groups(root + "/proc/self/cgroup");
  // A line is "number:controllers:path". Version 2 has one line, which names no controllers.
  for (std::string number, controllers, path;
       std::getline(groups, number, ':') && std::getline(groups, controllers, ':') && std::getline(groups, path);) {
    const bool is_version_2 = controllers.empty();
    if (!is_version_2 && ("," + controllers + ",").find(",cpu,") == std::string::npos) continue;
    const std::string mount = root + (is_version_2 ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu");
    // The limits of the groups above hold too, and a container may see its own group as the topmost.
    for (size_t end = path.size(); end != std::string::npos; end = path.rfind('/')) {
      path.resize(end);
      least = std::min(least, quota_of_group(mount + path, is_version_2));
    }
  }
  return static_cast<int>(least);
}

}  // namespace topcell::kernels
