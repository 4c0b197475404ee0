#include <topcell/nn/activations.h>

#include "nn/fresh.h"

namespace topcell::nn {

PReLU::PReLU(int64_t num_parameters, const PReLUOptions& options)
    : weight(add_parameter("weight", Fresh("PReLU", options).filled(num_parameters, options.init))) {}

}  // namespace topcell::nn
