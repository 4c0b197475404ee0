#include "runtime/dispatch/stored_names.h"

#include "runtime/dispatch/op_table.h"

namespace topcell {
namespace {

struct StoredName {
  std::string_view in_files;
  std::string_view in_library = in_files;  // the `name` of the primitive's struct
};

// A new primitive adds a row, and no row is ever taken out.
// clang-format off
constexpr StoredName stored_names[] = {
    {"abs"}, {"acos"}, {"add"}, {"add_mask"}, {"arange"}, {"arg_extreme"}, {"asin"}, {"atan"}, {"atan2"}, {"attend"},
    {"attend_gradient"}, {"average_pool"}, {"average_pool_gradient"}, {"bernoulli"}, {"bitwise_and"}, {"bitwise_not"},
    {"bitwise_or"}, {"bitwise_xor"}, {"bound"}, {"broadcast_sizes"}, {"call_backward"}, {"call_hook"}, {"cat"},
    {"ceil"}, {"channel_size"}, {"check_shape"}, {"clamp_max"}, {"clamp_min"}, {"class_loss"}, {"class_loss_gradient"},
    {"clone"}, {"contiguous"}, {"convolve"}, {"convolve_transposed"}, {"convolve_weight_gradient"}, {"cos"}, {"cosh"},
    {"cumsum"}, {"custom_gradient"}, {"detach"}, {"diagonal"}, {"dispersion"}, {"div"}, {"divided_sum"}, {"draw_key"},
    {"dropout"}, {"elu"}, {"embed_diagonal"}, {"eq"}, {"erf"}, {"exp"}, {"expand"}, {"expm1"}, {"extreme"}, {"flatten"},
    {"flip"}, {"floor"}, {"floor_divide"}, {"gather"}, {"ge"}, {"gelu"}, {"gelu_backward"}, {"gelu_tanh"},
    {"gelu_tanh_backward"}, {"group_channels"}, {"gt"}, {"histogram_summary"}, {"hook"}, {"image_summary"},
    {"index_select"}, {"index_update"}, {"integer_linspace"}, {"isfinite"}, {"isinf"}, {"isnan"}, {"jit"},
    {"jit_backward"}, {"layer_norm"}, {"layer_norm_gradient"}, {"le"}, {"leaky_relu"}, {"linspace"}, {"log"}, {"log1p"},
    {"log2"}, {"log_softmax"}, {"logsumexp"}, {"lt"}, {"matmul"}, {"max_pool"}, {"maximum"}, {"minimum"}, {"mul"},
    {"multinomial"}, {"narrowing_cast"}, {"ne"}, {"neg"}, {"nonzero"}, {"one_hot"}, {"pad"}, {"permute"}, {"pow"},
    {"prod"}, {"random_integers"}, {"random_reals"}, {"randperm"}, {"ranking"}, {"reciprocal"}, {"recurrence"},
    {"recurrent_states"}, {"recurrent_states_gradient"}, {"region"}, {"relu"}, {"relu_backward"}, {"remainder"},
    {"replace_region"}, {"reshape"}, {"roll"}, {"round"}, {"rsqrt"}, {"scalar_summary"}, {"scaled_size"},
    {"scatter_add"}, {"shape_of"}, {"sigmoid"}, {"sigmoid_backward"}, {"sign"}, {"silu"}, {"silu_backward"}, {"sin"},
    {"sinh"}, {"size_of"}, {"slice"}, {"slice_scatter"}, {"softmax"}, {"softmax_gradient"}, {"softplus"}, {"split"},
    {"sqrt"}, {"square"}, {"squared_error"}, {"squared_error_gradient"}, {"squeeze"}, {"standardize"}, {"sub"}, {"sum"},
    {"sum_tiles"}, {"sum_to_size"}, {"tan"}, {"tanh"}, {"tanh_backward"}, {"tensor_summary"}, {"tile"}, {"to"},
    {"triangle"}, {"unbind"}, {"underivable"}, {"unsqueeze"}, {"weigh"}, {"weighed_product"}, {"where"},
    {"write_buffer"},

    {"flat_places", "flat_positions"},
    {"gather_from_places", "gather_from_positions"},
    {"pad_places", "pad_positions"},
    {"sample_places", "sample_positions"},
    {"scatter_to_places", "scatter_to_positions"},

    {"attend_mask_gradient"}, {"contraction"},
};
// clang-format on

const StoredName* row_for(std::string_view name) {
  if (!name.starts_with(primitive_prefix)) return nullptr;
  const StoredName* row = std::ranges::find(stored_names, name.substr(primitive_prefix.size()), &StoredName::in_files);
  return row == std::end(stored_names) ? nullptr : row;
}

}  // namespace

bool is_stored_name(std::string_view name) { return row_for(name) != nullptr; }

const detail::Definition* primitive_stored_as(std::string_view name) {
  const StoredName* row = row_for(name);
  return row ? find_primitive(row->in_library) : nullptr;
}

std::string stored_name_of(const detail::Definition& primitive) {
  const StoredName* row = std::ranges::find(stored_names, primitive.name, &StoredName::in_library);
  return std::string(primitive_prefix).append(row == std::end(stored_names) ? primitive.name : row->in_files);
}

}  // namespace topcell
