#pragma once

/// \file
/// All optimizers and schedules.

#include <topcell/optim/clipping.h>
#include <topcell/optim/first_order.h>
#include <topcell/optim/lbfgs.h>
#include <topcell/optim/schedules.h>
