#pragma once

#include <topcell/gradients.h>

struct topcell_gradients : topcell::Gradients {};
