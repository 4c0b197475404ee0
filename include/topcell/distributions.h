#pragma once

/// \file
/// Probability distributions.

#include <topcell/distributions/composite.h>
#include <topcell/distributions/continuous.h>
#include <topcell/distributions/discrete.h>
#include <topcell/distributions/multivariate.h>

/// \namespace topcell::distributions
/// Probability distributions, with PyTorch's names and parameters.
