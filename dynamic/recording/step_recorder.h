#pragma once

#include "dynamic/cell/cell_observer.h"

namespace topcell::recording {

/// An observer that adds a line to the current recording for each gradient of `tape`.
std::unique_ptr<StepObserver> step_recorder_for(const detail::TapeState& tape);

}  // namespace topcell::recording
