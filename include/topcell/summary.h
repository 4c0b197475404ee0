#pragma once

/// \file
/// Values for TensorBoard. No tape records a summary op, so one that runs only now and then causes no miss. In a jitted
/// function or a graph it is a node, which writes at every run. With no writer open it does nothing.

#include <topcell/tensor.h>

#include <memory>
#include <string>

namespace topcell {

class Cell;

/// A number, or a tensor of one element.
void scalar_summary(std::string_view tag, Operand value);
/// Every element, with the dtype and the shape.
void tensor_summary(std::string_view tag, Input input);
/// [n, 1 or 3, height, width], as one picture with up to 8 in a row. White is 255 for integers, and 1 for the rest.
void image_summary(std::string_view tag, Input input);
/// The distribution of the finite elements. The others are counted in `TAG/nan`, `TAG/+inf` and `TAG/-inf`.
void histogram_summary(std::string_view tag, Input input);

/// Writes summaries to a new TensorBoard event file, for as long as it lives. Each is in the file when its op returns.
class SummaryWriter {
 public:
  /// Makes the folder if it is missing, and takes this thread's summaries, under step 0.
  [[nodiscard]] explicit SummaryWriter(const std::string& folder);
  ///@{
  /// Takes over the other's file.
  SummaryWriter(SummaryWriter&&) noexcept;
  SummaryWriter& operator=(SummaryWriter&&) & noexcept;
  ///@}
  ~SummaryWriter();

  /// Sends this thread's summaries to this writer, under `step`. A thread that has chosen no writer uses the latest.
  /// The first call makes TensorBoard drop what the folder has from `step` on, so a resumed run shows one curve.
  void set_step(int64_t step);
  /// Writes the cell's count of each outcome as a scalar, and the reasons for its new misses as text.
  void log(const Cell& cell);
  /// Of the event file.
  const std::string& path() const;

 private:
  class State;
  State& state() const;

  std::unique_ptr<State> state_;
};

}  // namespace topcell
