#include "dynamic/jit/phase.h"

#include <topcell/random.h>

namespace topcell {
namespace {

std::string capture_text(const Tensor& tensor) {
  return "the captured " + (tensor.name().empty() ? op::to_text(tensor) : "'" + std::string(tensor.name()) + "'");
}

void describe_state(Miss& miss, std::string subject, std::string was, std::string is) {
  miss.cause = Miss::Cause::new_state;
  miss.subject = std::move(subject);
  miss.was = std::move(was);
  miss.is = std::move(is);
}

}  // namespace

bool Phase::state_holds(Miss* miss) const {
  for (const auto& [mode, was] : modes_) {
    if (*mode == was) continue;
    if (miss) describe_state(*miss, "a mode, such as training,", op::to_text(was), op::to_text(*mode));
    return false;
  }
  if (had_tape_ && *had_tape_ != is_recording()) {
    const auto text = [](bool is_open) { return is_open ? "open" : "not open"; };
    if (miss) describe_state(*miss, "a tape", text(*had_tape_), text(is_recording()));
    return false;
  }
  if (const auto tracked = std::ranges::find_if(untracked_, is_tracked); tracked != untracked_.end()) {
    if (miss) describe_state(*miss, capture_text(*tracked), "not tracked", "tracked");
    return false;
  }
  for (const Capture& capture : captures_) {
    const Body& now = capture.tensor.body();
    if (now.role == capture.role && now.dtype == capture.dtype) continue;
    const auto text = [&](Role role, DType dtype) {
      if (now.dtype != capture.dtype) return op::to_text(dtype);
      return std::string(role == Role::frozen ? "frozen" : "trainable");
    };
    if (!miss) return false;
    describe_state(*miss, capture_text(capture.tensor), text(capture.role, capture.dtype), text(now.role, now.dtype));
    return false;
  }
  return true;
}

std::optional<size_t> Phase::first_breach(Extents sizes) const {
  PoolVector<int64_t> checked(sizes.begin(), sizes.end());
  checked.insert(checked.end(), tied_sizes_.begin(), tied_sizes_.end());
  return guard_.first_breach(checked);
}

bool Phase::is_stale() const {
  const auto has_changed = [](const Constant& known) {
    return !have_same_bytes(resolved(known.tensor), known.elements);
  };
  return has_new_state_ || std::ranges::any_of(constants_, has_changed);
}

void Phase::describe_miss(Miss& miss, Extents sizes) const {
  if (!state_holds(&miss)) return;
  const std::optional<size_t> breach = first_breach(sizes);
  if (!breach && has_new_state_) return describe_state(miss, "a buffer", "made by the function", "to be made again");
  if (!breach) return describe_state(miss, "a captured tensor", "read as sizes or numbers", "written since");

  miss.cause = Miss::Cause::new_sizes;
  if (*breach >= sizes.size()) {
    miss.subject = "a size that the function reads as a number";
    miss.was = op::to_text(tied_sizes_[*breach - sizes.size()]);
    miss.is = "another";
    return;
  }
  const size_t argument = signature_.argument_at(*breach);
  miss.subject = "argument " + op::to_text(argument);
  miss.was = argument_types_[argument];
  miss.is = signature_.type_text(argument, op::SizeVector(sizes.begin(), sizes.end()));
}

const char* Phase::reason_for_function(const Tensors& arguments) const {
  if (!captured_storage_) return nullptr;
  if (thread_state.substitution) return "it has a tape, a closure or a write, and runs under a substitution";
  const auto views_another = [&](const Tensor& argument) {
    const uint64_t viewed = viewed_parameter(argument.body());
    return viewed != 0 && viewed != argument.id() && std::ranges::count(arguments, viewed, &Tensor::id) != 0;
  };
  if (std::ranges::any_of(arguments, views_another)) {
    return "it has a tape, a closure or a write, and is given both a parameter and a view of it";
  }
  const auto is_captured = [&](const Tensor& argument) {
    return captured_storage_->find(argument.body().owner->id) != IdMap::absent;
  };
  if (std::ranges::none_of(arguments, is_captured)) return nullptr;
  return "it has a tape, a closure or a write, and is given a tensor that it also captures";
}

Tensors Phase::inputs(const Tensors& arguments) const {
  Tensors inputs = arguments;
  for (const Capture& capture : captures_) {
    if (capture.is_local) {
      inputs.push_back(named_view(dense_copy(capture.tensor), capture.role, capture.tensor.name()));
    } else {
      inputs.push_back(capture.is_default_generator ? default_generator().state_buffer() : capture.tensor);
    }
  }
  return inputs;
}

std::shared_ptr<const Variant> Phase::variant_for(const Tensors& inputs) {
  Variant::Tracked tracked;
  for (const Tensor& input : inputs) tracked.push_back(is_tracked(resolved(input)));
  const auto found = std::ranges::find(variants_, tracked, &Variant::tracked);
  return found != variants_.end() ? *found : variants_.emplace_back(std::make_shared<const Variant>(graph_, tracked));
}

void Phase::drop_graphs() {
  graph_ = nullptr;
  variants_.clear();
  constants_.clear();
  has_new_state_ = false;
  bytes_without_variants_ = 0;
}

size_t Phase::bytes() const {
  size_t total = bytes_without_variants_;
  for (const auto& variant : variants_) total += variant->bytes();
  return total;
}

}  // namespace topcell
