#pragma once

/// \file
/// The version of these headers, for C and C++. The build reads it here.

/// The first of its three numbers.
#define TOPCELL_VERSION_MAJOR 0
/// The second.
#define TOPCELL_VERSION_MINOR 2
/// The third.
#define TOPCELL_VERSION_PATCH 0

/// Whether it is this version or a later one.
#define TOPCELL_AT_LEAST(major, minor, patch)                                                \
  (TOPCELL_VERSION_MAJOR * 1000000 + TOPCELL_VERSION_MINOR * 1000 + TOPCELL_VERSION_PATCH >= \
   (major) * 1000000 + (minor) * 1000 + (patch))

#define TOPCELL_DETAIL_DOTTED_TEXT(major, minor, patch) #major "." #minor "." #patch
#define TOPCELL_DETAIL_DOTTED(major, minor, patch) TOPCELL_DETAIL_DOTTED_TEXT(major, minor, patch)
/// As text, such as "0.1.0".
#define TOPCELL_VERSION TOPCELL_DETAIL_DOTTED(TOPCELL_VERSION_MAJOR, TOPCELL_VERSION_MINOR, TOPCELL_VERSION_PATCH)
