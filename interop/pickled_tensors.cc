#include "interop/pickled_tensors.h"

#include <topcell/detail/messages.h>
#include <topcell/files.h>

#include <utility>

#include "runtime/io/limits.h"

namespace topcell::formats {
namespace {

class TensorSearch {
 public:
  using Value = Pickle::Value;
  using Kind = Pickle::Kind;

  TensorSearch(const Pickle& pickle, const std::string& path)
      : pickle_(pickle), path_(path), is_closed_(pickle.object_count()) {}

  std::vector<PickledTensor> run() && {
    const Value root = pickle_.root();
    if (!is_module(root)) visit(root, 0);
    // A module without tensors has an empty `state_dict`, which is an ordered dict.
    if (found_.empty() && root.kind != Kind::container && !is_ordered_dict(root)) {
      refuse_whole_object(pickle_, root, path_);
    }
    return std::move(found_);
  }

 private:
  /// One part of a name: a dict's key, or else a position.
  struct Step {
    Value key;
    size_t position;
  };

  bool makes_tensor(Value function) const {
    const std::string_view name = pickle_.name_of(function);
    return pickle_.module_of(function).starts_with("torch.") && (name.starts_with("_rebuild_") || name == "Parameter");
  }

  bool is_ordered_dict(Value value) const { return pickle_.name_of(pickle_.object(value).maker) == "OrderedDict"; }

  bool is_module(Value value) {
    const Value attributes = pickle_.object(value).state;
    spend(pickle_.object(attributes).items.size());
    return pickle_.lookup(attributes, "_modules").is_object();
  }

  void visit(Value value, int depth) {
    spend(1);
    if (!value.is_object() || is_closed_[value.number]) return;
    const Pickle::Object& object = pickle_.object(value);
    if (value.kind == Kind::call && makes_tensor(object.maker)) return add(value, false);
    if (depth > limits::pickle_depth)
      refuse(path_, "nests more than {} deep, which is the limit", limits::pickle_depth);
    const size_t before = found_.size();
    is_closed_[value.number] = true;
    if (is_module(value)) {
      // One without tensors, such as a loss among a run's settings, is skipped like any other object.
      visit(object.state, depth + 1);
      if (found_.size() == before) return;
      found_.resize(before);
      add(value, true);
    } else {
      visit_contents(value, depth + 1);
    }
    is_closed_[value.number] = found_.size() == before;
  }

  void visit_contents(Value value, int depth) {
    const Pickle::Object& object = pickle_.object(value);
    // A named tuple gives its fields to `__new__`.
    if (value.kind == Kind::instance) visit(object.arguments, depth);
    // A counter, and a result of `topk` and the like, are made from a plain dict or tuple.
    if (pickle_.name_of(object.maker) == "Counter" || pickle_.module_of(object.maker) == "torch.return_types") {
      visit(pickle_.item(object.arguments, 0), depth);
    }
    // Python 2 gives an ordered dict a list of pairs.
    if (is_ordered_dict(value)) {
      for (const Value pair : pickle_.object(pickle_.item(object.arguments, 0)).items) {
        visit_at({pickle_.item(pair, 0), 0}, pickle_.item(pair, 1), depth);
      }
    }
    if (object.has_keys) {
      for (size_t i = 0; i < object.items.size() / 2; ++i) {
        visit_at({object.items[2 * i], i}, object.items[2 * i + 1], depth);
      }
    } else {
      for (size_t i = 0; i < object.items.size(); ++i) visit_at({Value(), i}, object.items[i], depth);
    }
  }

  void visit_at(Step step, Value value, int depth) {
    steps_.push_back(step);
    visit(value, depth);
    steps_.pop_back();
  }

  std::string text_of(const Step& step) const {
    switch (step.key.kind) {
      case Kind::text: return std::string(pickle_.text(step.key));
      case Kind::integer: return std::to_string(step.key.number);
      case Kind::absent: return std::to_string(step.position);
      default: return '#' + std::to_string(step.position);
    }
  }

  void add(Value value, bool is_module) {
    std::string name;
    for (const char* separator = ""; const Step& step : steps_) name += std::exchange(separator, ".") + text_of(step);
    if (found_.size() == limits::pickle_tensors) {
      refuse(path_, "has more than {} tensors, which is the limit", limits::pickle_tensors);
    }
    name_bytes_ += name.size();
    if (name_bytes_ > limits::pickle_name_bytes) {
      refuse(path_, "has names of more than {} bytes in all, which is the limit", limits::pickle_name_bytes);
    }
    found_.push_back({std::move(name), value, is_module});
  }

  /// An object that has tensors is visited once for each way to it, and a small pickle can have 2ⁿ ways.
  void spend(size_t items) {
    visits_ += items;
    if (visits_ <= 2 * limits::pickle_operations) return;
    refuse(path_, "repeats its objects in more than {} places, which is the limit", 2 * limits::pickle_operations);
  }

  const Pickle& pickle_;
  const std::string& path_;
  /// Of each object: whether it is being visited, so that meeting it is a cycle, or is known to have no tensor.
  std::vector<bool> is_closed_;
  std::vector<Step> steps_;
  std::vector<PickledTensor> found_;
  size_t visits_ = 0;
  size_t name_bytes_ = 0;
};

}  // namespace

std::vector<PickledTensor> find_tensors(const Pickle& pickle, const std::string& path) {
  return TensorSearch(pickle, path).run();
}

void refuse_whole_object(const Pickle& pickle, Pickle::Value value, std::string_view subject) {
  const std::string_view type = pickle.name_of(pickle.object(value).maker);
  throw PickleError(
      fmt::format("{}: is a whole pickled {}, which only Python can load; save a module's state_dict in its place, as "
                  "in torch.save(model.state_dict(), path)",
                  subject, type.empty() ? "object" : detail::excerpt(type)));
}

}  // namespace topcell::formats
