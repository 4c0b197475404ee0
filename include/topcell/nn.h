#pragma once

/// \file
/// All layers, initialisers and loaders.

#include <topcell/nn/activations.h>
#include <topcell/nn/attention.h>
#include <topcell/nn/containers.h>
#include <topcell/nn/convolution.h>
#include <topcell/nn/init.h>
#include <topcell/nn/linear.h>
#include <topcell/nn/loader.h>
#include <topcell/nn/module.h>
#include <topcell/nn/normalization.h>
#include <topcell/nn/recurrent.h>
#include <topcell/nn/stateless.h>
