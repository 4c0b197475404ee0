#include "dynamic/jit/saved_phases.h"

namespace topcell {
namespace {

// A call tries the phases one by one, and a function that ties them to sizes may have any number.
constexpr size_t most_phases = 256;

}  // namespace

std::vector<op::Size> SavedPhases::SizePattern::symbols(SizeEmitter& emitter, const CallSignature& signature,
                                                        const Specs& specs) const {
  SizeBinder binder(emitter, width, sizes, earlier);
  if (specs) binder.declare(*specs, signature.first_positions());
  std::vector<op::Size> bound;
  bound.reserve(sizes.size());
  for (size_t position = 0; position < sizes.size(); ++position) bound.push_back(binder.bind(position));
  return bound;
}

bool SavedPhases::SizePattern::fits(const Query& query) const {
  SizeEmitter emitter;
  const std::vector<op::Size> bound = symbols(emitter, query.signature, nullptr);
  return !ShapeProgram(emitter, bound).first_breach(query.sizes);
}

Phase* SavedPhases::find(const Query& query) {
  const auto entry = std::ranges::find_if(entries_, [&](const Entry& saved) { return query.matches(saved.phase); });
  if (entry == entries_.end()) return nullptr;
  entries_.splice(entries_.begin(), entries_, entry);
  return entry->phase.is_stale() ? nullptr : &entry->phase;
}

void SavedPhases::describe(const Query& query, Miss& miss) const {
  // The nearest phase is the latest that differs only in its sizes, or else the latest of this signature.
  const Phase* nearest = nullptr;
  for (const Entry& entry : entries_) {
    if (entry.phase.signature() != query.signature) continue;
    if (!nearest || (!nearest->state_holds() && entry.phase.state_holds())) nearest = &entry.phase;
  }
  if (nearest) {
    nearest->describe_miss(miss, query.sizes);
  } else if (!entries_.empty()) {
    query.signature.describe_change(miss, entries_.front().phase.signature());
  }
}

const SavedPhases::Entry* SavedPhases::widest_for(const CallSignature& signature) const {
  const Entry* widest = nullptr;
  for (const Entry& entry : entries_) {
    if (entry.phase.signature() != signature) continue;
    if (!widest || entry.pattern.width > widest->pattern.width) widest = &entry;
  }
  return widest;
}

SavedPhases::SizePattern SavedPhases::pattern_for(const Query& query, bool is_declared) const {
  const Entry* widest = widest_for(query.signature);
  if (!widest) return {next_width(Width::fixed, {}, is_declared), query.sizes, {}};
  // The miss then has another cause than the sizes, such as a mode.
  if (widest->pattern.fits(query)) return widest->pattern;
  return {next_width(Width::fixed, widest->pattern.width, is_declared), query.sizes, widest->pattern.sizes};
}

/// Once something that the function captures has changed, its integers are taken as unknown, if it can do without.
Phase SavedPhases::trace(const Query& query, const Phase::SizeMaker& make_sizes) const {
  try {
    return {query.function, query.arguments, query.signature, make_sizes, integers_vary_};
  } catch (const Phase::NeedsFunction&) {
    throw;
  } catch (...) {  // a host may have passed our error on as one of its own
    if (!integers_vary_) throw;
  }
  return {query.function, query.arguments, query.signature, make_sizes, false};
}

Phase& SavedPhases::add(const Query& query, const Specs& specs, Miss& miss) {
  const Entry* widest = widest_for(query.signature);
  SizePattern pattern = pattern_for(query, specs != nullptr);
  miss.outcome = widest && widest->pattern.width < pattern.width ? Outcome::rebuilt : Outcome::recorded;

  // A phase that matches is stale, or there would be no miss. `find` has left it at the front.
  if (widest && query.matches(entries_.front().phase)) {
    integers_vary_ = true;
    entries_.pop_front();
  }

  Phase phase = trace(query, [&](SizeEmitter& emitter) { return pattern.symbols(emitter, query.signature, specs); });
  if (!phase.serves(query.sizes)) {
    // The ops need sizes to be equal that are not. Traced on numbers, the op in question says so itself.
    phase = trace(query, [&](SizeEmitter&) { return std::vector<op::Size>(query.sizes.begin(), query.sizes.end()); });
  }

  // The new phase does the work of the narrower ones, unless it is tied to its sizes.
  entries_.remove_if([&](const Entry& entry) {
    return !phase.is_tied() && entry.phase.signature() == query.signature && entry.pattern.width < pattern.width;
  });
  return entries_.emplace_front(Entry{std::move(pattern), std::move(phase)}).phase;
}

void SavedPhases::fit_into(size_t budget, CellStats& counts) {
  size_t bytes = 0;
  size_t seen = 0;
  counts.top_cells = 0;
  for (auto entry = entries_.begin(); entry != entries_.end();) {
    Phase& phase = entry->phase;
    if (phase.bytes() > budget) phase.drop_graphs();
    const size_t own_bytes = phase.bytes();
    if (++seen > most_phases || bytes + own_bytes > budget) {
      entry = entries_.erase(entry);
      ++counts.evictions;
      continue;
    }
    bytes += own_bytes;
    counts.top_cells += phase.graph() != nullptr;
    ++entry;
  }
  counts.bytes = static_cast<int64_t>(bytes);
}

}  // namespace topcell
