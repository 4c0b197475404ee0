#include "nn/line_search.h"

#include <algorithm>
#include <cmath>
#include <optional>

namespace topcell::optim {
namespace {

constexpr double decrease = 1e-4;
constexpr double curvature = 0.9;

/// Where the cubic through two probes' losses and slopes is least, kept between two limits; without one, their middle.
double cubic_minimum(const Probe& a, const Probe& b, double limit1, double limit2) {
  const double d1 = a.slope + b.slope - 3 * (a.loss - b.loss) / (a.t - b.t);
  const double d2 = std::copysign(std::sqrt(d1 * d1 - a.slope * b.slope), b.t - a.t);
  const double t = b.t - (b.t - a.t) * (b.slope + d2 - d1) / (b.slope - a.slope + 2 * d2);
  return std::isfinite(t) ? std::clamp(t, std::min(limit1, limit2), std::max(limit1, limit2)) : (limit1 + limit2) / 2;
}

}  // namespace

Probe search_line(const std::function<Probe(double)>& probe, const Probe& start, double t, double resolution,
                  int64_t budget) {
  Probe best = start;
  std::optional<Probe> far;  // once there is one, an acceptable point lies between it and `best`
  for (int64_t i = 0; i < budget; ++i) {
    Probe trial = probe(t);
    const bool descends = std::isfinite(trial.loss) && std::isfinite(trial.slope) && trial.loss < best.loss &&
                          trial.loss <= start.loss + decrease * t * start.slope;
    if (descends && std::abs(trial.slope) <= -curvature * start.slope) return trial;
    const Probe previous = best;
    if (!descends) {
      far = trial;
    } else {
      if (trial.slope * (far ? far->t - best.t : 1) >= 0) far = best;
      best = trial;
    }
    if (!far) {
      t = cubic_minimum(previous, best, t + (t - previous.t) / 100, 10 * t);
      continue;
    }
    const double width = far->t - best.t;
    if (std::abs(width) <= resolution && best.t != 0) break;
    t = cubic_minimum(best, *far, best.t + width / 10, far->t - width / 10);
  }
  return best;
}

}  // namespace topcell::optim
