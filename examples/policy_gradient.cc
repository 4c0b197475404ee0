// REINFORCE in the short corridor of Sutton and Barto's "Reinforcement Learning", example 13.1. The agent cannot tell
// its three cells apart, and in the middle one left and right are swapped. So the best policy is random: going right
// with chance p takes (4 - 2p) / (p (1 - p)) moves on average, which is least at p = 2 - √2.

#include <topcell/topcell.h>

#include <algorithm>
#include <cmath>
#include <iostream>
#include <numbers>
#include <vector>

#include "support/program.h"

namespace tc = topcell;
namespace dist = topcell::distributions;

constexpr int episodes_per_step = 32;

/// For each move of some episodes: 1 for right and 0 for left, and how many moves its episode still took.
struct Experience {
  std::vector<int64_t> actions;
  std::vector<float> costs;
};

/// Plays the episodes side by side, so that one draw serves them all.
Experience play(const dist::Categorical& policy) {
  constexpr int goal = 3;
  std::vector<int> places(episodes_per_step);
  std::vector<std::vector<int64_t>> episodes(episodes_per_step);
  while (std::ranges::min(places) < goal) {
    const std::vector<int64_t> actions = policy.sample(episodes_per_step).to_vector<int64_t>();
    for (int i = 0; i < episodes_per_step; ++i) {
      if (places[i] == goal) continue;
      const bool goes_right = (actions[i] == 1) != (places[i] == 1);
      places[i] = std::max(places[i] + (goes_right ? 1 : -1), 0);
      episodes[i].push_back(actions[i]);
    }
  }
  Experience experience;
  for (const std::vector<int64_t>& episode : episodes) {
    experience.actions.insert(experience.actions.end(), episode.begin(), episode.end());
    for (size_t left = episode.size(); left > 0; --left) experience.costs.push_back(left);
  }
  return experience;
}

void learn(int64_t steps) {
  const tc::Tensor logits = tc::parameter(tc::tensor({1.0, -1.0}));
  // A distribution keeps a handle to its parameter, so it follows the optimizer.
  const auto policy = dist::Categorical::from_logits(logits);
  tc::optim::Adam adam(logits, {.lr = 0.02});
  // Each step has another number of moves.
  auto step = tc::value_and_grad(
      [&](const tc::Tensor& actions, const tc::Tensor& costs) {
        return tc::sum(policy.log_prob(actions) * (costs - tc::mean(costs))) / episodes_per_step;
      },
      logits, tc::Cell("reinforce"));

  double late_sum = 0;
  for (int64_t left = steps; left > 0; --left) {
    const Experience experience = play(policy);
    adam.step(step(tc::tensor(experience.actions), tc::tensor(experience.costs)).gradients);
    if (left <= steps / 2) late_sum += policy.probs()(1).item<double>();
  }
  const double chance = late_sum / std::floor(steps / 2.0), best = 2 - std::numbers::sqrt2;
  std::cout << step.cell().stats() << "chance of going right: " << chance << ", at best " << best << '\n';
  if (!(std::abs(chance - best) < 0.03)) throw tc::Error("the policy is not within 0.03 of the best");
}

int main(int argc, char** argv) {
  int64_t steps = 300, seed = 0;
  return run_program(argc, argv, "Learns a random policy by its gradient.",
                     {{"--steps", &steps, "Steps of the optimizer"}, {"--seed", &seed, "Seed of the episodes"}}, [&] {
                       tc::manual_seed(seed);
                       learn(steps);
                     });
}
