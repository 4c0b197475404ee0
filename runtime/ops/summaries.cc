#include <topcell/creation.h>
#include <topcell/summary.h>

#include "runtime/dispatch/op_table.h"
#include "runtime/dispatch/public_op.h"
#include "runtime/host/summary_sink.h"
#include "runtime/modes/observer.h"
#include "runtime/tensor/storage.h"

namespace topcell {
namespace op {
namespace {

constexpr const char* summary_names[] = {"scalar_summary", "tensor_summary", "image_summary", "histogram_summary"};

/// Takes the tag's bytes and the value.
template <SummaryKind kind>
struct Summary {
  static constexpr const char* name = summary_names[static_cast<int>(kind)];
  static constexpr bool has_effect = true;
  static constexpr bool differentiable = false;

  TensorType infer(Shaped tag, Shaped value) const {
    require(tag.dtype == uint8 && tag.rank() == 1, "the tag must be a list of bytes");
    require(ErrorKind::value, tag[0] > 0, "the tag is empty");
    if (kind == SummaryKind::scalar) require(same(value.product(), 1), "the value must have one element");
    if (kind == SummaryKind::image) {
      constexpr std::string_view rule = "images must have shape [n, 1 or 3, height, width]";
      require(value.rank() == 4, rule);
      require(same(value[1], 1) || same(value[1], 3), rule);
    }
    return {uint8, {0}};
  }
  Tensor produce(const TensorType& type, const Tensor& tag, const Tensor& value) const {
    const Tensor bytes = dense(tag);
    const std::string_view text(view_of(bytes).as<const char>(), bytes.numel());
    SummarySink::send(kind, text, value);
    return empty(type);
  }
};

template <SummaryKind kind>
void summarise(std::string_view tag, const Operand& value) {
  public_op(Summary<kind>::name, value.location(), tag, value).run([&] {
    const Pause pause;
    // A loss that has diverged beyond float32 is still worth a summary.
    const Scalar number = value.number().dtype() == float64 ? Scalar(value.number().as<float>()) : value.number();
    call(Summary<kind>{}, from_memory(tag.data(), std::ssize(tag), uint8, tag.size()),
         value.tensor() ? *value.tensor() : scalar(number));
  });
}

template <SummaryKind kind>
OpEntry summary_entry() {
  return {Summary<kind>::name, "tag, input", [](const Arguments& a) {
            const Operand value = a.operand(1);
            summarise<kind>(a.text(0), value);
            return Tensors();
          }};
}

template <SummaryKind... kinds>
OpFamily summary_family() {
  return {{summary_entry<kinds>()...}, primitives<Summary<kinds>...>()};
}

}  // namespace
}  // namespace op

void scalar_summary(std::string_view tag, Operand value) { op::summarise<SummaryKind::scalar>(tag, value); }

void tensor_summary(std::string_view tag, Input input) {
  op::summarise<SummaryKind::tensor>(tag, {*input, input.location()});
}

void image_summary(std::string_view tag, Input input) {
  op::summarise<SummaryKind::image>(tag, {*input, input.location()});
}

void histogram_summary(std::string_view tag, Input input) {
  op::summarise<SummaryKind::histogram>(tag, {*input, input.location()});
}

OpFamily summary_ops() {
  return op::summary_family<SummaryKind::scalar, SummaryKind::tensor, SummaryKind::image, SummaryKind::histogram>();
}

}  // namespace topcell
