#pragma once

#include <topcell/tensor.h>

#include <functional>

namespace topcell::optim {

/// The objective at distance `t` along a direction.
struct Probe {
  double t;
  double loss;
  double slope;
  Tensor gradient;
};

/// A point that meets the strong Wolfe conditions, or else the lowest one with a sufficient decrease among at most
/// `budget` probes, which may be `start`. It tries `t` first. Once it has a lower point, `resolution` is close enough.
Probe search_line(const std::function<Probe(double)>& probe, const Probe& start, double t, double resolution,
                  int64_t budget);

}  // namespace topcell::optim
