#pragma once

// The parts of a trace's line that more than one writer needs. `docs/traces.md` has the format.

#include <topcell/abstract.h>

#include <nlohmann/json.hpp>

namespace topcell::recording {

/// It keeps an object's members in the order in which they were added.
using Json = nlohmann::ordered_json;

/// For a key that the object does not have yet. `operator[]` would search all the others for it.
inline void append_member(Json& object, std::string key, Json value) {
  object.get_ref<Json::object_t&>().emplace_back(std::move(key), std::move(value));
}

inline Json specs_json(const std::vector<Spec>& specs) {
  Json all = Json::array();
  for (const Spec& spec : specs) {
    Json dims = Json::array();
    for (const auto& [size, symbol, rules] : spec.dims()) {
      if (symbol.empty()) {
        dims.push_back(size);
      } else {
        dims.push_back({{"symbol", symbol},
                        {"min", rules.min},
                        {"max", rules.max},
                        {"divisor", rules.divisor},
                        {"remainder", rules.remainder}});
      }
    }
    all.push_back({{"dtype", name_of(spec.dtype())}, {"shape", std::move(dims)}});
  }
  return all;
}

}  // namespace topcell::recording
