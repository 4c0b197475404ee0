#pragma once

#include "interop/formats.h"

namespace topcell::formats {

/// Makes a file's entries that go by position fit targets that go by the names of parameters. Those are all the entries
/// of a checkpoint of version 1, whose schedules also gain their factors. The file has `prefix` before each name.
/// It writes to no target, and leaves what does not fit for the caller to report.
void fit_positional_state(const NamedTensors& targets, const std::string& prefix, std::vector<StoredTensor>& stored);

}  // namespace topcell::formats
