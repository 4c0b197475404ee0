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
    {"abs"}, {"acos"}, {"acosh"}, {"add"}, {"add_mask"}, {"alignment_totals"}, {"arange"}, {"arg_extreme"}, {"asin"},
    {"asinh"}, {"atan"}, {"atan2"}, {"atanh"}, {"attend"}, {"attend_gradient"}, {"attend_mask_gradient"},
    {"average_pool"}, {"average_pool_gradient"}, {"bernoulli"}, {"binomial_draw"}, {"bitwise_and"},
    {"bitwise_left_shift"}, {"bitwise_not"}, {"bitwise_or"}, {"bitwise_right_shift"}, {"bitwise_xor"}, {"bound"},
    {"branch"}, {"broadcast_sizes"}, {"call_backward"}, {"call_hook"}, {"cat"}, {"ceil"}, {"channel_norm"},
    {"channel_norm_gradient"}, {"channel_size"}, {"check_elements"}, {"check_shape"}, {"clamp_max"}, {"clamp_min"},
    {"class_loss"}, {"class_loss_gradient"}, {"clone"}, {"cofactors"}, {"complex"}, {"complex_part"}, {"conj"},
    {"contiguous"}, {"contraction"}, {"convolve"}, {"convolve_transposed"}, {"convolve_weight_gradient"}, {"cos"},
    {"cosh"}, {"cumsum"}, {"custom_gradient"}, {"detach"}, {"determinant"}, {"diagonal"}, {"dispersion"}, {"div"},
    {"divided_sum"}, {"draw_key"}, {"dropout"}, {"eigensystem"}, {"eigenvalues"}, {"elu"}, {"embed_diagonal"}, {"eq"},
    {"erf"}, {"erfc"}, {"erfcx_derivative"}, {"erfinv"}, {"exp"}, {"expand"}, {"expm1"}, {"extreme"},
    {"factor_cholesky"}, {"factor_lu"}, {"factor_qr"}, {"factor_svd"}, {"flatten"}, {"flip"}, {"floor"},
    {"floor_divide"}, {"fmod"}, {"fourier_transform"}, {"frame_positions"}, {"gamma_series"}, {"gather"}, {"ge"},
    {"gelu"}, {"gelu_backward"}, {"gelu_tanh"}, {"gelu_tanh_backward"}, {"group_channels"}, {"gt"}, {"hardsigmoid"},
    {"hardswish"}, {"histogram_summary"}, {"hook"}, {"hypot"}, {"i0_derivative"}, {"i0e_derivative"},
    {"i1e_derivative"}, {"image_summary"}, {"index_select"}, {"index_update"}, {"integer_linspace"}, {"isfinite"},
    {"isinf"}, {"isnan"}, {"jit"}, {"jit_backward"}, {"lattice_recurrence"}, {"layer_norm"}, {"layer_norm_gradient"},
    {"le"}, {"leaky_relu"}, {"lgamma"}, {"linspace"}, {"log"}, {"log10"}, {"log1p"}, {"log2"}, {"log_gamma_draw"},
    {"log_ndtr"}, {"log_softmax"}, {"logaddexp"}, {"logcumsumexp"}, {"logit"}, {"logsumexp"}, {"loop"}, {"lt"},
    {"matmul"}, {"matrix_exp"}, {"max_pool"}, {"maximum"}, {"minimum"}, {"mul"}, {"multinomial"}, {"narrowing_cast"},
    {"ndtr"}, {"ndtri"}, {"ne"}, {"neg"}, {"nonzero"}, {"one_hot"}, {"pad"}, {"pair_distances"},
    {"pair_distances_gradient"}, {"permute"}, {"poisson_draw"}, {"polygamma"}, {"pow"}, {"probability_loss"}, {"prod"},
    {"pseudoinverse"}, {"random_integers"}, {"random_reals"}, {"randperm"}, {"ranking"}, {"reciprocal"}, {"recurrence"},
    {"recurrent_states"}, {"recurrent_states_gradient"}, {"region"}, {"relu"}, {"relu_backward"}, {"remainder"},
    {"replace_region"}, {"require_everywhere"}, {"reshape"}, {"roll"}, {"round"}, {"rsqrt"}, {"running_arg_extreme"},
    {"saturate_max"}, {"saturate_min"}, {"scalar_summary"}, {"scaled_size"}, {"scatter_add"}, {"scatter_extreme"},
    {"scatter_recurrence"}, {"search_sorted"}, {"shape_of"}, {"sigmoid"}, {"sigmoid_backward"}, {"sign"}, {"signbit"},
    {"silu"}, {"silu_backward"}, {"sin"}, {"sinc_derivative"}, {"sinh"}, {"size_of"}, {"slice"}, {"slice_scatter"},
    {"softmax"}, {"softmax_gradient"}, {"softplus"}, {"softsign"}, {"solve_factored"}, {"solve_triangle"}, {"split"},
    {"sqrt"}, {"square"}, {"squared_error"}, {"squared_error_gradient"}, {"squeeze"}, {"standardize"}, {"sub"}, {"sum"},
    {"sum_tiles"}, {"sum_to_size"}, {"swap_rows"}, {"tan"}, {"tanh"}, {"tanh_backward"}, {"tensor_summary"}, {"tile"},
    {"to"}, {"triangle"}, {"triple_product"}, {"trunc"}, {"unbind"}, {"underivable"}, {"unsqueeze"},
    {"view_as_complex"}, {"view_as_real"}, {"weigh"}, {"weighed_product"}, {"where"}, {"window_taps"}, {"write_buffer"},

    {"flat_places", "flat_positions"},
    {"gather_from_places", "gather_from_positions"},
    {"pad_places", "pad_positions"},
    {"sample_places", "sample_positions"},
    {"scatter_to_places", "scatter_to_positions"},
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
