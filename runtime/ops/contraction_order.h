#pragma once

#include <array>
#include <cstdint>
#include <span>

namespace topcell::op {

/// The order in which some operands are contracted, two at a time, with the fewest multiplications.
/// A set of operands has a bit for each, and so has a set of labels.
class ContractionOrder {
 public:
  /// Every order is tried, which takes 3ⁿ steps.
  static constexpr int most_operands = 8;

  /// Takes the labels of each operand and of the result, and the size of each label.
  ContractionOrder(std::span<const uint64_t> operands, uint64_t result, std::span<const int64_t> sizes);

  /// A set of two operands or more is made of this part of it and the rest.
  unsigned first_part(unsigned set) const { return first_parts_[set]; }
  /// The labels that remain once a set is contracted.
  uint64_t labels(unsigned set) const { return labels_[set]; }

 private:
  std::array<unsigned, 1 << most_operands> first_parts_;
  std::array<uint64_t, 1 << most_operands> labels_;
};

}  // namespace topcell::op
