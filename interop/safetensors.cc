// A safetensors file is the length of a header in 8 bytes, the header, and the data: the elements of every tensor, with
// no gap. The header is a JSON object from each name to a dtype, a shape and two offsets into the data.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <nlohmann/json.hpp>
#include <numeric>
#include <set>
#include <utility>

#include <topcell/detail/messages.h>
#include "interop/formats.h"
#include "interop/stored_array.h"
#include "interop/whole_file.h"
#include "runtime/io/limits.h"

namespace topcell::formats {
namespace {

using Json = nlohmann::json;

constexpr std::string_view metadata_key = "__metadata__";

struct HeaderEntry {
  std::string name;
  std::string subject;
  std::string dtype_name;
  StoredArray array;
  int64_t begin, end;
};

void require_header_size(const std::string& path, std::string_view verb, uint64_t bytes) {
  if (bytes <= limits::safetensors_header_bytes) return;
  refuse(path, "{} a header of {} bytes, but the limit is {}", verb, bytes, limits::safetensors_header_bytes);
}

Ints counts_in(const Json& entry, const char* field, std::string_view subject) {
  const auto is_count = [](const Json& item) { return item.is_number_unsigned() && item.get<uint64_t>() <= INT64_MAX; };
  const auto list = entry.find(field);
  if (list == entry.end() || !list->is_array() || !std::all_of(list->begin(), list->end(), is_count)) {
    refuse(subject, "its {} must be a list of whole numbers, none negative", field);
  }
  return list->get<std::vector<int64_t>>();
}

HeaderEntry header_entry(const std::string& path, const std::string& name, const Json& entry) {
  const std::string subject = fmt::format("{}: tensor '{}'", path, name);
  const auto dtype = entry.find("dtype");
  if (dtype == entry.end() || !dtype->is_string()) refuse(subject, "has no dtype");
  const auto& dtype_name = dtype->get_ref<const std::string&>();
  const StoredArray array{stored_type(&StoredType::safetensors, dtype_name), counts_in(entry, "shape", subject)};
  const Ints offsets = counts_in(entry, "data_offsets", subject);
  if (offsets.size() != 2 || offsets[1] < offsets[0]) refuse(subject, "its data_offsets must be a start and an end");
  if (array.type && array.shape.size() <= max_rank && offsets[1] - offsets[0] != array.byte_count(subject)) {
    refuse(subject, "its data_offsets are [{}], but {}[{}] takes {} bytes", fmt::join(offsets, ", "), dtype_name,
           fmt::join(array.shape, ", "), array.byte_count(subject));
  }
  return {name, subject, dtype_name, array, offsets[0], offsets[1]};
}

Metadata metadata_in(const std::string& path, const Json& object) {
  if (object.is_null()) return {};
  if (!object.is_object() || !std::all_of(object.begin(), object.end(), std::mem_fn(&Json::is_string))) {
    refuse(path, "has metadata that is no object from text to text");
  }
  return object.get<Metadata>();
}

/// Visits the members of a JSON object as they are parsed, which keeps their order and shows a repeated name.
void for_each_member(const std::string& path, const std::string& text,
                     const std::function<void(const std::string&, const Json&)>& visit) try {
  using enum Json::parse_event_t;
  std::set<std::string> names;
  std::string name;
  int tokens = 0;
  const Json emptied = Json::parse(text, [&](int depth, Json::parse_event_t event, Json& parsed) {
    if (depth == 0 && (event == value || event == array_start)) refuse(path, "has a header that is no JSON object");
    if (depth > limits::json_depth) refuse(path, "has a header that nests more than {} deep", limits::json_depth);
    const bool is_metadata = depth == 2 && name == metadata_key && parsed.is_string();
    if (depth > 1 && !is_metadata && ++tokens > limits::safetensors_entry_tokens) {
      refuse(path, "has more than {} tokens in the entry '{}', which is the limit", limits::safetensors_entry_tokens,
             detail::excerpt(name));
    }
    if (depth != 1 || event == object_start || event == array_start) return true;
    if (event == key) {
      name = parsed.get<std::string>();
      tokens = 0;
      if (!names.insert(name).second) refuse(path, "has two tensors named '{}'", name);
      return true;
    }
    visit(name, parsed);
    return false;
  });
} catch (const Json::exception& error) {
  const std::string_view cause = error.what();
  refuse(path, "has a header that is no JSON:{}", detail::excerpt(cause.substr(cause.find(']') + 1)));
}

void require_tiling(const std::string& path, std::vector<HeaderEntry> entries, int64_t data_size) {
  std::ranges::sort(entries, {}, [](const HeaderEntry& entry) { return std::pair(entry.begin, entry.end); });
  int64_t end = 0;
  for (size_t i = 0; i < entries.size(); end = entries[i++].end) {
    if (entries[i].begin < end) refuse(entries[i].subject, "overlaps tensor '{}'", entries[i - 1].name);
    if (entries[i].begin > end) refuse(entries[i].subject, "follows a gap of {} bytes", entries[i].begin - end);
  }
  if (end > data_size)
    refuse(path, "is cut off: its tensors should take {} bytes, but only {} are there", end, data_size);
  if (end < data_size) refuse(path, "holds {} bytes of data, but its tensors take only {}", data_size, end);
}

StoredTensor stored_tensor(const HeaderEntry& entry, const ByteSource& source) try {
  const StoredArray& array = entry.array;
  if (!array.type) {
    refuse(entry.subject, "has the unsupported dtype {}; {}", detail::excerpt(entry.dtype_name),
           unsupported_dtype_remedy);
  }
  array.require_byte_count(entry.subject, entry.end - entry.begin);
  const auto read_into = [array, source](const Tensor& target) { array.read_into(target, ByteSource(source)); };
  StoredTensor stored = on_disk(entry.subject, array, read_into);
  stored.name = entry.name;
  return stored;
} catch (const Error&) {
  return {.name = entry.name, .tensor = {}, .refusal = std::current_exception()};
}

std::string json_of(const std::string& path, const Json& text) try {
  return text.dump();
} catch (const Json::type_error&) {
  refuse(path, "cannot hold {}, which is not UTF-8", text.dump(-1, ' ', true, Json::error_handler_t::replace));
}

}  // namespace

TensorFile open_safetensors(const InputFile& file) {
  const std::string& path = file.path();
  const ByteSource start = file.bytes(0, file.size());
  const uint64_t length = little_endian(start.take(8, "the header's length"));
  if (const uint64_t rest = file.size() - 8; length > rest) {
    refuse(path, "is cut off: the header should take {} bytes, but only {} are there", length, rest);
  }
  require_header_size(path, "has", length);

  TensorFile contents;
  std::vector<HeaderEntry> entries;
  for_each_member(path, start.take(length, "the header"), [&](const std::string& name, const Json& member) {
    if (name == metadata_key) {
      contents.metadata = metadata_in(path, member);
    } else {
      entries.push_back(header_entry(path, name, member));
    }
  });
  const auto data = static_cast<int64_t>(8 + length);
  require_tiling(path, entries, file.size() - data);

  for (const HeaderEntry& entry : entries) {
    const ByteSource source{entry.subject, file.bytes(data + entry.begin, data + entry.end).read};
    contents.tensors.push_back(stored_tensor(entry, source));
  }
  return contents;
}

void require_utf8(const std::string& path, const std::string& name) { json_of(path, name); }

void write_safetensors(const std::string& path, const NamedTensors& tensors, const Metadata& metadata) {
  // The widest elements come first, so that each tensor is aligned.
  std::vector<size_t> order(tensors.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t i) { return std::pair(-item_size(tensors[i].tensor.dtype()), i); });

  std::vector<std::string> members(tensors.size());
  int64_t end = 0;
  for (const size_t i : order) {
    const auto& [name, tensor] = tensors[i];
    if (name == metadata_key) refuse(path, "cannot hold a tensor named {}", name);
    const int64_t begin = std::exchange(end, end + tensor.numel() * item_size(tensor.dtype()));
    members[i] = fmt::format(R"({}:{{"dtype":"{}","shape":[{}],"data_offsets":[{},{}]}})", json_of(path, name),
                             stored_type(tensor.dtype()).safetensors, fmt::join(tensor.shape(), ","), begin, end);
  }
  if (!metadata.empty())
    members.insert(members.begin(), fmt::format(R"("{}":{})", metadata_key, json_of(path, metadata)));
  std::string header = fmt::format("{{{}}}", fmt::join(members, ","));
  header.resize((header.size() + 7) / 8 * 8, ' ');
  require_header_size(path, "would have", header.size());

  write_file(path, [&](const ByteSink& sink) {
    sink(little_endian_bytes(header.size(), 8));
    sink(header);
    for (const size_t i : order) write_elements(sink, tensors[i].tensor, tensors[i].tensor.dtype());
  });
}

}  // namespace topcell::formats
